"""The kernels, nowhere negative, that best turn sharp gradients into blurred ones, from their correlations."""

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from restora.compute.graphs import replayed

ROUNDS = 50  # Enough to start from nothing.
RIDGE = 0.03


def best_kernels(cross: Tensor, auto: Tensor, start: Tensor, rounds: int = ROUNDS) -> Tensor:
    """Improve the kernels `start`, (B, side, side), by least squares. Their origin is in the middle.

    Args:
        cross: (B, H, W), the correlation of the blurred gradients with the sharp ones. It wraps round.
        auto: The same of the sharp gradients with themselves.
    """
    reach, size = start.shape[1] // 2, next_fast_len(2 * start.shape[1], True)
    auto = about_origin(auto, 2 * reach)
    power = transfer(auto, size, size)[:, 0].real.clamp(min=0) + (RIDGE * auto.amax((1, 2), True) + 1e-9)
    rate = 1 / power.amax((1, 2), True)
    return replayed(_descended, start, 1 - rate * power, rate * about_origin(cross, reach), rounds)[0]


def _descended(start: Tensor, keep: Tensor, pull: Tensor, rounds: int) -> list[Tensor]:
    """Projected gradients with momentum. Each step filters the kernels by the spectra `keep`, and adds `pull`.

    The transforms are products with a matrix of cosines and sines, which are fast at this size and which a CUDA
    graph can record.
    """
    size, count = keep.shape[1:]
    frequencies, places = (torch.arange(n, device=start.device) for n in (count, start.shape[1]))
    angles = frequencies[:, None] * places % size * (2 * torch.pi / size)
    copies = 1 + (2 * frequencies % size != 0)  # A frequency stands for its negative too.
    waves = (torch.stack([angles.cos(), angles.sin()]) * (copies[:, None] / size).sqrt()).flatten(0, 1)
    # Where a filter tells the two diagonals apart, it turns cosines into sines on both axes.
    falling, rising = keep[:, :count], keep[:, -frequencies]
    same, swapped = (falling + rising).repeat(1, 2, 2) / 2, (falling - rising).repeat(1, 2, 2) / 2
    swapped[:, :count, :count].neg_()
    swapped[:, count:, count:].neg_()
    forth, back = (x.expand(len(start), -1, -1) for x in (waves, waves.T.contiguous()))
    kernels = ahead = start
    for done in range(rounds):
        spectra = forth.bmm(ahead.bmm(back))
        partners = spectra.view(-1, 2, count, 2, count).flip(1, 3).view(spectra.shape)
        spectra.mul_(same).addcmul_(partners, swapped)
        kernels, before = pull.baddbmm(back.bmm(spectra), forth).clamp_(min=0), kernels
        ahead = kernels.lerp(before, -done / (done + 3))
    return [kernels]


def transfer(kernels: Tensor, height: int, width: int) -> Tensor:
    """The spectra, (B, 1, height, width // 2 + 1), of odd square kernels with their origin in the middle."""
    side = kernels.shape[1]
    placed = F.pad(kernels, [0, width - side, 0, height - side])
    return torch.fft.rfft2(placed.roll((-(side // 2), -(side // 2)), (1, 2)))[:, None]


def about_origin(wrapped: Tensor, reach: int) -> Tensor:
    """The values within `reach` of the origin of planes that wrap round, with the origin in the middle."""
    return wrapped.roll((reach, reach), (-2, -1))[..., : 2 * reach + 1, : 2 * reach + 1]
