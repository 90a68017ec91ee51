"""What a gallery says of a frame: its label, a tie, a difference, and the pictures."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from restora.compute.metrics import psnr
from restora.engine.context import Gallery, GallerySegment
from restora.local import LocalRunner
from restora.service.settings import Settings
from restora.tasks.classify import indexes
from restora.tasks.classify.method import shortlist
from restora.tasks.classify.method.fitting import Fitter
from restora.tasks.classify.method.matching import rank
from restora.tasks.registry import TASKS
from tests.compute.mock_gpu import CPU, GPU, MockGpu
from tests.parts import COLUMNS, DISTANCES, SIDE, fan, frame_of, gear
from tests.pictures import decode, encode, spun

PARTS = {"gear12": gear(12), "gear18": gear(18), "fan5": fan(5), "fan6": fan(6)}
TILES = np.array(
    [data.astronaut()[y : y + 96, x : x + 96] for y in range(0, 384, 96) for x in range(0, 384, 96)]
)


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    folder, runner = tmp_path_factory.mktemp("references"), LocalRunner(Settings(device="cpu"))
    for label, cover in PARTS.items():
        (folder / f"{label}.png").write_bytes(encode(frame_of(cover)))
    (folder / "fan5.jpg").write_bytes(encode(frame_of(fan(5), start=1), "JPEG"))  # A label's own do not tie.

    def run(frame, quality=90, **fields):
        (path := tmp_path_factory.mktemp("frame") / "frame.jpg").write_bytes(
            encode(frame, "JPEG", quality=quality)
        )
        outcome = runner.run(TASKS["classify"], {"image": [path]}, {"gallery": folder, **fields}, path.parent)
        return outcome.output, {
            name: decode(file.path.read_bytes()) for name, file in outcome.artifacts.items()
        }

    return run


def verdict(output):
    return output["predictions"][0]["label"], output["matched"], output["ambiguous"], output["differs"]


@settings(max_examples=12)
@given(
    st.sampled_from(list(PARTS)),
    st.floats(0, 0.28),
    st.floats(0, 6),
    st.integers(-14, 14),
    st.floats(0.55, 0.85),
)
def test_a_whole_part_passes_in_any_pose_and_light(classify, label, spin, start, shift, level):
    frame = frame_of(
        PARTS[label], spin, start, colour=(level, level, 0.95 * level), shift=(shift, 5), noise=0.015
    )
    output, pictures = classify(frame, quality=70, pictures=False)
    assert (verdict(output), pictures) == ((label, True, False, False), {})
    assert output["blur_angle"] == pytest.approx(spin, abs=0.1)


@pytest.mark.parametrize("spin", [0, 0.2, 0.8])
def test_a_missing_hole_differs_and_is_marked_where_it_should_be(classify, spin):
    output, pictures = classify(frame_of(gear(12, holes=(120, 240)), spin))
    assert (output["predictions"][0]["label"], output["differs"]) == ("gear12", True)
    assert output["difference"] > 2
    red = pictures["difference"][..., 0] > pictures["difference"][..., 1] + 150.0
    assert np.argwhere(red).mean(0) == pytest.approx([95.5, 95.5 + 36], abs=6)


@pytest.mark.parametrize("spin", [0, 0.1, 0.25])
def test_a_broken_blade_is_not_left_out_of_the_comparison(classify, spin):
    for side in (COLUMNS, -COLUMNS):
        output, _ = classify(frame_of(fan(6) * (side < 60), spin, start=0.7), pictures=False)
        assert not output["matched"] or output["differs"]


def test_a_gear_with_other_teeth_does_not_pass(classify):
    output, _ = classify(frame_of(gear(13), 0.2))
    assert not output["matched"] or output["differs"]


def test_gears_whose_teeth_the_spin_has_erased_tie(classify):
    output, _ = classify(frame_of(gear(12), np.pi / 3))
    assert (output["matched"], output["ambiguous"], output["differs"]) == (True, True, False)
    assert {x["label"] for x in output["predictions"][:2]} == {"gear12", "gear18"}


def test_sharp_shows_the_part_at_rest_before_its_still_belt(classify):
    belt = data.gravel()[:SIDE, :SIDE, None] / 1500 + 0.07
    frame, sharp = (frame_of(fan(5), spin, 0.5, belt) for spin in (0.6, 0))
    output, pictures = classify(frame, quality=98)
    assert verdict(output) == ("fan5", True, False, False)
    assert psnr(pictures["sharp"], sharp) > psnr(frame, sharp) + 5
    assert np.abs(pictures["sharp"] - frame.astype(int))[DISTANCES > 82].mean() < 1.5  # The JPEG's own.


def test_an_empty_belt_matches_nothing_and_has_no_pictures(classify):
    output, pictures = classify(frame_of(0 * fan()))
    assert (verdict(output)[1:], output["difference"], pictures) == ((False, False, None), None, {})


def segment(key, rows, removed=()):
    return GallerySegment(key, lambda: (list(map(str, rows)), TILES[rows]), removed)


@pytest.mark.parametrize("device", [CPU, GPU])
def test_a_gallery_that_is_large_enough_to_be_sifted_skips_removed_references(monkeypatch, device):
    monkeypatch.setattr(shortlist, "SIFTED", 5)
    gallery = Gallery((segment("a", list(range(9)), removed=(6,)), segment("b", list(range(9, 16)))))
    with MockGpu():
        references = indexes.references_of(gallery, device)
        found = [rank(references, spun(TILES[x], 0.9, (52, 44), 2), None) for x in (9, 6)]
    assert (found[0].rows[0], 6 in found[1].rows) == (9, False)
    assert found[0].misfits[0] < 0.02 < found[1].misfits[0]


def test_a_clear_leader_is_fitted_in_fewer_steps(monkeypatch):
    steps, solved = [], Fitter._solved
    monkeypatch.setattr(Fitter, "_solved", lambda *args: steps.append(1) or solved(*args))
    references = indexes.references_of(Gallery((segment("f", list(range(16))),)), CPU)
    found = rank(references, spun(TILES[9], 0.9, (52, 44), 2), None)
    assert found.rows[0] == 9
    assert len(steps) < 6  # That is four coarse steps and two fine ones.


def test_a_changed_gallery_describes_only_its_new_references(monkeypatch):
    counts, describe = [], indexes.described
    monkeypatch.setattr(indexes, "described", lambda x, device: counts.append(len(x)) or describe(x, device))
    segments = segment("c", [0, 1, 2]), segment("d", [3]), segment("e", [4, 5])
    for version in itertools.accumulate((x,) for x in segments):
        references = indexes.references_of(Gallery(version), CPU)
    assert counts == [3, 1, 2]
    assert torch.allclose(references.descriptors.lengths, describe(TILES[:6], CPU).lengths, atol=1e-5)
    assert np.array_equal(references.thumbnails([5, 0, 3, 5]), TILES[[5, 0, 3, 5]])
