"""Feature tracking between frames. Each cell of a grid gets one feature, so textured areas do not dominate."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from restora.tasks.stabilize.method.mesh import Mesh

CELL = 28
CLEARANCE_PX = 9  # Just over half of the tracker's window.
REACH_PX = 2  # A move that the tracker surely finds on one level.
FLOW: dict[str, Any] = {
    "winSize": (16, 16),
    "maxLevel": 4,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.02),
}


@dataclass(frozen=True)
class Tracks:
    points: np.ndarray  # (rows, columns, 2): in the earlier frame, from its centre.
    moves: np.ndarray  # (rows, columns, 2)
    weights: np.ndarray  # (rows, columns): from 0, lost, to 1.


def proxy_from(luma: np.ndarray, mesh: Mesh, quarter_turns: int) -> np.ndarray:
    """The upright 8-bit picture, of the mesh's size, from a stored luma plane of 8 or 10 bits."""
    size = (mesh.height, mesh.width) if quarter_turns % 2 else (mesh.width, mesh.height)
    how = cv2.INTER_AREA if luma.shape[1] >= size[0] else cv2.INTER_LINEAR
    small = cv2.resize(luma, size, interpolation=how)
    if small.dtype != np.uint8:
        small = cv2.convertScaleAbs(small, alpha=0.25)
    return np.ascontiguousarray(np.rot90(small, quarter_turns))


def normalize_contrast(proxy: np.ndarray) -> np.ndarray:
    """Give a grey frame a fixed mean and contrast, since tracking would take a change of exposure for motion."""
    mean, deviation = (float(x[0, 0]) for x in cv2.meanStdDev(proxy))
    gain = 45 / max(deviation, 10)
    return cv2.addWeighted(proxy, gain, proxy, 0, 120 - gain * mean)


def best_corners(proxy: np.ndarray, avoid: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's best point to track, (rows, columns, 2) in pixels, and how good it is."""
    rows, columns = (side // CELL for side in proxy.shape)
    top, left = (side % CELL // 4 for side in proxy.shape)
    corners = cv2.cornerMinEigenVal(cv2.pyrDown(proxy), 5)
    corners[:3] = corners[-3:] = corners[:, :3] = corners[:, -3:] = 0
    if avoid is not None:
        corners[avoid[::2, ::2] > 0] = 0
    half = CELL // 2
    blocks = corners[top : top + rows * half, left : left + columns * half].reshape(rows, half, columns, half)
    cells = blocks.swapaxes(1, 2).reshape(rows, columns, -1)
    y, x = np.divmod(cells.argmax(2), half)
    points = np.stack([x + left + half * np.arange(columns), y + top + half * np.arange(rows)[:, None]], -1)
    return 2 * points.astype(np.float32), cells.max(2)


def track(earlier: np.ndarray, later: np.ndarray, fixed: np.ndarray | None = None) -> Tracks:
    """Track features between two proxies from `normalize_contrast`, weighted by a forward-backward check.

    No feature is taken near the nonzero pixels of `fixed`, which belong to the screen and not to the scene.
    """
    avoid = None if fixed is None else cv2.dilate(fixed, np.ones((2 * CLEARANCE_PX + 1,) * 2, np.uint8))
    points, strength = best_corners(earlier, avoid)
    chosen = strength > 4e-6
    moves, weights = np.zeros_like(points), np.zeros_like(strength)
    if chosen.any():
        start = points[chosen]
        end, found, residue = cv2.calcOpticalFlowPyrLK(earlier, later, start, start.copy(), **FLOW)
        # The way back needs only the levels on which the longer moves are too long for a finer one.
        longer = float(np.quantile(np.abs(np.nan_to_num(end - start)), 0.95))
        levels = min(max(math.ceil(math.log2(longer / REACH_PX + 1e-3)), 1), FLOW["maxLevel"])
        returning: dict[str, Any] = FLOW | {"maxLevel": levels}
        back, kept, _ = cv2.calcOpticalFlowPyrLK(later, earlier, end, end.copy(), **returning)
        miss = np.linalg.norm(back - start, axis=1)
        good = np.logical_and(found, kept).ravel() & (miss < 1.5)
        if avoid is not None:
            x, y = np.nan_to_num(end).clip(0, np.array(avoid.shape[::-1]) - 1).astype(int).T
            good &= avoid[y, x] == 0
        moves[chosen] = np.where(good[:, None], (end - back + end - start) / 2, 0)
        # Noise can pass the forward-backward check too, so a track also needs a corner stronger than its
        # residual.
        signal = strength[chosen] / (
            strength[chosen] + 1e-5 + (np.where(good, residue.ravel(), 0) / 900) ** 2
        )
        weights[chosen] = np.where(good, signal / (1 + (miss / 0.3) ** 2), 0)
    return Tracks(points - (np.array(earlier.shape[::-1], np.float32) - 1) / 2, moves, weights)
