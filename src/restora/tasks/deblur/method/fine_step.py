"""One Wiener step on luma, which finds the detail that an enlarged result lacks."""

import math

import torch
from torch import Tensor

from restora.compute.constants import constant
from restora.compute.parallel import parallel_map
from restora.tasks.deblur.method.fourier import fast_side, power_of, roughness
from restora.tasks.deblur.method.kernels import rasterise
from restora.tasks.deblur.method.light import raised
from restora.tasks.deblur.method.motion import Motion, grid
from restora.tasks.deblur.method.patches import Axis, Patches

DRIFT_PX = 0.7  # How far a path may change across a window, whose one kernel stands for all of its pixels.
MIN_STEP, MAX_STEP = 96, 160
FADE_PX = 6
PENALTY = 2.5  # For each unit of noise. It is low, since a network then takes the noise out of the step.


def fine_step(
    result: Tensor, photo: Tensor, motion: Motion, gamma: float, noise: float, slope: float, reach: int
) -> Tensor:
    """The change in light, (H, W), by which `result` would better explain `photo`. Both are (3, H, W).

    The paths of `motion` change by `slope` pixels a pixel, and stay within `reach` pixels.
    """
    device, (_, height, width) = photo.device, photo.shape
    # The residual is unknown within `reach` of a window's edge, and the step needs as much again around it.
    margin = 2 * reach + FADE_PX
    side = fast_side(2 * margin + max(min(DRIFT_PX / (slope + 1e-9), MAX_STEP), MIN_STEP, margin))
    step = side - 2 * margin
    down, across = (Axis(extent, -margin, step, math.ceil(extent / step), side) for extent in (height, width))
    inward = torch.minimum(at := torch.arange(side, device=device), side - 1 - at)
    taper = ((inward - reach) / FADE_PX).clamp(0, 1)
    taper = taper[:, None] * taper
    penalty = 0.3 + 0.35 * roughness(side, side, device)[:, : side // 2 + 1]
    penalty *= PENALTY * noise * max(slope * step / DRIFT_PX, 1) ** 2

    patches = Patches(down, across, device)

    def steps_of(group: slice) -> Tensor:
        """The change in light for some rows of windows, (rows * step, width)."""
        starts = down.starts[group]
        top, bottom = max(starts[0], 0), min(starts[-1] + side, height)
        strip = Patches(Axis(bottom - top, starts[0] - top, step, len(starts), side), across, device)
        shown = photo[:, top:bottom]
        # A clipped pixel is not a measure of the light, and the frame's rim holds light from beyond it.
        known = torch.zeros_like(shown[0])
        inside = slice(max(reach - top, 0), max(height - reach - top, 0)), slice(reach, -reach)
        known[inside] = shown[:, *inside].amax(0) < 0.98
        planes = [raised(shown, gamma).mean(0), raised(result[:, top:bottom], gamma).mean(0), known]
        seen, scene, known = strip.cut(torch.stack(planes)[None]).unbind(2)

        centres = grid(*(constant(x + (side - 1) / 2, device) for x in (starts, across.starts)))
        offsets, weights = motion.paths(
            centres.clamp(min=0).minimum(constant([width - 1, height - 1], device))
        )
        kernels = torch.fft.rfft2(rasterise(offsets, weights, side, side))
        residual = seen.flatten(0, 1) - torch.fft.irfft2(torch.fft.rfft2(scene.flatten(0, 1)).mul_(kernels))
        spectra = torch.fft.rfft2(residual.mul_(known.flatten(0, 1)).mul_(taper)).mul_(kernels.conj())
        torch.view_as_real(spectra).div_(power_of(kernels).add_(penalty)[..., None])
        cores = torch.fft.irfft2(spectra)[:, margin:-margin, margin:-margin]
        return cores.unflatten(0, seen.shape[:2]).transpose(1, 2).reshape(len(starts) * step, -1)[:, :width]

    return torch.cat(list(parallel_map(steps_of, patches.groups, device.type == "cpu")))[:height]
