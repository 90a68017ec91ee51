"""Laplacian pyramids (Burt and Adelson, 1983), which split a picture into bands of detail an octave apart."""

import cv2
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.tiling import Box

LEVELS = 5  # Level 0 has the frame's size, and the last level a thirty-second of it.
STRIDE = 2**LEVELS
MIN_OPENCV_PIXELS = 1000  # For a smaller plane, the call costs more than it saves.


def reduced(x: Tensor) -> Tensor:
    """(..., H, W) at half its size, through the filter [1, 3, 3, 1] / 8. The sides must be even."""
    for axis in (-2, -1):
        even, odd = x.unflatten(axis, (-1, 2)).unbind(axis)
        last = even.shape[axis] - 1
        x = (even + odd).mul_(3)
        x.narrow(axis, 1, last).add_(odd.narrow(axis, 0, last))
        x.narrow(axis, 0, last).add_(even.narrow(axis, 1, last))
        x.narrow(axis, 0, 1).add_(even.narrow(axis, 0, 1))
        x.narrow(axis, last, 1).add_(odd.narrow(axis, last, 1))
    return x.div_(64)


def expanded(x: Tensor) -> Tensor:
    """(B, C, H, W) float32 at twice its size, by bilinear interpolation."""
    height, width = x.shape[2:]
    if x.device.type != "cpu" or x.requires_grad or height * width < MIN_OPENCV_PIXELS:
        return F.interpolate(x, scale_factor=2, mode="bilinear")
    # OpenCV gives the same values, seven times as fast.
    result = x.new_empty((*x.shape[:2], 2 * height, 2 * width))
    for plane, target in zip(x.flatten(0, 1).numpy(), result.flatten(0, 1).numpy(), strict=True):
        cv2.resize(plane, (2 * width, 2 * height), target)
    return result


def gaussian_pyramid(x: Tensor) -> list[Tensor]:
    """(B, C, H, W), whose sides are multiples of `STRIDE`, and its `LEVELS` reductions."""
    levels = [x]
    for _ in range(LEVELS):
        levels.append(reduced(levels[-1]))
    return levels


def bands_of(levels: list[Tensor]) -> list[Tensor]:
    """What each level of a Gaussian pyramid adds to the next. The last band is the last level itself."""
    coarser = map(expanded, levels[1:])
    details = [
        torch.sub(level, blurred, out=blurred) for level, blurred in zip(levels, coarser, strict=False)
    ]
    return [*details, levels[-1]]


def collapsed(bands: list[Tensor]) -> Tensor:
    """The picture that has these bands."""
    picture = bands[-1]
    for band in reversed(bands[:-1]):
        picture = expanded(picture).add_(band)
    return picture


def part_at(maps: Tensor, box: Box, level: int) -> Tensor:
    """The part of `maps`, which are at `level`, that shows `box` of level 0."""
    rows, columns = (slice(span.start >> level, span.stop >> level) for span in box)
    return maps[..., rows, columns]


def within(core: Box, outer: Box) -> Box:
    """`core` in the coordinates of `outer`."""
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(core, outer, strict=True))
    return rows, columns
