"""Fitting a neighbour to the picture around a hole, so that no seam shows. All pictures are guides in float32."""

from typing import Any

import cv2
import numpy as np

from restora.tasks.stabilize.method.boxes import eroded, interpolated

# Sizes are in a guide's pixels, and levels are of 8 bits. All these were set by hand.
SPACING_PX = 7  # Between the points that are tracked.
FLOW: dict[str, Any] = {
    "winSize": (9, 9),
    "maxLevel": 2,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03),
}
MAX_FLOW_PX = 12
# A track's weight falls off with each of these sigmas. The wide one carries the flow deep into a hole.
REACHES_PX = ((8, 1.0), (30, 0.02))
MAX_MISMATCH = 24  # The mean difference in level at which a neighbour shows something else.


def residual_flow(
    picture: np.ndarray, layer: np.ndarray, shared: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The x and y by which `layer` lies off `picture`, through parallax and drift.

    It is tracked where both show the scene, in `shared`, and extended from there over all pixels.
    """
    none = np.zeros(picture.shape, np.float32)
    inner = eroded(shared, 3)
    # One point in each cell, so that a thin strip gets some too.
    y, x = np.nonzero(inner)
    _, firsts = np.unique(y // SPACING_PX * picture.shape[1] + x // SPACING_PX, return_index=True)
    if len(firsts) < 3:
        return none, none
    start = np.stack([x[firsts], y[firsts]], 1).astype(np.float32)
    layer = layer * _gain(picture, layer, shared)
    first, second = (cv2.convertScaleAbs(x) for x in (np.where(shared, picture, layer), layer))
    flags = cv2.OPTFLOW_LK_GET_MIN_EIGENVALS
    end, found, corner = cv2.calcOpticalFlowPyrLK(first, second, start, start.copy(), flags=flags, **FLOW)
    back, kept, _ = cv2.calcOpticalFlowPyrLK(second, first, end, end.copy(), **FLOW)
    moves, corner = np.nan_to_num(end - start), np.nan_to_num(corner.ravel()).clip(0)
    good = np.logical_and(found, kept).ravel() & (np.linalg.norm(back - start, axis=1) < 0.7)
    weights = (good & (np.abs(moves).max(1) < MAX_FLOW_PX)) * corner / (corner + 0.005)

    sums = np.zeros((3, *picture.shape), np.float32)
    values = np.vstack([moves.T * weights, weights]).astype(np.float32)
    for sigma, share in REACHES_PX:
        across, down = (
            np.exp(
                np.maximum(-0.5 * np.square((np.arange(side, dtype=np.float32)[:, None] - at) / sigma), -30)
            )
            for side, at in zip(picture.shape[::-1], start.T, strict=True)
        )
        sums += (down * (share * values[:, None])) @ across.T
    return sums[0] / (sums[2] + 0.02), sums[1] / (sums[2] + 0.02)


def match_colour(
    picture: np.ndarray, layer: np.ndarray, shared: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """How to make `layer`, (h, w, planes), meet `picture`, judged by their `shared` pixels.

    Return a gain for its luma, the offsets to add after that, and the pixels at which the two are of one scene.
    """
    if not shared.any():
        return 1.0, np.zeros_like(layer), np.ones_like(shared)
    gain = _gain(picture[..., 0], layer[..., 0], shared)
    differences = picture - layer
    differences[..., 0] += (1 - gain) * layer[..., 0]
    mismatch = np.abs(differences[..., :1])
    spread = _spread(differences, shared)
    return gain, spread, _spread(mismatch, shared)[..., 0] < MAX_MISMATCH


def _gain(picture: np.ndarray, layer: np.ndarray, shared: np.ndarray) -> float:
    ours, theirs = (cv2.mean(np.ascontiguousarray(x), shared.view(np.uint8))[0] + 1 for x in (picture, layer))
    return float(np.clip(ours / theirs, 0.5, 2))


def _spread(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The local mean of the `known` ones of `values`, (h, w, C), continued over the others."""
    height, width = known.shape
    size = max(width // 4, 1), max(height // 4, 1)
    sums, weights = (
        cv2.resize(x, size, interpolation=cv2.INTER_AREA)
        for x in (cv2.copyTo(values, known.view(np.uint8)), known.astype(np.float32))
    )
    means = np.atleast_3d(sums) / np.maximum(weights, 1e-6)[..., None]
    smooth = interpolated(means if means.shape[2] > 1 else means[..., 0], weights > 0.2)
    return np.atleast_3d(cv2.resize(smooth, (width, height)))
