"""Checking a spin's angle against the photo.

Undoing a wrong angle leaves echoes of every edge all around its ring, so the right one gives the sparsest slopes.
The spectra of patches cannot do this for a machine part, whose even teeth and blades leave gaps like a blur's.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.method.spin.bands import sampled

RINGS, MIN_RADIUS_PX, MIN_BLUR_PX, SAMPLES_PER_BLUR = 40, 24, 6.0, 48
LOG_FACTORS = np.linspace(-0.36, 0.36, 37)  # The corrections that are tried.
GIVEN, NEIGHBOUR = 18, 6  # The index of no correction, and the distance to a clearly wrong one.
# A correction must lower the cost by this, plus its own logarithm. On generated parts with exact angles, a wrong
# one lowered it by about half as much at most.
MIN_IMPROVEMENT = 0.06
MIN_DIP = 0.1
# A spin spreads any step in light over its whole blur. A photo whose steepest slopes along its rings are this many
# times what that allows was not spun so far. Generated spins reached 1.3, and sharp photos at least 1.9.
TOO_STEEP = 1.7


@dataclass(frozen=True)
class AngleFit:
    factor: float = 1.0  # By which the given angle should be corrected.
    confirmed: bool = False  # Whether the given angle is clearly better than those on either side.
    too_sharp: bool = False


@torch.inference_mode()
def fit_angle(image: Tensor, motion: RigidMotion, gamma: float, radius: float) -> AngleFit:
    """Judge `motion` by whole rings of `image`, (3, H, W), within `radius` of the centre."""
    (x, y), (height, width), rotation = motion.center, image.shape[1:], abs(motion.rotation)
    radius = min(radius, x, y, width - 1 - x, height - 1 - y)
    if radius < MIN_RADIUS_PX or rotation * radius < MIN_BLUR_PX:
        return AngleFit()
    radii = torch.linspace(0.3 * radius, radius, RINGS, device=image.device)
    rings = (
        sampled(image, motion.center, radii, SAMPLES_PER_BLUR * 2 * math.pi / rotation)[0].pow(gamma).mean(0)
    )
    spectrum = torch.fft.rfft(rings)
    blur = rings.shape[1] * rotation / (2 * math.pi)  # In samples.
    gap, contrast = max(round(blur / 8), 1), float(image.amax() ** gamma - image.amin() ** gamma)
    steepest = float((rings - rings.roll(gap, 1)).abs().quantile(0.99))
    if steepest > TOO_STEEP * contrast * gap / blur:
        return AngleFit(too_sharp=True)
    cycles = torch.arange(spectrum.shape[1], device=image.device) * (rotation / (2 * math.pi))  # In one blur.

    def cost(factor: float) -> Tensor:
        damping = torch.sinc(factor * cycles)
        wiener = damping / (damping.square() + 0.003 * (0.05 + (cycles / 3).square()))
        slopes = torch.fft.irfft(spectrum * (1j * cycles * wiener), rings.shape[1]).abs() + 1e-5
        return (2 * slopes.mean(1).log() - 0.5 * slopes.square().mean(1).log()).mean()

    costs = np.array(torch.stack([cost(math.exp(x)) for x in LOG_FACTORS]).tolist())
    best = int(costs.argmin())
    if 0 < best < len(costs) - 1 and costs[GIVEN] - costs[best] > MIN_IMPROVEMENT + abs(LOG_FACTORS[best]):
        before, least, after = costs[best - 1 : best + 2]
        between = (before - after) / (2 * (before + after - 2 * least))
        return AngleFit(math.exp(LOG_FACTORS[best] + between * (LOG_FACTORS[1] - LOG_FACTORS[0])))
    return AngleFit(
        confirmed=bool(costs[[GIVEN - NEIGHBOUR, GIVEN + NEIGHBOUR]].mean() > costs[GIVEN] + MIN_DIP)
    )
