"""Dehaze a whole photo: the network sees a thumbnail, and its maps are applied strip by strip."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.compute.graphs import replayed
from restora.compute.memory import in_batches
from restora.compute.parallel import parallel_map
from restora.compute.pixels import download, normalized, quantized, to_planes, upload
from restora.compute.sizes import sizes_for
from restora.compute.tiling import strips
from restora.tasks.dehaze.method.fusion import (
    black_for,
    change_by,
    coefficients,
    fuse_candidates,
    mean_colour,
    soft_clip,
    split_maps,
    transmission,
)

# Dehazing starts, at half strength, where haze is more likely than not. From the second score it is full.
ADVISED_SCORE, SURE_SCORE = 0.5, 0.7
# A model of interface version 1 has no judgement of its own. It scores 0.5 if it changes the photo by this RMS.
ADVISED_RMS = 0.025
# The thresholds below were set by hand.
# An area with less RMS texture than the first is flat, like sky. Above the second, it has real detail.
FLAT_RMS, TEXTURED_RMS = 1 / 255, 2.5 / 255
MAX_NOISE = 5 / 255  # The most by which noise, JPEG blocks or banding differ from a flat area's colour.
MAX_GREY_TINT = 0.06  # The most by which a grey area's channels differ.
MAX_SKY_SHADE = 0.2  # The most by which sky is darker than the airlight.
ROWS_PER_CELL, MAX_SHARED_ROWS = 5, 8  # The slow maps take at least the first number of values across a cell.


@dataclass(frozen=True)
class HazePlan:
    """What to do to a photo, whatever its size."""

    maps: Tensor  # (1, 13, side, side)
    mean: Tensor  # (1, 3, 1, 1)
    flat: Tensor  # (1, 4, side, side): a smoothed copy of the photo, and how flat each area is.
    haze_score: float  # The probability that the photo needs dehazing.

    @property
    def haze_level(self) -> float:
        return level_for(self.haze_score)


def level_for(haze_score: float) -> float:
    """The share of the full correction that is applied: 0 for a photo without haze, rising to 1."""
    if haze_score < ADVISED_SCORE:
        return 0.0
    return min(0.5 + 0.5 * (haze_score - ADVISED_SCORE) / (SURE_SCORE - ADVISED_SCORE), 1.0)


@torch.inference_mode()
def plan_for(network: Any, pixels: np.ndarray, device: torch.device, mirror: bool = True) -> HazePlan:
    """`pixels` is (H, W, 1 or 3), uint8 or uint16.

    The mirrored photo has the same haze, so `mirror` averages both predictions, which reduces the error.
    """
    side = network.interface.input_side
    thumbnail = to_planes(resize(pixels, side, side), device)[None]
    run = replayed if network.interface.recordable else operator.call
    maps, mean, flat, score = run(_planned, network, thumbnail, mirror)
    if not np.isfinite(haze_score := float(score)):
        raise FloatingPointError("The network gave no finite result.")
    return HazePlan(maps, mean, flat, haze_score)


def _planned(network: Any, thumbnail: Tensor, mirror: bool) -> list[Tensor]:
    """The fields of a `HazePlan`."""
    maps, score = _predict(network, thumbnail, mirror)
    # A photo of one flat colour has no scene to restore.
    score = score.masked_fill(thumbnail.std((2, 3)).max() < FLAT_RMS, 0)
    flat = F.interpolate(_flat_areas(thumbnail), maps.shape[2:], mode="bilinear")
    # The transmission follows the thumbnail's pixels, and in a flat area it would bring their noise back.
    haze = maps[:, :3]
    haze.lerp_(F.avg_pool2d(haze, 5, 1, 2, count_include_pad=False), flat[:, 3:])
    # In a grey sky, a faint tint belongs to the haze, and must not be amplified into a colour cast.
    tint = flat[:, :3].amax(1, keepdim=True) - flat[:, :3].amin(1, keepdim=True)
    # A wall under haze is as flat and as grey, but it is darker than the airlight, and its colour is its own.
    shade = (split_maps(maps)[1] - flat[:, :3]).mean(1, keepdim=True)
    sky = ((MAX_GREY_TINT - tint) / 0.02).clamp(0, 1) * ((MAX_SKY_SHADE - shade) / 0.08).clamp(0, 1)
    maps[:, -1:].lerp_(torch.ones_like(tint), 0.9 * flat[:, 3:] * sky)
    return [maps, mean_colour(thumbnail), flat, score.where(maps.sum().isfinite(), torch.nan)]


def plan_with(maps: Tensor, mean: Tensor, pixels: np.ndarray) -> HazePlan:
    """A plan that dehazes `pixels` fully by maps from elsewhere, such as a clip's keyframes."""
    side = 4 * maps.shape[2]
    thumbnail = to_planes(cv2.resize(pixels, (side, side)), maps.device)[None]
    return HazePlan(maps, mean, _flat_areas(thumbnail), 1.0)


def _predict(network: Any, thumbnail: Tensor, mirror: bool) -> tuple[Tensor, Tensor]:
    """Return the maps and the haze score."""
    output = network(torch.cat([thumbnail, thumbnail.flip(3)]) if mirror else thumbnail)
    passes, logits = output if network.interface.version > 1 else (output, None)
    maps = (passes[-1][:1] + passes[-1][1:].flip(3)) / 2 if mirror else passes[-1]
    if logits is not None:
        return maps, logits.mean().sigmoid()
    small = F.adaptive_avg_pool2d(thumbnail, maps.shape[2])
    change = (fuse_candidates(small, maps, mean_colour(thumbnail)) - small).square().mean().sqrt()
    return maps, (change / (2 * ADVISED_RMS)).clamp(max=1)


@torch.inference_mode()
def dehaze(
    pixels: np.ndarray,
    plan: HazePlan,
    strength: float = 1.0,
    progress: Callable[[float], None] = lambda done: None,
) -> np.ndarray:
    """`pixels` without their haze, in the same shape and type."""
    amount = strength * plan.haze_level
    if amount == 0:
        return pixels
    (height, width, channels), device = pixels.shape, plan.maps.device
    on_cpu = device.type == "cpu"
    # On a GPU the time goes into moving bytes, and float16 has three bits more than an 8-bit photo.
    dtype = torch.float32 if on_cpu or pixels.dtype != np.uint8 else torch.float16
    source = upload(pixels, device)
    result = torch.empty_like(source, memory_format=torch.contiguous_format)
    # Only the transmission has edges. The other maps change so slowly that a few rows can share their values.
    shared = min(max(height // (ROWS_PER_CELL * plan.maps.shape[2]), 1), MAX_SHARED_ROWS)
    haze_of = _upsampler(plan.maps[:, :3], height, width, dtype)
    slow_of = _upsampler(torch.cat([plan.flat, coefficients(plan.maps, plan.mean)], 1), height, width, dtype)
    black = black_for(plan.flat[:, :3])

    def restore(groups: Sequence[int]) -> None:
        rows = np.arange(groups[0] * shared, (groups[-1] + 1) * shared)
        place = slice(rows[0], rows[-1] + 1)
        image = normalized(source[place], dtype).expand(1, 3, -1, -1)
        if missing := len(rows) - image.shape[2]:
            image = F.pad(image, [0, 0, 0, missing])
        image = image.unflatten(2, (-1, shared))
        slow = slow_of(rows[::shared] + (shared - 1) / 2)[:, :, :, None]
        # In flat areas such as sky, noise is subtracted before dehazing and added back afterwards, so it is not
        # amplified.
        noise = (image - slow[:, :3]).clamp_(-MAX_NOISE, MAX_NOISE).mul_(slow[:, 3:4])
        quiet = torch.sub(image, noise, out=noise).clamp_(min=0)
        through = transmission(quiet, haze_of(rows).unflatten(2, (-1, shared)))
        restored = soft_clip(image, change_by(quiet, through, slow[:, 4:]), black)
        blended = (restored if amount == 1 else image.lerp(restored, amount))[0].flatten(1, 2)
        result[place] = quantized(blended[:, : len(rows) - missing], pixels.dtype, grey=channels == 1)

    count, step = math.ceil(height / shared), max(sizes_for(device).strip_pixels // (width * shared), 1)
    parts = [range(count)[groups] for groups in strips(count, step)]
    restoring = parallel_map(lambda strip: list(in_batches(restore, strip, step)), parts, on_cpu)
    for strip, _ in zip(parts, restoring, strict=True):
        progress(strip.stop / count)
    return download(result)


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """(H, W, C) at another size, by the mean over each new pixel's area."""
    tall, wide, _ = pixels.shape
    # OpenCV averages only if neither side grows, and is much faster at a whole factor.
    if tall < height or wide < width:
        pixels = cv2.resize(pixels, (max(wide, width), max(tall, height)), interpolation=cv2.INTER_CUBIC)
    elif (factor := min(tall // (2 * height), wide // (2 * width))) > 1:
        pixels = cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA).reshape(height, width, -1)


def _upsampler(maps: Tensor, height: int, width: int, dtype: torch.dtype) -> Callable[[np.ndarray], Tensor]:
    """A function that gives some rising rows of `maps`, (1, C, h, w), once they are enlarged bilinearly."""
    side = maps.shape[2]
    wide = F.interpolate(maps.contiguous(), (side, width), mode="bilinear").to(dtype)

    def maps_of(rows: np.ndarray) -> Tensor:
        at = ((rows + 0.5) * side / height - 0.5).clip(0, side - 1)
        first, end = int(at[0]), min(int(at[-1]) + 2, side)
        weights = (1 - np.abs(at[:, None] - np.arange(first, end))).clip(min=0)
        return constant(weights, maps.device, dtype) @ wide[:, :, first:end]

    return maps_of


def _flat_areas(thumbnail: Tensor) -> Tensor:
    """Return `HazePlan.flat`: a smoothed copy of the photo, and a flatness from 0 (textured) to 1."""
    smooth = F.avg_pool2d(F.pad(F.avg_pool2d(thumbnail, 4), [1] * 4, mode="replicate"), 3, 1)
    rest = (thumbnail - F.interpolate(smooth, scale_factor=4, mode="bilinear")).mean(1, keepdim=True)
    texture = F.avg_pool2d(F.avg_pool2d(rest.square(), 4), 3, 1, 1, count_include_pad=False).sqrt()
    return torch.cat([smooth, ((TEXTURED_RMS - texture) / (TEXTURED_RMS - FLAT_RMS)).clamp(0, 1)], 1)
