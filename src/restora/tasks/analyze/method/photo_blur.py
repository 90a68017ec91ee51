"""The diagnosis that deblur would make of a photo, at a cost that does not grow with the photo's size.

A small copy shows long blur. Short blur shows only up close, so the small copy picks a few windows that differ
from each other, and each of those stands for the parts of the photo that look like it.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.parallel import parallel_map
from restora.compute.pixels import to_planes
from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.blind.diagnosis import (
    MIN_SIDE,
    Diagnosis,
    confirmed,
    diagnose,
    read_maps,
    survey_scales,
)
from restora.tasks.deblur.method.blind.maps import BlurMaps
from restora.tasks.deblur.method.blind.passes import Passes, window_starts
from restora.tasks.deblur.method.resizing import reduced

# These bound the time: the network sees no more than about half a megapixel.
MAX_WHOLE_PIXELS = 440_000  # A photo up to this size gets deblur's own diagnosis.
OVERVIEW_PIXELS = 132_000
WINDOW, WINDOW_COUNTS = 192, (4, 8)  # The further windows are looked at only if the first leave a doubt.
PLAIN_SHARE = 0.9  # There is none if this share of the detail is alike. Set by hand.
SPREAD = 2.0  # Parts at opposite edges count as being as unlike as parts whose logits differ by this much.
# Set by hand, as shares of the photo's detail, of its outer sixth and of its middle ninth.
MIN_SUBJECT_SHARE, MIN_SOFT_RIM, MAX_SOFT_MIDDLE = 0.25, 0.5, 0.4


@torch.inference_mode()
def diagnose_quickly(network: Any, pixels: np.ndarray) -> Diagnosis:
    """`pixels` is (H, W, 1 or 3), uint8 or uint16. The result's maps may cover only a sample of the photo."""
    height, width, _ = pixels.shape
    if min(height, width) < MIN_SIDE:  # Deblur leaves it alone, as a corner shows as well as the whole.
        return diagnose(network, to_planes(pixels[:MIN_SIDE, :MIN_SIDE]), heartbeat)
    if height * width <= MAX_WHOLE_PIXELS:
        found = diagnose(network, to_planes(pixels), heartbeat)
        return _unless_meant(found, found.maps)
    scale = (OVERVIEW_PIXELS / (height * width)) ** 0.5
    small = diagnose(network, _small_copy(pixels, scale), heartbeat)
    overview = replace(small, length_px=small.length_px / scale, radius_px=small.radius_px / scale)
    if overview.is_clear_at(scale):
        return _unless_meant(overview, overview.maps)
    closer = [other for other in survey_scales(height * width) if other > scale]
    found = _from_windows(network, pixels, overview, next(filter(overview.is_clear_at, closer), closer[-1]))
    return _unless_meant(found, overview.maps)


def representatives(features: Tensor, weights: Tensor, count: int) -> tuple[list[int], Tensor]:
    """Choose up to `count` of the rows of `features`, (N, F), so that every row is near one: greedy k-medoids.

    A larger `count` only adds to the choice. Also return, for each that is chosen, the weight of all the rows
    nearest to it, as a multiple of its own.
    """
    costs = (features[:, None] - features).square().sum(2) * weights
    chosen: list[int] = []
    left = costs.amax(0)
    for _ in range(min(count, len(costs))):
        totals = torch.minimum(costs, left).sum(1)
        totals[chosen] = torch.inf
        chosen.append(int(totals.argmin()))
        left = torch.minimum(left, costs[chosen[-1]])
    covered = weights.new_zeros(len(chosen)).index_add_(0, costs[chosen].argmin(0), weights)
    return chosen, covered / weights[chosen]


def _unless_meant(found: Diagnosis, whole: BlurMaps) -> Diagnosis:
    """Streaks all round a sharp subject are no fault: the camera followed it, or they are fur or grass out of focus."""
    soft = ((whole.moved > 0) | (whole.defocused > 0)).float()
    sixths = F.adaptive_avg_pool2d(soft, 6)[0, 0].cpu()
    rim, middle = (sixths.sum() - sixths[1:5, 1:5].sum()) / 20, sixths[2:4, 2:4].mean()
    is_meant = found.sharp_share >= MIN_SUBJECT_SHARE and rim >= MIN_SOFT_RIM and middle <= MAX_SOFT_MIDDLE
    return replace(found, motion_evidence=0.0) if is_meant else found


def _small_copy(pixels: np.ndarray, scale: float) -> Tensor:
    """Most of the reduction is done on integers, by halving, which OpenCV does many times faster."""
    while scale < 0.3:
        height, width = (side // 2 for side in pixels.shape[:2])
        half = cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        pixels, scale = half.reshape(height, width, -1), 2 * scale
    return reduced(to_planes(pixels), scale)


def _from_windows(network: Any, pixels: np.ndarray, overview: Diagnosis, scale: float) -> Diagnosis:
    side = round(WINDOW / scale)
    tops, lefts = (window_starts(extent, side, side) for extent in pixels.shape[:2])
    corners = list(product(tops, lefts))

    def survey(index: int) -> Tensor:
        top, left = corners[index]
        window = reduced(to_planes(pixels[top : top + side, left : left + side]), scale)
        maps = Passes(network, window).survey()
        # Unless the small copy has shown streaks all over, they must show at half the size too.
        if not overview.shaken and read_maps(maps, 1).moved:
            maps = confirmed(maps, Passes(network, reduced(window, 0.5)).survey())
        return torch.cat(maps, 1)

    parts, device = _parts(overview.maps, len(tops), len(lefts)), overview.maps.moved.device
    surveyed: list[Tensor] = []
    for count in WINDOW_COUNTS:
        chosen, counts = representatives(*parts, count)
        surveyed += parallel_map(survey, chosen[len(surveyed) :], device.type == "cpu")
        found = read_maps(BlurMaps.of(torch.cat(surveyed)), scale, counts.to(device).view(-1, 1, 1, 1))
        shares = {"none": found.sharp_share, "motion": found.moved_share, "defocus": found.defocused_share}
        if shares[found.kind] >= PLAIN_SHARE:
            break
    return found


def _parts(maps: BlurMaps, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """For each part of a grid: its place and its logits of motion and defocus, (N, 4), and its detail, (N,)."""
    weighted = maps.weight * torch.cat([torch.ones_like(maps.moved), maps.moved, maps.defocused], 1)
    weights, logits = F.adaptive_avg_pool2d(weighted, (rows, columns))[0].flatten(1).T.cpu().split([1, 2], 1)
    places = torch.cartesian_prod(torch.linspace(0, SPREAD, rows), torch.linspace(0, SPREAD, columns))
    return torch.cat([places, logits / weights], 1), weights[:, 0]
