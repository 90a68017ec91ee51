"""A last check of a repair that owes nothing to the network: undoing a blur makes edges steeper."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

# The real photos without lamps that we tried gained a factor of 1.7 or more, and two sharp ones that the
# network took for blurred lost.
MIN_ENERGY_RATIO = 1.0
# Hair, wood grain and shadows can pass for long streaks in a sharp photo. The worst false repairs that we saw
# gained less than this factor, and 96 of 102 repairs of generated moving subjects passed the check.
MIN_DOUBTED_RATIO = 1.3
# Grain has energy too, which a repair rightly removes. It adds little to the steepest edges, and no false repair
# of a long streak that we saw raised their energy by this factor.
SURE_STEEPEST_RATIO = 1.8
LAMP_SKEW = 1.0  # Their detail had a skew of up to 0.7, and that of photos of mostly lamps 2.7 or more.


def lost_edges(photo: Tensor, result: Tensor, weight: Tensor, doubted: bool = False) -> bool:
    """Whether `result` is softer than `photo`, both (3, H, W), where `weight`, (1, H, W), is high.

    If the blur is `doubted`, the result must be clearly sharper.
    A lamp's streak has steep edges of its own, which rightly go with it. So a photo whose detail is mostly
    bright on dark is not judged.
    """
    before, after = (_mean(image.mean(0, keepdim=True), 3) for image in (photo, result))
    detail = before - _mean(before, 9)
    energies = [_gradient_energy(before), _gradient_energy(after)]
    moments = [*energies, *(energy.square() for energy in energies), detail.square(), detail**3]
    old, new, old_square, new_square, variance, third = torch.stack(
        [(x * weight).sum() / weight.sum() for x in moments]
    ).tolist()
    sharper = new >= (MIN_DOUBTED_RATIO if doubted else MIN_ENERGY_RATIO) * old
    steeper = new_square >= SURE_STEEPEST_RATIO**2 * old_square
    return not (math.isfinite(new) and (sharper or steeper or third >= LAMP_SKEW * variance**1.5))


def _gradient_energy(grey: Tensor) -> Tensor:
    down, across = (grey.diff(dim=axis, append=grey.narrow(axis, -1, 1)) for axis in (1, 2))
    return down.square() + across.square()


def _mean(grey: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(F.pad(grey, [side // 2] * 4, mode="replicate"), side, 1)
