"""The centre of a spin, from the blurred frame alone."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant

MAX_OFFSET = 0.19  # How far from the middle the centre is searched for, as a share of the side.
BLOCK, BLOCK_STEP = 4, 3  # The gradients' directions are averaged over blocks of pixels.
COARSE_COUNT, FINE_COUNT = 15, 7  # The candidates on each side of the two grids that are searched.


def find_centre(image: Tensor) -> Tensor:
    """Estimate the spin's centre in `image`, (side, side), as x + iy in shares of the side from its middle.

    A spin erases detail along circles, so the gradients that remain point towards the centre or away from it.
    """
    wide, smooth, differentiate, pool = _filters(len(image), image.device)
    fine = smooth @ image @ smooth.T - wide @ image @ wide.T
    dx, dy = differentiate[0] @ fine @ differentiate[1].T, differentiate[1] @ fine @ differentiate[0].T
    tensor = (pool @ torch.stack([dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy]) @ pool.T).flatten(1)
    directions = tensor[:2] / (tensor[2] + (0.2 * tensor[2].median() + 1e-6))

    points, coarse, bearings, near = _candidates(len(image), len(pool), image.device)
    best = coarse[_cost(bearings, directions).argmin()]
    fine = best + near
    return torch.view_as_complex(fine[_cost(_bearings(points, fine), directions).argmin()] / len(image))


def _cost(bearings: Tensor, directions: Tensor) -> Tensor:
    """The logarithm rewards gradients that point exactly at a candidate, as straight edges do only by chance."""
    return (
        (bearings[0] * -directions[0]).addcmul_(bearings[1], directions[1], value=-1).add_(1.02).log_().sum(1)
    )


def _bearings(points: Tensor, candidates: Tensor) -> Tensor:
    """The cosine and sine, (2, candidates, points), of twice the angle from each candidate to each point."""
    x, y = points[:, None] - candidates.T[..., None]
    xx, yy = x * x, y * y
    # Pixels close to the centre are hardly blurred, so they count less.
    return torch.stack([xx - yy, 2 * x * y]).div_(xx + yy + 16)


@cache
def _filters(side: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As matrices, which are quicker than pooling on so small a picture: two means, the gradient, and the blocks."""
    pairs = F.avg_pool1d(torch.eye(side), 2, 1)
    wide = F.avg_pool1d(F.pad(pairs, [2, 2], mode="replicate"), 5, 1)
    one = torch.eye(side - 1)
    gradient = torch.stack([one[1:] + one[:-1], one[1:] - one[:-1]])
    pool = F.avg_pool1d(torch.eye(side - 2), BLOCK, BLOCK_STEP)
    return (
        constant(wide.T, device),
        constant(pairs.T, device),
        constant(gradient, device),
        constant(pool.T, device),
    )


@cache
def _candidates(side: int, blocks: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The blocks' middles, the coarse grid and its bearings, and the fine grid's offsets, all in pixels."""

    def grid(steps: np.ndarray) -> Tensor:
        return constant(np.stack(np.meshgrid(steps, steps), 2).reshape(-1, 2), device)

    points = grid(np.arange(blocks) * BLOCK_STEP + (BLOCK + 2 - side) / 2).T.contiguous()
    steps = np.linspace(-MAX_OFFSET * side, MAX_OFFSET * side, COARSE_COUNT)
    near = grid(np.linspace(-0.7, 0.7, FINE_COUNT) * (steps[1] - steps[0]))
    return points, grid(steps), _bearings(points, grid(steps)), near
