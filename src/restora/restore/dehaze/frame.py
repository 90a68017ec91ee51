"""Dehaze a whole photo: the network sees a thumbnail, and its maps are applied strip by strip."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.restore.dehaze.fusion import fuse, spare_extremes, statistics
from restora.restore.dehaze.network import THUMBNAIL
from restora.restore.parallel import side_by_side
from restora.restore.pixels import to_pixels, to_planes
from restora.restore.tiling import TILE_SHARE

CLEAR, HAZY = 0.02, 0.04  # RMS change: below the first a photo is left alone, above the second fully dehazed.
BLANK, TEXTURED = 1 / 255, 2.5 / 255  # RMS texture of sky, and of the faintest real detail.
GRAIN = 5 / 255  # The most by which noise, JPEG blocks or bands stray from a blank area's colour.
GREY = 0.06  # The most by which a grey area's channels differ.
STRIP_PIXELS = 160_000  # On a CPU, so that a strip stays in the cache.
GPU_STRIP_PIXELS = 4_000_000


@dataclass(frozen=True)
class Plan:
    """What to do to a photo, whatever its size."""

    maps: Tensor  # (1, 13, 64, 64)
    mean: Tensor  # (1, 3, 1, 1)
    blank: Tensor  # (1, 4, 64, 64): the colour of areas without detail, and how blank each is.
    need: float  # 0 for a photo without haze, rising to 1.


@torch.inference_mode()
def plan_for(network: Any, pixels: np.ndarray, device: torch.device) -> Plan:
    """`pixels` is (H, W, 1 or 3), uint8 or uint16."""
    thumbnail = to_planes(resize(pixels, THUMBNAIL, THUMBNAIL), device)[None]
    # The mirrored photo has the same haze, so the mean of both answers errs less than either.
    straight, mirrored = network(torch.cat([thumbnail, thumbnail.flip(3)]))[-1].split(1)
    maps, mean, small = (straight + mirrored.flip(3)) / 2, statistics(thumbnail), F.avg_pool2d(thumbnail, 4)
    change = float((fuse(small, maps, mean) - small).square().mean().sqrt())
    if float(thumbnail.std((2, 3)).max()) < BLANK:  # There is no scene to bring back.
        change = 0
    if not np.isfinite(change):
        raise FloatingPointError("The network gave no finite result.")
    blank = _blank_areas(thumbnail)
    # In a grey sky, a faint tint is the haze's own, and must not grow into a cast.
    tint = blank[:, :3].amax(1, keepdim=True) - blank[:, :3].amin(1, keepdim=True)
    maps[:, -1:].lerp_(torch.ones_like(tint), 0.8 * blank[:, 3:] * ((GREY - tint) / 0.02).clamp(0, 1))
    return Plan(maps, mean, blank, min(max((change - CLEAR) / (HAZY - CLEAR), 0), 1))


@torch.inference_mode()
def dehaze(
    pixels: np.ndarray,
    plan: Plan,
    strength: float = 1.0,
    progress: Callable[[float], None] = lambda done: None,
) -> np.ndarray:
    """`pixels` without their haze, in the same shape and type."""
    amount = strength * plan.need
    if amount == 0:
        return pixels
    result, (height, width, _), on_cpu = (
        np.empty_like(pixels, order="C"),
        pixels.shape,
        plan.maps.device.type == "cpu",
    )
    wide = F.interpolate(torch.cat([plan.maps, plan.blank], 1), (plan.maps.shape[2], width), mode="bilinear")
    step = max(int((STRIP_PIXELS if on_cpu else GPU_STRIP_PIXELS) * TILE_SHARE.get()) // width, 1)

    def restore(top: int) -> int:
        rows = slice(top, min(top + step, height))
        maps, smooth, blankness = _enlarged(wide, rows, height).split([plan.maps.shape[1], 3, 1], 1)
        image = to_planes(pixels[rows], maps.device)[None]
        # In blank areas, such as sky, the grain goes round the fusion, and so is not amplified.
        grain = (image - smooth).clamp_(-GRAIN, GRAIN).mul_(blankness)
        restored = fuse((image - grain).clamp_(min=0), maps, plan.mean).add_(grain)
        result[rows] = to_pixels(image.lerp(spare_extremes(image, restored), amount)[0], pixels[rows])
        return rows.stop

    for done in side_by_side(restore, range(0, height, step), on_cpu):
        progress(done / height)
    return result


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """(H, W, C) at another size, by the mean over each new pixel's area."""
    tall, wide, _ = pixels.shape
    # OpenCV averages only if neither side grows, and is much faster at a whole factor.
    if tall < height or wide < width:
        pixels = cv2.resize(pixels, (max(wide, width), max(tall, height)), interpolation=cv2.INTER_CUBIC)
    elif (factor := min(tall // (2 * height), wide // (2 * width))) > 1:
        pixels = cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA).reshape(height, width, -1)


def _enlarged(wide: Tensor, rows: slice, height: int) -> Tensor:
    """Some `rows` of maps that are as wide as the photo, once enlarged bilinearly to its `height`."""
    side = wide.shape[2]
    at = ((np.arange(rows.start, rows.stop) + 0.5) * side / height - 0.5).clip(0, side - 1)
    near = slice(int(at[0]), min(int(at[-1]) + 2, side))
    return wide.new_tensor((1 - np.abs(at[:, None] - np.r_[near])).clip(min=0)) @ wide[:, :, near]


def _blank_areas(thumbnail: Tensor) -> Tensor:
    """`Plan.blank`: a smooth copy of the photo, and how fully that describes it."""
    smooth = F.avg_pool2d(F.pad(F.avg_pool2d(thumbnail, 4), [1] * 4, mode="replicate"), 3, 1)
    rest = (thumbnail - F.interpolate(smooth, scale_factor=4, mode="bilinear")).mean(1, keepdim=True)
    texture = F.avg_pool2d(rest.square(), 12, 4, 4, count_include_pad=False).sqrt()
    return torch.cat([smooth, ((TEXTURED - texture) / (TEXTURED - BLANK)).clamp(0, 1)], 1)
