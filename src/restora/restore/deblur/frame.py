"""Deblur a whole photo, tile by tile."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from restora.restore.deblur.data_step import Effort
from restora.restore.deblur.motion import Motion, frame_grid, widest
from restora.restore.deblur.network import STAGES
from restora.restore.deblur.solver import solve
from restora.restore.deblur.tile import TileProblem
from restora.restore.tiling import tiles

EFFORT = Effort(least=2, most=8, tolerance=0.02)
MIN_CORE, MAX_CORE = 640, 1024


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
    offsets, _ = motion.paths(frame_grid(height, width, 33))
    extent = widest(offsets)
    parts = tiles(
        height, width, core=round(min(max(12 * extent, MIN_CORE), MAX_CORE)), halo=round(20 + 0.8 * extent)
    )
    result, failed = image.clone(), 0
    for index, tile in enumerate(parts):
        blurred = image[:, tile.rows, tile.columns].to(bands.device)
        problem = TileProblem(blurred, (tile.columns.start, tile.rows.start), motion)
        if problem.still:
            continue
        for stage, estimate in enumerate(
            solve(network, problem.observation(network, bands, gamma), EFFORT), 1
        ):
            progress((index + stage / STAGES) / len(parts))
            if not estimate.isfinite().all():
                failed += 1
                break
        else:
            result[:, tile.rows, tile.columns] += problem.change(estimate).to(image.device) * tile.weight.to(
                image.device
            )
    if failed == len(parts):
        raise FloatingPointError("The solver gave no finite result.")
    return Deblurred(result.clamp_(0, 1), failed)
