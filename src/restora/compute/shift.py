"""The shift between a picture and its reference. Both are integer images, (H, W, 1 or 3), of one size."""

import math
from itertools import product

import cv2
import numpy as np

from restora.heartbeat import heartbeat

MAX_SHIFT_PX = 128
# The largest shift as a share of the shorter side, so that most of the picture is always compared.
MAX_SHIFT_SHARE = 1 / 8
COARSE_PIXELS = 512**2  # The whole range is searched on pictures reduced to about this size.
TILE_PX, MAX_TILES = 64, 48
LOBES = 4  # The Lanczos filter's lobes. A softer filter would remove noise, and so raise the PSNR by itself.

Shift = tuple[float, float]


def best_shift(image: np.ndarray, truth: np.ndarray) -> Shift:
    """How far `image` lies to the right of `truth` and below it, by least squares, to 1/32 of a pixel."""
    max_shift = min(int(MAX_SHIFT_SHARE * min(truth.shape[:2])), MAX_SHIFT_PX)
    border = max_shift + LOBES
    if min(truth.shape[:2]) < 2 * border + 8:
        return 0.0, 0.0
    reduction = min(math.ceil(math.sqrt(truth.shape[0] * truth.shape[1] / COARSE_PIXELS)), max_shift)
    small_image, small_truth = _grey(image, reduction), _grey(truth, reduction)
    height, width = (min(TILE_PX, side - 2 * border) for side in truth.shape[:2])
    corners = _detailed_corners(truth, border, height, width)
    targets = [_grey(truth[y : y + height, x : x + width]) for x, y in corners]
    sources = [
        _grey(image[y - border : y + height + border, x - border : x + width + border]) for x, y in corners
    ]

    def error(shift: Shift) -> float:
        left, top = (max_shift + math.floor(part) for part in shift)
        total = 0.0
        for source, target in zip(sources, targets, strict=True):
            window = source[top : top + height + 2 * LOBES, left : left + width + 2 * LOBES]
            total += cv2.norm(_resample(window, shift)[LOBES:-LOBES, LOBES:-LOBES], target, cv2.NORM_L2SQR)
        return total

    margin = max_shift // reduction
    scores = cv2.matchTemplate(small_image, small_truth[margin:-margin, margin:-margin], cv2.TM_SQDIFF)
    x, y = (float((part - margin) * reduction) for part in cv2.minMaxLoc(scores)[2])
    best = min((0.0, 0.0), (x, y), key=error)
    best_error, step = error(best), 2.0 ** math.ceil(math.log2(reduction / 2))
    while step >= 1 / 32:
        heartbeat()
        moves = ((best[0] + right, best[1] + down) for right, down in product((-step, 0, step), repeat=2))
        cost, move = min((error(move), move) for move in moves if max(map(abs, move)) <= max_shift)
        if cost < best_error * (1 - 1e-4) - 1e-6:  # Rounding alone must not move a blank picture.
            best_error, best = cost, move
        else:
            step /= 2
    return best


def overlap(image: np.ndarray, truth: np.ndarray, shift: Shift) -> tuple[np.ndarray, np.ndarray]:
    """`image` moved back by `shift`, and `truth`, both cut to the part that they share."""
    moved, fixed = [], []
    for part, side in zip(shift[::-1], truth.shape[:2], strict=True):
        first, end = max(-math.floor(part), 0), min(side - math.ceil(part), side)
        fixed.append(slice(first, end))
        moved.append(slice(first + math.floor(part), end + math.floor(part)))
    return _resample(image, shift)[moved[0], moved[1]], truth[fixed[0], fixed[1]]


def _resample(image: np.ndarray, shift: Shift) -> np.ndarray:
    """`image` sampled further right and down, by only the fractional part of `shift`."""
    if not any(part % 1 for part in shift):
        return image
    distances = [np.arange(-LOBES, LOBES + 1) - part % 1 for part in shift]
    across, down = (np.sinc(x) * np.sinc(x / LOBES) * (np.abs(x) < LOBES) for x in distances)
    return cv2.sepFilter2D(image, -1, across / across.sum(), down / down.sum()).reshape(image.shape)


def _detailed_corners(truth: np.ndarray, border: int, height: int, width: int) -> list[tuple[int, int]]:
    """The x and y of the tiles with most contrast, which cause nearly all the error of a shift."""
    lefts, tops = (
        np.linspace(border, side - border - tile, math.ceil((side - 2 * border) / tile)).astype(int).tolist()
        for side, tile in ((truth.shape[1], width), (truth.shape[0], height))
    )
    contrast = {
        (x, y): truth[y : y + height : 4, x : x + width : 4].std((0, 1)).sum()
        for x, y in product(lefts, tops)
    }
    return sorted(contrast, key=lambda corner: -contrast[corner])[:MAX_TILES]


def _grey(pixels: np.ndarray, reduction: int = 1) -> np.ndarray:
    """Return grey values, (H, W), centred on 0, which preserves the precision of sums of squares."""
    if reduction > 1:
        pixels = np.atleast_3d(
            cv2.resize(pixels, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
        )
    return pixels.mean(2, np.float32) / np.float32(np.iinfo(pixels.dtype).max) - np.float32(0.5)
