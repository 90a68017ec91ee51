"""How well a motion explains a photo.

A blur multiplies the scene's spectrum by its own, whose dark bands show its length and direction.
A motion's cost is how unlikely it makes the spectra of the photo's patches (Whittle's likelihood),
with each patch's contrast in each direction left free.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.compute.sizes import sizes_for
from restora.compute.tiling import batches
from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.fourier import power_of, roughness
from restora.tasks.deblur.method.kernels import drawing_size, rasterise
from restora.tasks.deblur.method.motion import Motion, RigidMotion, grids, stacked_paths
from restora.tasks.deblur.method.search import minimise

WORKING_LENGTH_PX = 30  # Longer blurs are measured on a reduced photo.
MAX_PATCHES = 40
MIN_PATCHES = 4
TOP_FREQUENCY = 0.36  # Cycles a pixel; JPEG removes much of what lies above.
SECTORS = 12
# Neighbouring frequencies and patches are not independent, so the log likelihood is scaled down. The factor was
# set by hand.
LIKELIHOOD_WEIGHT = 0.25
MOTIONS_AT_ONCE = 128  # The paths of this many motions are held in memory together.


class PatchSpectra:
    """Power spectra of the gradients of a photo's most detailed patches, in linear light.

    The spectra are on the image's device. The patches' `centres`, and all costs, are on the host.
    """

    def __init__(
        self, image: Tensor, length: float, gamma: float, noise: float, most: int = MAX_PATCHES
    ) -> None:
        self.reduction = math.ceil(length / WORKING_LENGTH_PX)
        self.side = side = 2 * next_fast_len(round(max(32, 1.7 * length / self.reduction)), True)
        patches, self.centres = _detailed_patches(image, (side + 1) * self.reduction, most)
        if len(patches) < MIN_PATCHES:
            return
        window, self.autocorrelation, self.used, self.scene, self.sectors, passed = (
            constant(table, image.device, table.dtype) for table in _tables(side)
        )
        light = F.avg_pool2d((patches**gamma).mean(1), self.reduction)
        gradients = torch.stack([light.diff(dim=1)[:, :, :-1], light.diff(dim=2)[:, :-1]])
        self.power = self._pick(power_of(torch.fft.rfft2(gradients * window)).sum(0)) + 1e-14
        slope = ((patches + 0.02) ** (2 * gamma - 2)).mean((1, 2, 3))
        self.noise_power = torch.outer(slope * (0.6 * gamma * noise / self.reduction) ** 2, passed)

    def costs(self, motion: Motion) -> Tensor:
        """Each patch's negative log likelihood under `motion`, (N,), less a constant of the patch."""
        return self.costs_of([motion])[0]

    def costs_of(self, motions: Sequence[Motion]) -> Tensor:
        """The `costs` of M motions, (M, N). On a GPU, dozens take hardly longer than one."""
        device, costs = self.power.device, []
        # Rigid paths are one large product, which is slow on the host. Others take many small steps each.
        rigid = all(isinstance(motion, RigidMotion) for motion in motions)
        centres = constant(self.centres, device) if rigid else self.centres
        for some in batches(len(motions), 1, MOTIONS_AT_ONCE):
            offsets, weights = (constant(x, device) for x in stacked_paths(motions[some], centres))
            each = len(self.centres) * drawing_size(weights.shape[1], self.side, self.side)
            for batch in batches(len(offsets), each, sizes_for(device).kernel_pixels):
                heartbeat()
                costs.append(self._misfit(self._signal(offsets[batch], weights[batch])))
        return torch.cat(costs).cpu()

    def best_fit(
        self, perturbed: Callable[[list[float]], Motion], starts: Iterable[Sequence[float]], bound: float
    ) -> list[float]:
        """Return the correction that best explains the patches, under a Gaussian prior.

        Each of its values is in units of its typical error, and at most `bound` in size.
        """

        def totals(errors: np.ndarray) -> np.ndarray:
            costs = self.costs_of([perturbed(row) for row in errors.tolist()]).numpy()
            return np.asarray(LIKELIHOOD_WEIGHT * costs.sum(1, dtype=float) + np.square(errors).sum(1) / 2)

        return list(minimise(totals, np.array(list(starts)), bound).tolist())

    def _signal(self, offsets: Tensor, weights: Tensor) -> Tensor:
        """The spectra, (M, N, F), of a typical scene blurred along paths (M, N, S, 2) with weights (M, S)."""
        weights = weights[:, None].expand(offsets.shape[:3]).flatten(0, 1)
        paths = offsets.flatten(0, 1) / self.reduction
        centred = paths - weights[:, None] @ paths
        passed = power_of(torch.fft.rfft2(rasterise(centred, weights, self.side, self.side))).mul_(self.scene)
        smeared = torch.fft.rfft2(torch.fft.irfft2(passed).mul_(self.autocorrelation)).real
        return self._pick(smeared).clamp_(min=1e-9).unflatten(0, offsets.shape[:2])

    def _misfit(self, signal: Tensor) -> Tensor:
        """The Itakura-Saito divergence, (M, N), of each patch from its best mixture of `signal` and noise."""
        sectors, spread, noise_power = self.sectors, self.sectors.T, self.noise_power
        contrast = (self.power @ sectors) / (signal @ sectors)
        for _ in range(4):  # Multiplicative updates, as in Itakura-Saito factorisation.
            inverse = torch.addcmul(noise_power, signal, contrast @ spread).reciprocal_()
            ratio = self.power * inverse
            of_signal, of_noise = signal * inverse, inverse.mul_(noise_power)
            contrast.mul_((of_signal * ratio) @ sectors).div_(of_signal @ sectors)
            noise_power = noise_power * ratio.mul_(of_noise).sum(2, keepdim=True).div_(
                of_noise.sum(2, keepdim=True)
            )
        ratio = self.power / torch.addcmul(noise_power, signal, contrast @ spread)
        return ratio.sub_(ratio.log()).sum(2)

    def _pick(self, spectra: Tensor) -> Tensor:
        return spectra.flatten(1).gather(1, self.used.expand(len(spectra), -1))


@cache
def _tables(side: int) -> tuple[Tensor, ...]:
    """What depends only on the patches' side.

    Returns:
        The window; its autocorrelation, by which it fades a kernel's own; the F frequencies that are used;
        the spectrum of a typical scene's gradients; each used frequency's share in each sector,
        (F, SECTORS); and the power that gradients pass at those frequencies.
    """
    taper = torch.sin(torch.pi * (torch.arange(side) + 0.5) / side)
    window = taper[:, None] * taper / (side / 2)
    autocorrelation = torch.fft.irfft2(power_of(torch.fft.rfft2(window)))
    fy, fx = torch.fft.fftfreq(side)[:, None], torch.fft.rfftfreq(side)
    radius = torch.hypot(fy, fx)
    used = ((radius > 1.5 / side) & (radius < TOP_FREQUENCY)).flatten().nonzero()[:, 0]
    passed = roughness(side, side, radius.device)[:, : len(fx)]
    angle = torch.atan2(fy, fx).flatten()[used] / torch.pi * SECTORS
    apart = (angle[:, None] - torch.arange(SECTORS) + SECTORS / 2) % SECTORS - SECTORS / 2
    scene, sectors = passed / (radius + 0.5 / side) ** 2.4, (1 - apart.abs()).clamp(min=0)
    return window, autocorrelation, used, scene, sectors, passed.flatten()[used]


def _detailed_patches(image: Tensor, side: int, most: int) -> tuple[Tensor, Tensor]:
    """Patches, (N, 3, side, side), with detail and little clipping, and their centres, (N, 2)."""
    if min(image.shape[1:]) < side:
        return torch.empty(0), torch.empty(0, 2)
    ys, xs = (np.linspace(0, n - side, min(max(round(1.4 * n / side), 2), 14)) for n in image.shape[1:])
    corners = grids(ys[None], xs[None]).astype(int)
    windows = image.unfold(1, side, 1).unfold(2, side, 1).movedim(0, 2)

    x, y = constant(corners.T, image.device, torch.long)
    samples = windows[..., :: side // 24, :: side // 24][y, x]
    detail = samples.diff(dim=2).abs().mean((1, 2, 3)) * samples.diff(dim=3).abs().mean((1, 2, 3))
    unclipped = (samples.mean(1) > 0.97).float().mean((1, 2)) < 0.3
    scores = (detail * unclipped).cpu().numpy()
    best = np.argsort(-scores, kind="stable")[: min(most, np.count_nonzero(scores > 0))]

    x, y = constant(corners[best].T, image.device, torch.long)
    return windows[y, x], torch.tensor(corners[best] + side / 2, dtype=torch.float32)
