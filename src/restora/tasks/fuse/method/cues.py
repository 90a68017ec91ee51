"""Focus measures of one frame, and the network's features, which compare them with those of the whole stack."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.tasks.fuse.method.pyramid import LEVELS, reduced

FLOOR = 1e-7  # A little under the energy of 8-bit rounding.
# The first level is the largest, so it has two energies and grey, where the others have four and colour.
FIRST_FEATURES, FEATURES = 10, 22


class Cues(NamedTuple):
    """A frame at one level of its pyramid. Each is (..., channels, h, w)."""

    # The logarithms of the local energy in the two finest bands, in this level's, and in the finest colour.
    energies: Tensor
    colours: Tensor
    band: Tensor


class Summary(NamedTuple):
    """The `Cues` of a whole stack at one level."""

    highest: Tensor  # Of the energies.
    energies: Tensor  # Their mean.
    colours: Tensor  # Their mean.
    # The mean of the colours weighted by sharpness, and then the mean of those weights. Their ratio shows
    # the scene without the blur that a near object spills in other frames.
    weighted: Tensor
    weights: Tensor


def cues_of(levels: list[Tensor], bands: list[Tensor], gain: float = 1) -> list[Cues]:
    """The cues at levels 1 to `LEVELS` of a frame's Gaussian and Laplacian pyramids, which are grey or RGB.

    The frame is judged as if it were `gain` times as bright.
    """
    fine = torch.cat([reduced(grey_of(bands[0]).square_()), second_energy(levels[1], bands[1])], 1)
    cues = [Cues(_log(fine, gain), grey_of(levels[1], gain), grey_of(bands[1], gain))]
    finest = bands[0][..., ::2, ::2].expand(-1, 3, -1, -1)
    fine = torch.cat([fine, chroma_of(finest).square_().sum(1, keepdim=True)], 1)
    for level in range(2, LEVELS + 1):
        fine, colours = reduced(fine), levels[level]
        band = bands[level] if level < LEVELS else colours - smoothed(colours)
        energies = torch.cat([fine[:, :2], _energy(band), fine[:, 2:]], 1)
        cues.append(Cues(_log(energies, gain), *((x * gain).expand(-1, 3, -1, -1) for x in (colours, band))))
    return cues


def second_energy(level: Tensor, band: Tensor) -> Tensor:
    """The focus measure at level 1. The ablation puts RPCA's sparse part of `level` in its place."""
    return _energy(band)


def summary_of(cues: Cues) -> Summary:
    """The summary of a stack of one frame. Of several, `highest` is the maximum and the rest are means."""
    weights = (cues.energies[..., :1, :, :] + cues.energies[..., 1:2, :, :]).exp_()
    return Summary(cues.energies, cues.energies, cues.colours, cues.colours * weights, weights)


def features_of(cues: Cues, stack: Summary) -> Tensor:
    """The network's input at one level: a frame's cues, alone and against the stack's."""
    energies, colours, band = cues
    sizes = [energies.shape[-3]] * 3 + [colours.shape[-3]] * 3 + [1]
    features = energies.new_empty((*energies.shape[:-3], sum(sizes), *energies.shape[-2:]))
    alone, share, lead, from_sharpest, from_mean, detail, level = features.split(sizes, -3)
    torch.mul(energies, 0.3, out=alone).add_(3.3)
    torch.sub(energies, stack.highest, out=share).exp_().mul_(3).sub_(1.5)
    torch.sub(energies, stack.energies, out=lead)
    _compress(torch.addcdiv(colours, stack.weighted, stack.weights, value=-1, out=from_sharpest))
    _compress(torch.sub(colours, stack.colours, out=from_mean))
    _compress(detail.copy_(band))
    torch.mean(colours, -3, keepdim=True, out=level).mul_(4).sub_(2)
    return features


def grey_of(x: Tensor, gain: float = 1) -> Tensor:
    """The channels count alike: a blue stain is as much a subject as a green one."""
    return x * gain if x.shape[1] == 1 else (x[:, :1] + x[:, 1:2]).add_(x[:, 2:]).mul_(gain / 3)


def chroma_of(x: Tensor) -> Tensor:
    """Red and blue less green, (..., 2, h, w)."""
    return x[..., ::2, :, :] - x[..., 1:2, :, :]


def _energy(band: Tensor) -> Tensor:
    return smoothed(grey_of(band.square()))


def _log(energies: Tensor, gain: float) -> Tensor:
    return energies.mul(gain**2).add_(FLOOR).log_()


def smoothed(x: Tensor) -> Tensor:
    """`x` through the filter [1, 2, 1] / 4."""
    x = F.pad(x, [1] * 4, mode="replicate")
    x = (x[..., 2:, :] + x[..., :-2, :]).add_(x[..., 1:-1, :], alpha=2)
    return (x[..., 2:] + x[..., :-2]).add_(x[..., 1:-1], alpha=2).div_(16)


def _compress(x: Tensor) -> None:
    """Apply a signed square root in place, so that both faint and strong differences register."""
    x.mul_(x.abs().add_(0.01).rsqrt_()).mul_(8)
