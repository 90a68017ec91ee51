"""Warping a frame with almost no loss of detail: it is upsampled by two, and then sampled bicubically.

That keeps more than OpenCV's Lanczos, in less time. Each device samples with the library that is fastest there.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.memory import in_batches
from restora.compute.parallel import parallel_map
from restora.compute.pixels import upload
from restora.compute.sizes import sizes_for
from restora.compute.tiling import strips
from restora.tasks.fuse.method.affine import sampling_grid

_TAPS = np.sinc(np.arange(-8, 8) + 0.5) * np.kaiser(16, 3)
HALFWAY = (_TAPS / _TAPS.sum()).astype(np.float32)  # Interpolates midway between two pixels.
BEFORE = len(HALFWAY) // 2 - 1


def warped(source: Tensor, matrix: np.ndarray | None, to_planes: Callable[[Tensor], Tensor]) -> Tensor:
    """`source`, (H, W, C), as float32 planes, (C, H, W). `matrix`, (2, 3), leads from their pixels to its own.

    `to_planes` is given one strip at a time, so that the frame is never held twice as floats.
    """
    if matrix is None:
        return to_planes(source)
    height, width, channels = source.shape
    moved, on_cpu = torch.empty((channels, height, width), device=source.device), source.device.type == "cpu"

    def move(rows: Sequence[int]) -> None:
        top, bottom = rows[0], rows[-1] + 1
        sources = matrix[1] @ np.array([[0, width] * 2, [top] * 2 + [bottom] * 2, [1] * 4])
        first = int(np.clip(sources.min() - len(HALFWAY) / 2 - 2, 0, height - 1))
        part = to_planes(source[first : max(int(sources.max()) + len(HALFWAY) // 2 + 3, first + 1)])
        to_doubled = 2 * np.column_stack([matrix[:, :2], matrix @ [0, top, 1] - [0, first]])
        (_by_opencv if on_cpu else _by_torch)(part, to_doubled, moved[:, top:bottom])

    def move_strip(rows: slice) -> None:
        list(in_batches(move, range(height)[rows], size))

    size = sizes_for(source.device).warp_rows
    list(parallel_map(move_strip, strips(height, size), on_cpu))
    return moved


def _by_opencv(part: Tensor, matrix: np.ndarray, strip: Tensor) -> None:
    (_, height, width), flags = part.shape, cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    doubled = np.empty((2 * height, 2 * width), np.float32)
    pairs = doubled.reshape(2 * height, width, 2)
    for plane, target in zip(part.numpy(), strip.numpy(), strict=True):
        for row, values in enumerate([plane, cv2.filter2D(plane, -1, HALFWAY[:, None], anchor=(0, BEFORE))]):
            cv2.merge([values, cv2.filter2D(values, -1, HALFWAY[None], anchor=(BEFORE, 0))], pairs[row::2])
        cv2.warpAffine(doubled, matrix, (width, len(target)), target, flags, cv2.BORDER_REFLECT)


def _by_torch(part: Tensor, matrix: np.ndarray, strip: Tensor) -> None:
    doubled, taps = part[None], upload(np.tile(HALFWAY, (len(part), 1, 1)), part.device)
    for axis, padding in ((3, [BEFORE, BEFORE + 1, 0, 0]), (2, [0, 0, BEFORE, BEFORE + 1])):
        padded = F.pad(doubled, padding, mode="reflect" if doubled.shape[axis] > BEFORE + 1 else "replicate")
        between = F.conv2d(padded, taps.unsqueeze(5 - axis), groups=len(part))
        doubled = torch.stack([doubled, between], axis + 1).flatten(axis, axis + 1)
    grid = sampling_grid(upload(matrix[None], part.device), strip.shape[1:], doubled.shape[2:])
    strip.copy_(F.grid_sample(doubled, grid, "bicubic", "reflection", False)[0])
