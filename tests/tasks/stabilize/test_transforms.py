"""The artifact `transforms` gives the result's frames, when it is applied as docs/stabilize.md says."""

import json

import cv2
import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from tests.clips import film, tremor
from tests.tasks.stabilize.in_memory import SCENE, stabilize, sway, views


def source_places(transforms, frame):
    """For each pixel of the picture, the (x, y) in the picture that it shows. This uses nothing of Restora's."""
    rows, columns = transforms["rows"], transforms["columns"]
    _, _, width, height = transforms["picture"]
    offsets = np.stack([frame["dx"], frame["dy"]], -1).reshape(rows, columns, 2).cumsum(1)
    offsets = offsets / transforms["units_per_pixel"]
    for axis, side in enumerate([height, width]):
        vertices = np.linspace(-0.5, side - 0.5, offsets.shape[axis])
        offsets = CubicSpline(vertices, offsets, axis, bc_type="natural")(np.arange(side))
    centre = (np.array([width, height]) - 1) / 2
    pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height)))
    return np.float32(centre + frame["zoom"] * (pixels - centre) + offsets)


@pytest.mark.parametrize(("borders", "turns", "bars"), [("crop", 0, 0), ("crop", 1, 24), ("fill", 2, 0)])
def test_the_documented_format_gives_the_same_frames(tmp_path, borders, turns, bars):
    shaken = [*film(SCENE, tremor(12, 3, 500), (480, 160), 500, 0.8), *views(0 * sway(5), SCENE[::-1, ::-1])]
    shaken = np.pad(shaken, [(0, 0), (bars, 2 * bars), (0, 0)], constant_values=16)
    done = stabilize(shaken, turns=turns, borders=borders)
    done.report.files["transforms"].write(path := tmp_path / "transforms.json")
    transforms = json.loads(path.read_text())
    assert (transforms["version"], transforms["height"], transforms["width"]) == (1, *shaken.shape[1:])
    assert ["dx" in frame for frame in transforms["frames"]] == [True] * 12 + [False] * 5
    assert path.stat().st_size < 12 * 700

    left, top, width, height = transforms["picture"]
    for number, (frame, source, result) in enumerate(
        zip(transforms["frames"], shaken, done.lumas, strict=True)
    ):
        assert (frame["time"], frame["shot"]) == (round(number / 30, 6), number // 12)
        expected, compared = source.copy(), np.ones(source.shape, bool)
        if "dx" in frame:
            picture, places = np.s_[top : top + height, left : left + width], source_places(transforms, frame)
            expected[picture] = cv2.remap(
                source[picture], places, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE
            )
            if borders == "fill":
                compared[picture] = ((places > 8) & (places < [width - 8, height - 8])).all(2)
        assert np.abs(result.astype(int) - expected)[compared].max() <= 2
