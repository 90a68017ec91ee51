"""Deblur a whole photo, tile by tile."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from restora.restore.deblur.data_step import Effort
from restora.restore.deblur.motion import Motion, centroids, grid
from restora.restore.deblur.network import STAGES, STRIDE
from restora.restore.deblur.solver import Observation, solve, streak_channels, streak_length
from restora.restore.deblur.varying import PROBE_STEP, Paths, blur_operator
from restora.restore.tiling import Tile, tiles

EFFORT = Effort(least=2, most=12, tolerance=0.003)
STILL_PX, MOVING_PX = 0.5, 1.2  # Below the first a pixel is left alone; above the second, replaced.
SPARE_PX = 6


@dataclass(frozen=True)
class Deblurred:
    image: Tensor  # (3, H, W) in [0, 1]
    failed_tiles: int  # These kept their input.


@torch.inference_mode()
def deblur(
    network: Any,
    image: Tensor,
    motion: Motion,
    bands: Tensor,
    gamma: float,
    progress: Callable[[float], None] = lambda done: None,
) -> Deblurred:
    """Remove `motion` from `image`, (3, H, W) in [0, 1], whose `noise_bands` are `bands`.

    The image may stay on the host: tiles go to the device that `bands` is on.
    """
    _, height, width = image.shape
    offsets, _ = motion.paths(grid(torch.linspace(0, height - 1, 9), torch.linspace(0, width - 1, 9)))
    extent = float((offsets.amax(1) - offsets.amin(1)).max())
    parts = tiles(height, width, core=round(min(max(8 * extent, 512), 1024)), halo=round(20 + 0.8 * extent))
    result, failed = image.clone(), 0
    for index, tile in enumerate(parts):
        blurred = image[:, tile.rows, tile.columns]
        change = _change(
            network,
            image,
            tile,
            motion,
            bands,
            gamma,
            lambda done, at=index: progress((at + done) / len(parts)),
        )
        if change.isfinite().all():
            result[:, tile.rows, tile.columns] += change.to(blurred.device) * tile.weight.to(blurred.device)
        else:
            failed += 1
    if failed == len(parts):
        raise FloatingPointError("The solver gave no finite result.")
    return Deblurred(result.clamp_(0, 1), failed)


def _change(
    network: Any,
    image: Tensor,
    tile: Tile,
    motion: Motion,
    bands: Tensor,
    gamma: float,
    progress: Callable[[float], None],
) -> Tensor:
    """What deblurring adds to one tile, (3, h, w)."""
    device = bands.device
    blurred = image[:, tile.rows, tile.columns].to(device)
    _, tall, wide = blurred.shape
    probes = (
        torch.linspace(s.start, s.stop - 1, (s.stop - s.start) // PROBE_STEP + 2, device=device)
        for s in (tile.rows, tile.columns)
    )
    offsets, weights = motion.paths(grid(*probes))
    if float(offsets.abs().max()) < STILL_PX / 2:
        return torch.zeros_like(blurred)

    # The network knows centred kernels, so solve for the scene moved by the mean offset. Light
    # comes in from beyond the tile: a margin holds that part of the scene, as unknown.
    moved = centroids(offsets, weights).mean(0).round()
    before = (moved - offsets.amin((0, 1)).clamp(max=0)).ceil().clamp(min=0) + SPARE_PX
    after = (offsets.amax((0, 1)).clamp(min=0) - moved).ceil().clamp(min=0) + SPARE_PX
    (left, top), (right, bottom) = before.long().tolist(), after.long().tolist()
    height, width = (
        STRIDE * next_fast_len(math.ceil(side / STRIDE), True)
        for side in (top + tall + bottom, left + wide + right)
    )
    corner = moved.new_tensor([tile.columns.start - left, tile.rows.start - top])

    def paths(points: Tensor) -> tuple[Tensor, Tensor]:
        # Nothing is measured in the margin, so its paths are those of the nearest pixel.
        nearest = (points + corner).clamp(
            corner + before, corner + before + corner.new_tensor([wide - 1, tall - 1])
        )
        offsets, weights = motion.paths(nearest)
        return offsets - moved, weights

    margins = [left, width - left - wide, top, height - top - tall]
    padded = F.pad(blurred[None], margins, mode="replicate")
    streak, drift = _local_blur(paths, height, width, device)
    lengths = streak_length(streak[0].permute(1, 2, 0))
    seen = Observation(
        image=padded,
        start=_warp(padded, -drift),
        inside=F.pad(torch.ones_like(blurred[None, :1]), margins),
        blur=blur_operator(paths, height, width, device),
        streak=F.avg_pool2d(streak, 2),
        length=lengths.mean()[None],
        bands=bands[None],
        gamma=bands.new_tensor([gamma]),
    )
    estimates = solve(network, seen, EFFORT)
    for stage, estimate in enumerate(estimates, 1):
        progress(stage / STAGES)
    x, y = left - int(moved[0]), top - int(moved[1])
    reach = lengths + (drift[0] + moved[:, None, None]).abs().sum(0)
    share = ((reach[top : top + tall, left : left + wide] - STILL_PX) / (MOVING_PX - STILL_PX)).clamp(0, 1)
    return share * (estimate[0, :, y : y + tall, x : x + wide].clamp(0, 1) - blurred)


def _local_blur(paths: Paths, height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each pixel's `streak_channels`, (1, 3, H, W), and its path's centre, (1, 2, H, W)."""
    ys, xs = (torch.linspace(0, side - 1, side // PROBE_STEP + 2, device=device) for side in (height, width))
    offsets, weights = paths(grid(ys, xs))
    maps = torch.cat([streak_channels(offsets, weights), centroids(offsets, weights)], 1).expand(
        len(ys) * len(xs), -1
    )
    maps = F.interpolate(
        maps.T.reshape(1, 5, len(ys), len(xs)), (height, width), mode="bilinear", align_corners=True
    )
    return maps[:, :3], maps[:, 3:]


def _warp(image: Tensor, offsets: Tensor) -> Tensor:
    if float(offsets.abs().max()) < 0.1:
        return image
    _, _, height, width = image.shape
    points = grid(torch.arange(height, device=image.device), torch.arange(width, device=image.device))
    at = (points.view(1, height, width, 2) + offsets.permute(0, 2, 3, 1) + 0.5) / points.new_tensor(
        [width, height]
    )
    return F.grid_sample(image, 2 * at - 1, padding_mode="border", align_corners=False)
