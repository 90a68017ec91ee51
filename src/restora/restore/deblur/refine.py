"""Correct the given motion against the photo.

A blur multiplies the scene's spectrum by its own, whose dark bands show its length and direction.
We take the motion under which the spectra of the photo's patches are most likely (Whittle's
likelihood), with each patch's contrast in each direction left free.
"""

import cmath
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import TypeVar

import numpy as np
import torch
from scipy.fft import next_fast_len
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional as F

from restora.restore.deblur.kernels import rasterise
from restora.restore.deblur.motion import (
    SCALE_ERROR,
    SHIFT_ERROR,
    Correctable,
    KernelMotion,
    Motion,
    centroids,
    frame_grid,
    grid,
)
from restora.restore.deblur.solver import streak_channels, streak_length

M = TypeVar("M", bound=Correctable)

MIN_LENGTH_PX = 3.0  # A shorter blur cannot be told from the lens's own softness.
WORKING_LENGTH_PX = 30  # Longer blurs are measured on a reduced photo.
MAX_PATCHES = 40
MIN_PATCHES = 4
TOP_FREQUENCY = 0.36  # Cycles a pixel; JPEG removes much of what lies above.
SECTORS = 12
EVIDENCE = 0.25  # Neighbouring frequencies and patches are not independent.
MIN_GAIN = 25.0  # In log likelihood.
MIN_AGREEMENT = 3.0  # In standard errors, across patches.
REACH = 2.8  # In typical errors.
MIN_CHANGE, MIN_CHANGE_PX = 0.03, 0.45  # The estimate itself errs by up to this share, or these pixels.
MIN_KERNEL_CHANGE = 0.08  # Scaling or turning a measured kernel softens it, so it must be worth more.


def typical_streak(motion: Motion, height: int, width: int) -> complex:
    """The blur's mean length and direction across the frame, as x + iy."""
    offsets, weights = motion.paths(frame_grid(height, width, 9))
    channels = streak_channels(offsets, weights)
    _, cosine, sine = channels.mean(0).tolist()
    return cmath.rect(float(streak_length(channels).mean()), math.atan2(sine, cosine) / 2)


@torch.inference_mode()
def refine(image: Tensor, motion: M, gamma: float, noise: float) -> M:
    """A motion that explains `image`, (3, H, W), clearly better than `motion`; else `motion` itself."""
    streak = typical_streak(motion, *image.shape[1:])
    if abs(streak) < MIN_LENGTH_PX:
        return motion
    spectra = PatchSpectra(image, abs(streak), gamma, noise)
    if len(spectra.centres) < MIN_PATCHES:
        return motion

    starts = product(np.linspace(-2, 2, 11), np.linspace(-2, 2, 5), [0.0])
    best = spectra.likeliest(lambda errors: motion.nudged(errors, streak), starts, REACH)

    change = math.hypot(SCALE_ERROR * best[0] + SHIFT_ERROR * best[2], SHIFT_ERROR * best[1])
    least = (
        MIN_KERNEL_CHANGE
        if isinstance(motion, KernelMotion)
        else max(MIN_CHANGE, MIN_CHANGE_PX / abs(streak))
    )
    clear = change > least and is_clear(spectra.costs(motion) - spectra.costs(motion.nudged(best, streak)))
    ran_away = max(map(abs, best)) > 0.98 * REACH
    return motion.nudged(best, streak) if clear and not ran_away else motion


def is_clear(gains: Tensor) -> bool:
    """Whether these gains in log likelihood, one a patch, are large and agree."""
    return bool(
        EVIDENCE * gains.sum() > MIN_GAIN and gains.mean() * len(gains) ** 0.5 > MIN_AGREEMENT * gains.std()
    )


class PatchSpectra:
    """Power spectra of the gradients of a photo's most detailed patches, in linear light."""

    def __init__(
        self, image: Tensor, length: float, gamma: float, noise: float, most: int = MAX_PATCHES
    ) -> None:
        self.reduction = math.ceil(length / WORKING_LENGTH_PX)
        self.side = side = 2 * next_fast_len(round(max(32, 1.7 * length / self.reduction)), True)
        patches, self.centres = _detailed_patches(image, (side + 1) * self.reduction, most)
        if len(patches) < MIN_PATCHES:
            return
        light = F.avg_pool2d((patches**gamma).mean(1), self.reduction)
        taper = torch.sin(torch.pi * (torch.arange(side) + 0.5) / side)
        window = taper[:, None] * taper / (side / 2)
        gradients = torch.stack([light.diff(dim=1)[:, :, :-1], light.diff(dim=2)[:, :-1]])
        power = torch.fft.rfft2(gradients * window).abs().square().sum(0)
        # A window smears the spectrum: the kernel's autocorrelation is faded by the window's own.
        self.fade = torch.fft.irfft2(torch.fft.rfft2(window).abs().square())

        fy, fx = torch.fft.fftfreq(side)[:, None], torch.fft.rfftfreq(side)
        radius = torch.hypot(fy, fx)
        self.used = ((radius > 1.5 / side) & (radius < TOP_FREQUENCY)).flatten().nonzero()[:, 0]
        self.power = self._pick(power) + 1e-14
        roughness = 4 * (torch.sin(torch.pi * fy).square() + torch.sin(torch.pi * fx).square())
        self.scene = roughness / (radius + 0.5 / side) ** 2.4
        angle = self._pick(torch.atan2(fy, fx)[None])[0] / torch.pi * SECTORS
        apart = (angle[:, None] - torch.arange(SECTORS) + SECTORS / 2) % SECTORS - SECTORS / 2
        self.sectors = (1 - apart.abs()).clamp(min=0)
        slope = (gamma * (patches + 0.02) ** (gamma - 1)).square().mean((1, 2, 3))
        self.grain = self._pick(roughness[None]) * slope[:, None] * (0.6 * noise / self.reduction) ** 2

    def costs(self, motion: Motion) -> Tensor:
        """Each patch's negative log likelihood under `motion`."""
        offsets, weights = motion.paths(self.centres)
        centred = (offsets - centroids(offsets, weights)[:, None]) / self.reduction
        passed = (
            torch.fft.rfft2(rasterise(centred, weights, self.side, self.side)).abs().square() * self.scene
        )
        signal = self._pick(torch.fft.rfft2(torch.fft.irfft2(passed) * self.fade).real).clamp(min=1e-9)
        contrast = (self.power @ self.sectors) / (signal @ self.sectors)
        grain = self.grain
        for _ in range(4):  # Multiplicative updates, as in Itakura-Saito factorisation.
            inverse = 1 / torch.addcmul(grain, signal, contrast @ self.sectors.T)
            excess = self.power * inverse.square()
            contrast = contrast * ((signal * excess) @ self.sectors) / ((signal * inverse) @ self.sectors)
            grain = grain * ((grain * excess).sum(1) / (grain * inverse).sum(1))[:, None]
        model = torch.addcmul(grain, signal, contrast @ self.sectors.T)
        return (model.log() + self.power / model).sum(1)

    def likeliest(
        self, nudged: Callable[[list[float]], Motion], starts: Iterable[Sequence[float]], reach: float
    ) -> list[float]:
        """The errors, each in units of its typical size and at most `reach`, that best explain the patches."""

        def total(errors: np.ndarray) -> float:
            return float(EVIDENCE * self.costs(nudged(errors.tolist())).sum() + np.square(errors).sum() / 2)

        start = min(map(np.array, starts), key=total)
        simplex = [start, *(start + 0.3 * np.eye(len(start)))]
        options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.3, "maxfev": 30 * len(start)}
        bounds = [(-reach, reach)] * len(start)
        return list(minimize(total, start, method="Nelder-Mead", bounds=bounds, options=options).x.tolist())

    def _pick(self, spectra: Tensor) -> Tensor:
        return spectra.flatten(1)[:, self.used]


def _detailed_patches(image: Tensor, side: int, most: int) -> tuple[Tensor, Tensor]:
    """Patches, (N, 3, side, side), with detail and little clipping, and their centres, (N, 2)."""
    counts = [
        min(max(round(1.4 * extent / side), 2), 14) if extent >= side else 0 for extent in image.shape[1:]
    ]
    corners = grid(
        *(torch.linspace(0, extent - side, n) for extent, n in zip(image.shape[1:], counts, strict=True))
    ).long()
    scored = []
    for x, y in corners.tolist():
        sample = image[:, y : y + side : side // 24, x : x + side : side // 24]
        detail = float(sample.diff(dim=1).abs().mean() * sample.diff(dim=2).abs().mean())
        if detail > 0 and (sample.mean(0) > 0.97).float().mean() < 0.3:
            scored.append((detail, x, y))
    best = sorted(scored, reverse=True)[:most]
    patches = [image[:, y : y + side, x : x + side] for _, x, y in best]
    centres = torch.tensor([[x + side / 2, y + side / 2] for _, x, y in best])
    return torch.stack(patches) if patches else torch.empty(0), centres
