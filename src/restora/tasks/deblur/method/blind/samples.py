"""Matching windows of a photo and of its deblurred result, at a reduced size."""

import math
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.blind.maps import CELL
from restora.tasks.deblur.method.blind.passes import WINDOW, window_starts
from restora.tasks.deblur.method.blind.proposal import REACH
from restora.tasks.deblur.method.drift import Drift
from restora.tasks.deblur.method.motion import Motion, centroids, probes
from restora.tasks.deblur.method.resizing import resized

MOST_WINDOWS = 12
# From this many pixels at the reduced size, it is faster to reduce each window than the whole photo.
MANY_PIXELS = 2_000_000

Place = tuple[slice, slice]  # Rows and columns at the reduced size.


def windows_of(height: int, width: int, stride: int) -> list[Place]:
    """Up to `MOST_WINDOWS` windows, which start on whole cells."""
    spans = []
    for side in (height, width):
        count = math.ceil(side / WINDOW)
        size = min(stride * math.ceil(side / count / stride), side // stride * stride)
        starts = window_starts(side // CELL, size // CELL, size // CELL + 1)
        spans.append([slice(CELL * start, CELL * start + size) for start in starts])
    places = list(product(spans[0], spans[1]))
    if len(places) <= MOST_WINDOWS:
        return places
    # Steps of the golden ratio spread them over the rows and the columns.
    return [places[int(len(places) * (0.618034 * n % 1))] for n in range(1, MOST_WINDOWS + 1)]


def samples_of(
    photo: Tensor, result: Tensor, motion: Motion, scale: float, places: list[Place], device: torch.device
) -> Tensor:
    """The windows, (2, N, 3, h, w), of `photo` and of `result`, which are both (3, H, W)."""
    size = [round(side * scale) for side in photo.shape[1:]]
    samples = []
    for group in [places] if math.prod(size) < MANY_PIXELS else [[place] for place in places]:
        heartbeat()
        rows, columns = (
            slice(max(min(x.start for x in spans) - REACH, 0), min(max(x.stop for x in spans) + REACH, side))
            for spans, side in zip(zip(*group, strict=True), size, strict=True)
        )
        seen, solved = (_reduced_part(image, rows, columns, size).to(device) for image in (photo, result))
        pair = torch.stack(
            [seen, _where_the_photo_shows_it(solved, motion, scale, columns.start, rows.start)]
        )
        samples += [pair[:, :, _within(y, rows), _within(x, columns)] for y, x in group]
    return torch.stack(samples, 1)


def _reduced_part(image: Tensor, rows: slice, columns: slice, size: list[int]) -> Tensor:
    """These rows and columns of `image` once it is reduced to `size`, to within half a pixel."""
    source = (
        slice(round(span.start * whole / side), round(span.stop * whole / side))
        for span, whole, side in zip((rows, columns), image.shape[1:], size, strict=True)
    )
    return resized(image[:, *source], (rows.stop - rows.start, columns.stop - columns.start)).clamp(0, 1)


def _within(part: slice, whole: slice) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def _where_the_photo_shows_it(result: Tensor, motion: Motion, scale: float, left: int, top: int) -> Tensor:
    """A result shows the scene at the motion's anchor, which need not be the middle of the streak."""
    size = result.shape[1], result.shape[2]
    points = probes(*size, result.device) + constant([left, top], result.device)
    middles = scale * centroids(*motion.paths(points.flatten(0, 1) / scale))
    field = middles.expand(points[..., 0].numel(), -1).T.reshape(1, 2, *points.shape[:2])
    return Drift(-F.interpolate(field, size, mode="bilinear", align_corners=True)).resampled(result[None])[0]
