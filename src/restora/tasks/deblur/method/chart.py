"""A picture of the blur across the frame."""

import cv2
import numpy as np
import torch

from restora.tasks.deblur.method.kernels import rasterise
from restora.tasks.deblur.method.motion import Motion, centroids, grid

LONG_SIDE = 960
CELL = 120
# A path that reaches farther from its middle, as a spin's may, is drawn at a reduced size.
MAX_DRAWN_PX = 150
INK = np.array([255, 220, 60], np.float32)


def draw_motion(pixels: np.ndarray, motion: Motion) -> np.ndarray:
    """The streak that a point of light leaves, on a grid over the dimmed photo, as (h, w, 3) uint8.

    All streaks share one scale, which the bar in the corner gives in the photo's pixels.
    """
    height, width, _ = pixels.shape
    rows, columns = (max(round(LONG_SIDE / CELL * side / max(height, width)), 1) for side in (height, width))
    small = cv2.resize(pixels, (columns * CELL, rows * CELL), interpolation=cv2.INTER_AREA)
    backdrop = (
        small.reshape(rows * CELL, columns * CELL, -1).mean(2, keepdims=True)
        * 110
        / np.iinfo(pixels.dtype).max
    )

    centres = (
        (torch.arange(count) + 0.5) * side / count for count, side in ((rows, height), (columns, width))
    )
    offsets, weights = motion.paths(grid(*centres))
    offsets = offsets - centroids(offsets, weights)[:, None]
    zoom = min(MAX_DRAWN_PX / max(float(offsets.abs().max()), 1), 1)
    offsets = offsets * zoom
    side = max(2 * int(offsets.abs().max() * 1.15) + 5, 15)
    kernels = rasterise(offsets - side // 2, weights, side, side).expand(rows * columns, -1, -1).numpy()
    cells = np.stack([cv2.resize(kernel, (CELL, CELL), interpolation=cv2.INTER_AREA) for kernel in kernels])
    cells = (cells / cells.max((1, 2), keepdims=True)) ** 0.6
    ink = cells.reshape(rows, columns, CELL, CELL).swapaxes(1, 2).reshape(rows * CELL, columns * CELL, 1)
    chart = np.asarray(backdrop * (1 - ink) + INK * ink).round().astype(np.uint8)

    bar_px, bottom = round(side // 2 / zoom), len(chart) - 8
    cv2.line(chart, (8, bottom), (8 + round(bar_px * zoom * CELL / side), bottom), (255, 255, 255), 2)
    cv2.putText(
        chart,
        f"{bar_px} px",
        (8, bottom - 6),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.45,
        (255, 255, 255),
        1,
        cv2.LINE_AA,
    )
    return chart
