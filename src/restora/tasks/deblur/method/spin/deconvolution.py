"""Deconvolving a band of rings under a total-variation prior, by the alternating direction method of multipliers.

On rings a spin is a circular convolution, so an FFT along them and a DCT across them solve each round exactly.
The parts of rings that lie outside the photo are unknowns.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.heartbeat import heartbeat

# These weights gave the best PSNR on generated spins of training photos and of machine parts.
NOISE_FLOOR = 0.003
SMOOTHNESS, SMOOTHNESS_RANGE, COLOUR_SMOOTHNESS = 0.06, (2.0, 24.0), 3.0
FLAT, TOE = 0.002, 0.01  # The slope, and the light, below which the prior stops growing.
# How tightly each round is held to the data, to the slopes that the prior leaves, and to the range of light.
DATA_COUPLING, SLOPE_COUPLING, RANGE_COUPLING = 0.15, 0.05, 0.0015
RELAXATION = 1.7
ERASED = 0.04  # A frequency that the blur has reduced below this is taken to hold only noise.


def deconvolved(
    rings: Tensor, seen: Tensor, radii: Tensor, rotation: float, start: float, gamma: float, rounds: int
) -> tuple[Tensor, Tensor]:
    """What undoing a rotation adds to `rings`, (3, R, A) in [0, 1], whose `radii`, (R,), are a pixel apart.

    `seen`, (R, A), is where the photo has them. `start` is as in `RigidMotion`. Also return two sums of squares: of
    what the spin does not explain, and of what it had erased.
    """
    device, angles = rings.device, rings.shape[2]
    orders = torch.arange(angles // 2 + 1, device=device)
    damping = torch.sinc(orders * (rotation / (2 * math.pi)))
    spacing = (radii[:, None] + 1) * (2 * math.pi / angles)  # Between the samples of each ring, in pixels.

    def irfft(spectrum: Tensor) -> Tensor:
        return torch.fft.irfft(spectrum, angles)

    variance = _noise_variance(rings, radii, damping) + NOISE_FLOOR**2 / spacing
    typical = variance.masked_fill(seen.any() & ~seen, torch.nan).nanmedian()
    # A clipped sample says little about the light.
    weight = seen * (typical / variance).clamp(max=2) * (1 - 0.9 * (rings.amax(0) > 0.98))
    light = rings**gamma
    slopes = kept = _slopes(light)
    precision = weight * _stored_per_light(light, gamma)
    trust = precision / (precision + DATA_COUPLING)
    per_pixel = torch.stack([spacing**-2, torch.ones_like(spacing)]).clamp(max=16)
    area = seen * spacing + 1e-9

    basis, roughness = _across(len(radii), device)
    roughness = roughness[:, None] + 2 - 2 * torch.cos(orders * (2 * math.pi / angles))
    inverse = 1 / (DATA_COUPLING * damping.square() + SLOPE_COUPLING * roughness + RANGE_COUPLING)
    inverse = inverse.repeat_interleave(2, 1)
    blur = damping.to(torch.cfloat)

    estimate = blurred = fitted = bounded = light
    # Each constraint has a running sum, whose projection is its auxiliary variable (the Douglas-Rachford form).
    data_sum, slope_sum, range_sum = light.clone(), slopes.clone(), light.clone()
    for done in range(rounds):
        heartbeat()
        if done % 2 == 0:
            scale = _stored_per_light(estimate, gamma)
            steepness = (slopes.square().mean(1) * per_pixel).sum(0).mul_(scale).add_(FLAT**2).sqrt_()
            # A machine part is mostly flat, and takes a stronger prior than a photo does.
            usual = ((steepness.log() * area).sum() / area.sum()).exp()
            penalty = per_pixel * (typical * (SMOOTHNESS / usual).clamp(*SMOOTHNESS_RANGE) / SLOPE_COUPLING)
            steepness /= scale
            grey_share, colour_share = (
                steepness / steepness.add(penalty, alpha=x) for x in (1, COLOUR_SMOOTHNESS)
            )
        data_sum.add_(blurred - fitted, alpha=RELAXATION)
        slope_sum.add_(slopes - kept, alpha=RELAXATION)
        range_sum.add_(estimate - bounded, alpha=RELAXATION)
        fitted, bounded = data_sum.lerp(light, trust), range_sum.clamp(0, 1)
        kept = (slope_sum * colour_share[:, None]).add_(
            (slope_sum.mean(1) * (grey_share - colour_share))[:, None]
        )
        priors = _gathered(slope_sum.lerp(kept, 2))
        priors.add_(range_sum.lerp(bounded, 2), alpha=RANGE_COUPLING / SLOPE_COUPLING)
        spectrum = torch.fft.rfft(priors.mul_(SLOPE_COUPLING)).addcmul_(
            torch.fft.rfft(data_sum.lerp(fitted, 2)), blur, value=DATA_COUPLING
        )
        solved = basis.T @ (basis @ torch.view_as_real(spectrum).flatten(2)).mul_(inverse)
        spectrum = torch.view_as_complex(solved.unflatten(2, (-1, 2)))
        estimate, blurred = irfft(spectrum), irfft(spectrum * blur)
        slopes = _slopes(estimate)
    sharp, explained = (x.clamp(1e-6, 1).pow_(1 / gamma) for x in (estimate, blurred))
    squares = torch.stack(
        [((x - explained).square().mean(0) * (area * weight)).sum() for x in (rings, sharp)]
    )
    if start != -0.5:  # The solution shows the middle of the exposure.
        turned = torch.fft.rfft(estimate) * torch.exp(orders * (-1j * rotation * (start + 0.5)))
        sharp = irfft(turned).clamp(1e-6, 1).pow_(1 / gamma)
    return sharp - explained, squares


def _stored_per_light(light: Tensor, gamma: float) -> Tensor:
    """The squared slope of the gamma curve, (R, A). Noise and the prior are even in stored values."""
    return light.mean(0).clamp_(min=0).add_(TOE).log_().mul_(2 / gamma - 2).exp_().div_(gamma**2)


def _noise_variance(rings: Tensor, radii: Tensor, damping: Tensor) -> Tensor:
    """(R, A), from the frequencies that the spin has erased. They hold noise, and whatever stood still."""
    erased = ERASED**2 / (damping.square() + ERASED**2)
    left = torch.fft.irfft(torch.fft.rfft(rings) * erased, rings.shape[2])
    # A short ring holds only low frequencies, of which few are erased.
    held = (2 * radii).long().clamp(1, len(erased))
    shares = (erased.square().cumsum(0)[held - 1] / held).clamp(min=0.05)
    power = F.pad(left.square().mean(0, keepdim=True) / shares[:, None], [6, 6], mode="circular")
    return F.avg_pool2d(F.avg_pool2d(power, (1, 13), 1), (3, 1), 1, (1, 0), count_include_pad=False)[0]


def _slopes(values: Tensor) -> Tensor:
    """The differences, (2, C, R, A), along the rings and across them. The last ring has none across."""
    slopes = values.new_empty(2, *values.shape)
    torch.sub(values.roll(-1, 2), values, out=slopes[0])
    torch.sub(values[:, 1:], values[:, :-1], out=slopes[1, :, :-1])
    slopes[1, :, -1] = 0
    return slopes


def _gathered(slopes: Tensor) -> Tensor:
    """The adjoint of `_slopes`."""
    total = slopes[0].roll(1, 2).sub_(slopes[0]).sub_(slopes[1])
    total[:, 1:] += slopes[1, :, :-1]
    return total


@lru_cache(16)
def _across(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The DCT, (R, R), and the power, (R,), with which a difference across the rings passes each of its rows."""
    waves = np.arange(count) * math.pi / count
    basis = np.cos(np.outer(waves, np.arange(count) + 0.5))
    basis /= np.linalg.norm(basis, axis=1)[:, None]
    return constant(basis, device), constant(2 - 2 * np.cos(waves), device)
