"""A model that was trained on centred photos of parts."""

import numpy as np
import pytest

from restora.local import LocalRunner
from restora.service.settings import Settings
from restora.tasks.registry import TASKS
from tests.parts import SIDE, fan, frame_of, gear
from tests.pictures import encode
from tests.running import restora

PARTS = {"gear": gear(12), "fan": fan(5)}
SHIFT = 17, -14
CENTRE = [(SIDE - 1) / 2 + x for x in SHIFT]


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for label, cover in PARTS.items():
        (photos := folder / "parts" / label).mkdir(parents=True)
        for index in range(6):
            (photos / f"{index}.png").write_bytes(encode(frame_of(cover, start=index)))
    restora("train", "classify", folder / "parts", "--minutes", 0.05, "--data-dir", folder).check_returncode()
    runner = LocalRunner(Settings(data_dir=folder, device="cpu"))

    def run(frame, **fields):
        (path := folder / "frame.png").write_bytes(encode(frame))
        return runner.run(TASKS["classify"], {"image": [path]}, {"model": "parts", **fields}, folder).output

    return run


@pytest.mark.parametrize("label", PARTS)
@pytest.mark.parametrize("fields", [{}, {"center": CENTRE}], ids=["searched", "given"])
def test_a_part_off_the_middle_is_matched_and_located(classify, label, fields):
    output = classify(frame_of(PARTS[label], 0.6, shift=SHIFT), **fields)
    assert (output["predictions"][0]["label"], output["matched"]) == (label, True)
    assert np.allclose(output["center"], CENTRE, atol=0.04 * SIDE)


def test_the_search_does_not_match_what_is_none_of_the_classes(classify):
    strangers = [frame_of(cover, 0.6, shift=SHIFT) for cover in (0 * fan(), gear(3, holes=(), root=70))]
    assert [classify(frame)["matched"] for frame in strangers] == [False, False]
