"""Deblur a whole photo, tile by tile."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
from torch import Tensor

from restora.restore.deblur.data_step import Effort
from restora.restore.deblur.motion import Motion, frame_grid, widest
from restora.restore.deblur.network import STAGES
from restora.restore.deblur.solver import Observation, solve
from restora.restore.deblur.tile import TileProblem
from restora.restore.parallel import side_by_side
from restora.restore.tiling import Tile, tiles

# The most rounds for luma and for chroma in each stage of an easy tile, and in any stage of a hard one.
EASY_ROUNDS, HARD_ROUNDS = ((3, 2), (3, 2), (3, 2), (7, 2)), 8
TOLERANCE = 0.02
# A tile is easy up to this blur and this share of pixels unseen or clipped, and hard from twice either.
EASY_PX, EASY_UNSEEN = 36, 0.12
MIN_CORE, MAX_CORE = 680, 1024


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
    core = round(min(max(12 * extent, MIN_CORE), MAX_CORE))
    parts = tiles(height, width, core, halo=round(12 + 0.6 * extent))
    steps = count(1)

    def change_of(tile: Tile) -> Tensor | None:
        """None if the solver diverged."""
        blurred = image[:, tile.rows, tile.columns].to(bands.device)
        problem = TileProblem(blurred, (tile.columns.start, tile.rows.start), motion)
        if problem.still:
            return image.new_zeros(1)
        seen = problem.observation(network, bands, gamma)
        for estimate in solve(network, seen, _efforts(seen)):
            progress(next(steps) / (STAGES * len(parts)))
            if not estimate.sum().isfinite():
                return None
        return problem.change(estimate).to(image.device).mul_(tile.weight.to(image.device))

    result, failed = image.clone(), 0
    for tile, change in zip(parts, side_by_side(change_of, parts, bands.device.type == "cpu"), strict=True):
        if change is None:
            failed += 1
        else:
            result[:, tile.rows, tile.columns] += change
    if failed == len(parts):
        raise FloatingPointError("The solver gave no finite result.")
    return Deblurred(result.clamp_(0, 1), failed)


def _efforts(seen: Observation) -> list[tuple[Effort, Effort]]:
    """A Wiener filter all but solves a short blur of a scene that was seen whole."""
    unseen = 1 - float((seen.inside * (seen.image < 0.98))[..., ::4, ::4].mean())
    hardness = min(max(float(seen.length) / EASY_PX, unseen / EASY_UNSEEN, 1), 2) - 1

    def effort(easy: int) -> Effort:
        return Effort(2, round(easy + hardness * (HARD_ROUNDS - easy)), TOLERANCE)

    return [(effort(luma), effort(chroma)) for luma, chroma in EASY_ROUNDS]
