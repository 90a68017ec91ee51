"""Registration: the scale, rotation and shift between pictures that differ in focus, for a batch of pairs.

A robust fit to the shifts of blocks gives the motion, so that neither defocus nor a few wrong blocks can steer it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.pixels import download, upload, upload_all
from restora.heartbeat import heartbeat
from restora.tasks.fuse.method.affine import max_displacement, rescaled, sampling_grid
from restora.tasks.fuse.method.blocks import BlockShifts, block_shifts
from restora.tasks.fuse.method.median import weighted_median
from restora.tasks.fuse.method.pair import Pair

# A motion that is smaller than this, relative to the blocks' residuals, is taken to be zero. The value was set
# by hand and not calibrated on held-out data.
MIN_SIGNIFICANCE = 0.6
# Between very blurred pictures, a change of blur looks like a motion of up to a quarter of their `width_px`.
# So slight a motion must be more significant, in proportion to the width.
SLIGHT_MOTION, USUAL_WIDTH_PX, MAX_STRICTNESS = 1 / 3, 7.0, 5.0
CONVERGED_PX = 0.1  # A pair has converged on a level once its step is shorter than this.


def register(pairs: Sequence[Pair | None], device: torch.device) -> tuple[np.ndarray, np.ndarray]:
    """Return the maps from each fixed picture's pixels to the moving one's, (B, 3, 3), and their scores, (B,).

    A score is a correlation: up to 1, and near 0 for different scenes. A pair that is None gets the identity.
    """
    matrices, match_score = np.tile(np.eye(3), (len(pairs), 1, 1)), np.ones(len(pairs))
    if measurable := {index: pair for index, pair in enumerate(pairs) if pair}:
        found = _register(list(measurable.values()), device)
        matrices[list(measurable)], match_score[list(measurable)] = map(download, found)
    return matrices, match_score


def _register(pairs: list[Pair], device: torch.device) -> tuple[Tensor, Tensor]:
    pyramid = [upload_all(level, device) for level in zip(*(pair.levels for pair in pairs), strict=True)]
    bands = [upload_all(level, device) for level in zip(*(pair.bands for pair in pairs), strict=True)]
    rough = len(pyramid) - len(bands)
    rough_levels = range(len(pyramid) - 1, rough - 1, -1)

    # The search starts from the identity, for small motion, and from the peak of the phase correlation.
    still = torch.eye(3, dtype=torch.float64, device=device).expand(len(pairs), 3, 3)
    matrices, _ = _coarse_to_fine(pyramid, rough_levels, still, 6)
    if (shifts := np.array([pair.shift for pair in pairs])).any():
        shifted = still.clone()
        shifted[:, :2, 2] = upload(shifts, device)
        shifted, _ = _coarse_to_fine(pyramid, rough_levels, shifted, 6)
        better = _match_score(bands[0], rough, shifted) > _match_score(bands[0], rough, matrices)
        matrices = shifted.where(better[:, None, None], matrices)

    matrices, significance = _coarse_to_fine(pyramid, range(max(rough - 1, 0), -1, -1), matrices, 3)
    match_score = torch.stack(
        [_match_score(band, level, matrices) for level, band in enumerate(bands, rough)]
    )
    widths = upload(np.array([pair.width_px for pair in pairs]), device)
    slight = max_displacement(matrices, pyramid[0].shape[2:]) < SLIGHT_MOTION * widths
    needed = MIN_SIGNIFICANCE * (widths / USUAL_WIDTH_PX).clamp(1, MAX_STRICTNESS).where(slight, 1)
    return matrices.where((significance > needed)[:, None, None], still), match_score.amax(0)


def _coarse_to_fine(
    pyramid: list[Tensor], levels: range, matrices: Tensor, rounds: int
) -> tuple[Tensor, Tensor]:
    """Refine `matrices` on each of `levels`. A converged pair is frozen, so it does not depend on its batch."""
    significance = matrices.new_zeros(len(matrices))
    for level in levels:
        moving, shape = torch.ones_like(significance, dtype=torch.bool), pyramid[level].shape[2:]
        for _ in range(rounds):
            heartbeat()
            scaled = rescaled(matrices, 2**-level)
            change, found = _step(block_shifts(*_overlay(pyramid[level], scaled)), scaled, shape)
            matrices = (matrices @ rescaled(change, 2**level)).where(moving[:, None, None], matrices)
            significance = found.where(moving, significance)
            moving &= max_displacement(change, shape) >= CONVERGED_PX
            if not moving.any():  # Waiting for this answer costs less than a further step would.
                break
    return matrices, significance


def _step(blocks: BlockShifts, matrices: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Return a Gauss-Newton correction to `matrices`, and the ratio of the whole motion to the blocks' residuals."""
    x, y = blocks.centres
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    jacobian = torch.stack([x, -y, one, zero, y, x, zero, one]).unflatten(0, (2, 4))
    projected = (blocks.information[:, :, :, None] * jacobian).sum(2)
    # Each block's normal equations, (B, 4, 5, N), with the right-hand side as the last column.
    columns = torch.cat([jacobian.expand_as(projected), blocks.shifts[:, :, None]], 2)
    equations = (projected[:, :, :, None] * columns[:, :, None]).sum(1).flatten(1, 2)

    # Blocks with weak gradients get little weight, since noise would bias the fit towards zero. The weight of
    # strong blocks is capped, so that none dominates.
    strength = blocks.information[:, 0, 0] + blocks.information[:, 1, 1]
    cap = 1 + strength / 4000
    prior = strength**2 / (strength**2 + 150**2) / cap + 1e-12
    weights, votes = prior, prior * strength + 1e-12
    for _ in range(6):
        answer = _least_squares((equations @ weights[..., None]).view(-1, 4, 5))
        errors = blocks.size(blocks.shifts - (answer @ jacobian).transpose(0, 1))
        misfit = errors / cap
        weights = prior / (1 + misfit / (2 * weighted_median(misfit, votes) + 2e-6))

    eye = torch.eye(3, dtype=answer.dtype, device=answer.device)
    a, b, dx, dy = answer.unbind(1)
    moves = F.pad(torch.stack([a, -b, dx, b, a, dy], 1), [0, 3]).view(-1, 3, 3)
    change = eye + moves / (max_displacement(eye + moves, shape) / 3).clamp(min=1)[:, None, None]
    whole = blocks.size((matrices @ change - eye)[:, :2] @ torch.stack([x, y, one]))
    return change, ((weights * whole).sum(1).clamp(min=0) / ((weights * errors).sum(1) + 1e-9)).sqrt()


def _least_squares(equations: Tensor) -> Tensor:
    """Solve normal equations, (B, 4, 5). A slight ridge keeps at 0 any parameter that the picture leaves open."""
    diagonal = equations.diagonal(0, 1, 2)
    diagonal.add_(diagonal.abs().amax(1, keepdim=True).add_(1e-20), alpha=1e-11)
    return torch.linalg.solve_ex(equations[..., :4], equations[..., 4:]).result[..., 0]


def _overlay(level: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The fixed pictures, the moving ones laid on them, and 1 where both are there and clean."""
    grid = sampling_grid(matrices, level.shape[2:], level.shape[2:])
    moved, clean = F.grid_sample(level[:, 1:], grid, "bilinear", "border", False).unbind(1)
    return level[:, 0], moved, clean.clamp_(max=level[:, 2]).round_()


def _match_score(band: Tensor, level: int, matrices: Tensor) -> Tensor:
    fixed, moved, usable = _overlay(band, rescaled(matrices, 2**-level))
    first, second = ((x * usable).flatten(1) for x in (fixed, moved))
    correlation = (first * second).sum(1) / (first.norm(dim=1) * second.norm(dim=1) + 1e-12)
    area = matrices[:, 0, :2].square().sum(1)  # The determinant of a similarity.
    return correlation.where((usable.mean((1, 2)) >= 0.2) & (area > 0.5) & (area < 2), 0)
