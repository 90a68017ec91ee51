"""Lifting overlays off a frame before it is warped, and putting them back afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from restora.tasks.stabilize.method.boxes import Box, components, dilated, enlarged, eroded, interpolated
from restora.tasks.stabilize.method.mesh import LUMA, Sampling
from restora.tasks.stabilize.method.overlay_shapes import OPAQUE, WHOLE
from restora.tasks.stabilize.method.render import Planes

COMPARED = ((-6, -3), (3, 6))  # A pixel stands still if it is the same in both frames of either pair.
# The levels are of 8-bit luma, and were set by hand.
SAME_LEVELS, FLAT_LEVELS, EDGE_LEVELS = 10, 20, 48
MIN_STILL_SHARE = 0.25  # If fewer of an area's strongest edges stand still, its caption is not shown.
SOLID_SHARE = 0.85  # An overlay that fills this much of its area is a plate, and not loose strokes.
LEVELS_PER_BIN = 8
THICK_PX = 4  # In a proxy's pixels. Strokes of up to twice this width are interpolated over.


@dataclass(frozen=True)
class Matte:
    box: Box
    covered: np.ndarray  # Its luma pixels that belong to an overlay.
    opaque: np.ndarray  # Those of them whose outline is exact.


def find_mattes(
    luma: np.ndarray, overlays: np.ndarray, pairs: Sequence[Sequence[np.ndarray]], white: int
) -> list[Matte]:
    """The overlays' pixels in one frame.

    Args:
        overlays: The frame's map of overlays, turned as `luma` is.
        pairs: The luma of the `COMPARED` frames, as far as the clip has them.
    """
    scale = luma.shape[1] / overlays.shape[1], luma.shape[0] / overlays.shape[0]
    mattes, margin = [], max(round(scale[0]), 1)
    for small, _ in components(dilated(overlays > 0, 6)):
        box = small.rescaled(overlays.shape, luma.shape)
        opaque, whole = (
            enlarged((overlays == kind) * np.uint8(255), scale, box, LUMA, (box.height, box.width)) > 127
            for kind in (OPAQUE, WHOLE)
        )
        if opaque.any() and pairs:
            others = [[_eight_bits(box.of(other), white) for other in pair] for pair in pairs]
            outline = _outline(_eight_bits(box.of(luma), white), opaque, others, margin)
            # The margin takes in the strokes' soft edges, and the chroma and the ringing around them.
            opaque = dilated(outline, margin)
        mattes.append(Matte(box, opaque | whole, opaque))
    return mattes


def _outline(luma: np.ndarray, area: np.ndarray, pairs: list[list[np.ndarray]], margin: int) -> np.ndarray:
    """The pixels of `area` that stand still, or that have the level of the edges that do.

    The level finds the characters that have just changed.
    """
    changes = [np.max([cv2.absdiff(luma, other) for other in pair], axis=0) for pair in pairs]
    change = np.min(changes, axis=0)
    still = change < SAME_LEVELS
    steps = cv2.morphologyEx(luma, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    edges = area & (steps > EDGE_LEVELS)
    strongest = area & (steps >= 0.6 * np.quantile(steps[area], 0.98))
    if (change[strongest] <= 0.1 * steps[strongest]).mean() < MIN_STILL_SHARE:
        return np.zeros_like(area)
    bins = luma // LEVELS_PER_BIN
    standing, seen = (np.bincount(bins[x], minlength=256 // LEVELS_PER_BIN) for x in (edges & still, edges))
    is_ink = (standing > 0.5 * seen) & (standing > 0.08 * standing.sum())
    is_ink = np.convolve(is_ink, np.ones(3), "same") > 0
    # Scenery stands still by chance in single pixels.
    ink = is_ink[bins]
    outline = ink | still & dilated(eroded(still, 1) | ink, 1)
    if outline[eroded(area, 2 * margin)].sum() < SOLID_SHARE * eroded(area, 2 * margin).sum():
        # Flat scenery stands still too, and may be as dark as the ink. Unlike ink, it goes on outside the area.
        labels = cv2.connectedComponents((outline & (steps < FLAT_LEVELS)).view(np.uint8), connectivity=4)[1]
        outline &= ~(np.isin(labels, labels[~dilated(area, margin)]) & (labels > 0))
        # So may specks above and below the writing.
        density = (edges & still & ink).sum(1)
        labels = cv2.connectedComponents((outline & area).view(np.uint8))[1]
        outline &= np.isin(labels, labels[density >= 0.1 * density.max()]) & (labels > 0)
    return outline & area


def _eight_bits(plane: np.ndarray, white: int) -> np.ndarray:
    return cv2.convertScaleAbs(plane, alpha=255 / white)


def lifted(planes: Planes, layout: Sequence[Sampling], mattes: Sequence[Matte]) -> Planes:
    """The frame with the scene interpolated over its opaque overlays."""
    results = [plane.copy() for plane in planes]
    for matte in mattes:
        if not matte.opaque.any():
            continue
        for plane, sampling in zip(results, layout, strict=True):
            part = matte.box.of(plane, sampling)
            hole = _like(part, dilated(matte.covered, sampling.step[0]) * np.uint8(255)) > 0
            part[hole] = interpolated(part.astype(np.float32), ~hole)[hole].round()
    return results


def hidden_by(mattes: Sequence[Matte], fixed: np.ndarray, luma_shape: tuple[int, ...]) -> np.ndarray:
    """Where interpolation will not do, so that the scene must come from other frames. It is like `fixed`."""
    hidden = fixed == WHOLE
    for matte in mattes:
        small = matte.box.rescaled(luma_shape, fixed.shape).of(hidden)
        opaque = _like(small, matte.opaque * np.uint8(255)) > 127
        small |= dilated(eroded(opaque, THICK_PX), THICK_PX)
    return hidden


def put_back(results: Planes, planes: Planes, layout: Sequence[Sampling], mattes: Sequence[Matte]) -> None:
    for matte in mattes:
        alpha = np.maximum(matte.covered, cv2.blur(matte.covered.astype(np.float32), (3, 3)))
        for result, plane, sampling in zip(results, planes, layout, strict=True):
            part = matte.box.of(result, sampling)
            height, width = part.shape
            own = _like(matte.box.of(plane, sampling), alpha)[:height, :width]
            part[:] = (
                part + own * (matte.box.of(plane, sampling)[:height, :width] - part.astype(np.float32))
            ).round()


def _like(plane: np.ndarray, other: np.ndarray) -> np.ndarray:
    return cv2.resize(other, plane.shape[::-1], interpolation=cv2.INTER_AREA)
