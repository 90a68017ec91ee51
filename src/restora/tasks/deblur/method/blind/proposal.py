"""The physics: the kernel that turns an estimate into the photo, and what that kernel says the estimate lacks.

Photos and estimates are batches of windows, (B, 3, H, W) in [0, 1], each with one kernel.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.blind.kernel_fit import best_kernels, transfer

REACH = 31  # Kernels are (B, 63, 63), with their origin in the middle.
SIDE = 2 * REACH + 1
GAMMAS = (1.0, 2.2)  # A photo does not say which curve its blur acted under, so both are proposed.
FIT_GAMMA = 1.5  # In fully linear light, the few brightest edges would outweigh all the rest.
TOE = 0.03  # Keeps the slope of the gamma curve finite at black.
CLIPPED = 0.97
FAINT = 0.08  # Of a kernel's peak. What lies below is mostly noise.


def fit_kernels(photo: Tensor, estimate: Tensor) -> Tensor:
    """The kernels, nowhere negative, that best turn the gradients of `estimate` into those of `photo`."""
    height, width = photo.shape[2:]
    taper = _taper(height, photo)[:, None] * _taper(width, photo)
    # A clipped light is brighter than its value says, so its streak counts for little.
    clipped = F.max_pool2d((estimate.amax(1, keepdim=True) > CLIPPED).float(), 5, stride=1, padding=2)
    size = max(height, 2 * SIDE + 2), max(width, 2 * SIDE + 2)
    blurred = torch.fft.rfft2(_gradients(photo) * taper, size)
    sharp = torch.fft.rfft2(_gradients(estimate) * taper * (1 - 0.9 * clipped), size)
    cross, auto = (torch.fft.irfft2((x * sharp.conj()).sum(1), size) for x in (blurred, sharp))
    return cleaned(best_kernels(cross, auto, photo.new_zeros(len(photo), SIDE, SIDE)))


def cleaned(kernels: Tensor) -> Tensor:
    """Without faint specks, and summing to 1. An empty kernel becomes no blur."""
    smooth = F.avg_pool2d(kernels, 3, stride=1, padding=1)
    kernels = kernels * (smooth > FAINT * smooth.amax((1, 2), keepdim=True))
    kernels[:, REACH, REACH] += 1e-6
    return kernels / kernels.sum((1, 2), keepdim=True)


def propose(photo: Tensor, estimate: Tensor, kernels: Tensor) -> Tensor:
    """The network's proposal, (B, 10, H, W).

    Its channels are `estimate` less `photo`, a Wiener step from `estimate` for each of `GAMMAS`, and
    the part of the photo that the blurred estimate does not explain.
    """
    height, width = photo.shape[2:]
    margins, size = [REACH + 1] * 4, (height + SIDE + 1, width + SIDE + 1)
    blur = transfer(kernels, *size)

    def filtered(padded: Tensor, response: Tensor) -> Tensor:
        whole = torch.fft.irfft2(torch.fft.rfft2(padded) * response, size)
        return whole[..., REACH + 1 : -REACH - 1, REACH + 1 : -REACH - 1]

    # Near the edge, light came in from a part of the scene that the estimate does not hold.
    inside = filtered(F.pad(torch.ones_like(photo[:1, :1]), margins), blur).clamp(0, 1).square()
    lights = [(estimate + TOE) ** gamma for gamma in GAMMAS]
    residuals = [
        ((photo + TOE) ** gamma - filtered(F.pad(light, margins, mode="replicate"), blur)) * inside
        for gamma, light in zip(GAMMAS, lights, strict=True)
    ]
    misfit = residuals[0].mean(1, keepdim=True)
    wiener = blur.conj() / (blur.abs().square() + _regularization(misfit, estimate) * _roughness(size, photo))
    # In linear light, a lamp that is brighter than its value says would ring far and wide.
    lamps = F.pad((estimate.amax(1, keepdim=True) > CLIPPED).float(), margins)
    residuals[1] /= 1 + 300 * filtered(lamps, blur).clamp(min=0)
    steps = []
    for gamma, light, residual in zip(GAMMAS, lights, residuals, strict=True):
        heartbeat()
        # A clipped pixel says only "at least white".
        residual = torch.where(photo > CLIPPED, residual.clamp(min=0), residual)
        solved = (light + filtered(F.pad(residual, margins), wiener)).clamp_(min=TOE**gamma) ** (1 / gamma)
        steps.append((solved - TOE).clamp_(max=1) - estimate)
    return torch.cat([estimate - photo, *steps, 2 * misfit], 1)


def _regularization(misfit: Tensor, estimate: Tensor) -> Tensor:
    """It grows with the noise, which is what is finest in the misfit, and falls with the scene's contrast."""
    noise = 0.6 * misfit.diff(dim=2).diff(dim=3).abs().mean((1, 2, 3), keepdim=True)
    noise += 0.25 * misfit.abs().mean((1, 2, 3), keepdim=True)  # Part of any misfit is the kernel's error.
    contrast = estimate.diff(dim=3).square().mean((1, 2, 3), keepdim=True).sqrt()
    return 0.06 * (noise / (contrast + 0.01)) ** 1.5 + 1e-3


def _roughness(size: tuple[int, int], like: Tensor) -> Tensor:
    """The power of the gradient filter, plus a little for the value itself."""
    down = torch.fft.fftfreq(size[0], device=like.device)
    across = torch.fft.rfftfreq(size[1], device=like.device)
    return 4 * (torch.sin(torch.pi * down[:, None]).square() + torch.sin(torch.pi * across).square()) + 0.3


def _gradients(image: Tensor) -> Tensor:
    grey = image.mean(1, keepdim=True) ** FIT_GAMMA
    return torch.cat([grey.diff(dim=axis, append=grey.narrow(axis, -1, 1)) for axis in (2, 3)], 1)


def _taper(side: int, like: Tensor) -> Tensor:
    """It fades over a quarter of the side at each end, so that the window's edge is no edge to the fit."""
    at = (torch.arange(side, device=like.device) + 0.5) / side
    return torch.sin(2 * torch.pi * torch.minimum(at, 1 - at).clamp(max=0.25))
