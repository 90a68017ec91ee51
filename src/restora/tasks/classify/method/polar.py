"""Pictures as rings, and rings as angular harmonics.

Rotating a picture about the rings' centre, or blurring it by a spin, multiplies harmonic m of every ring by the
same factor. Both the classifier and the gallery rely on that.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

LONG_SPIN = math.radians(100)


def ring_grid(radii: Tensor, angles: int) -> Tensor:
    """Return the x and y, (rings, angles, 2), of points on rings about the origin."""
    turn = torch.arange(angles, device=radii.device) * (2 * math.pi / angles)
    return radii[:, None, None] * torch.stack([turn.cos(), turn.sin()], 1)


def harmonics(images: Tensor, points: Tensor, count: int) -> Tensor:
    """Return the first `count` harmonics, (B, C, rings, count), of `images`, (B, C, H, W).

    `points`, (B, rings, angles, 2), are where the rings are sampled, from -1 to 1 across the picture.
    """
    rings = F.grid_sample(images, points, padding_mode="reflection", align_corners=False)
    angles = points.shape[2]
    turn = torch.outer(torch.arange(angles), torch.arange(count)).to(images) * (-2 * math.pi / angles)
    return torch.complex(rings @ turn.cos(), rings @ turn.sin()) / angles


def spin_factors(orders: Tensor, blur: Tensor) -> Tensor:
    """Return the factors by which a centred spin through `blur` radians multiplies the harmonics `orders`."""
    return torch.sinc(orders * blur / (2 * math.pi))


def best_spin(
    observed: Tensor, candidates: Tensor, turns: int, spins: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Try `turns` rotations and all `spins`, (S,) or (N, S), of each candidate's harmonics against the observed ones.

    Both are (N, values, orders). Return, each (N,), the least share of the observed variance that is left unexplained,
    how far ahead of the observed rings the candidate's must be read for that, and the spin.
    """
    orders = torch.arange(observed.shape[2], device=observed.device)
    # Broad shading is much the same in many pictures, so higher harmonics get more weight.
    weights, factors = 1 + orders.clamp(max=6) / 2, spin_factors(orders, spins[..., None])
    cross = (observed * candidates.conj()).sum(1) * weights
    ours, power = ((x.real.square() + x.imag.square()).sum(1) * weights for x in (observed, candidates))
    angles = torch.arange(turns, device=observed.device) * (2 * math.pi / turns)
    phases = torch.outer(orders, angles)
    weighted = torch.cat([cross.real[:, None] * factors, cross.imag[:, None] * factors], 2)
    agreement = weighted @ torch.cat([phases.cos(), phases.sin()])
    norms = (power[:, None] * factors.square()).sum(2) * ours.sum(1, keepdim=True)
    misfits = 1 - agreement.amax(2).clamp(min=0).square() / (norms + 1e-12)
    # A part with even teeth looks much the same under several spins, of which a short one is the likeliest.
    spin = ((misfits + 0.003) * (1 + (spins > LONG_SPIN))).argmin(1)
    each = torch.arange(len(spin), device=spin.device)
    return misfits[each, spin], angles[agreement[each, spin].argmax(1)], spins.expand_as(misfits)[each, spin]
