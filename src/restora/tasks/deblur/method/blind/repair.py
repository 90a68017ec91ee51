"""Repairing the blur that a diagnosis found.

The network first works alone. Then kernels fitted to its result, window by window, let it undo more.
One kernel from the photo's edges, solved exactly, is a second proposal, and is kept where it fits better.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.parallel import in_background
from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.blind.diagnosis import Diagnosis
from restora.tasks.deblur.method.blind.edge_kernel import estimate_kernel
from restora.tasks.deblur.method.blind.edges import lost_edges
from restora.tasks.deblur.method.blind.kernel_grid import KernelGrid
from restora.tasks.deblur.method.blind.maps import CELL, BlurMaps, filled
from restora.tasks.deblur.method.blind.passes import Passes
from restora.tasks.deblur.method.blind.proposal import REACH, SIDE
from restora.tasks.deblur.method.frame import deblur
from restora.tasks.deblur.method.motion import KernelMotion
from restora.tasks.deblur.method.noise import noise_bands
from restora.tasks.deblur.method.resizing import reduced, resized

# The lengths were set by hand, within the range that the network was trained on: streaks of 2 to 56 px
# and radii of 1.5 to 10 px.
WORKING_PX = 28  # A photo is reduced until its blur is no longer than this.
LONGEST_WORKING_PX, FEW_PIXELS = 38, 200_000  # A smaller copy has too few edges to give a long kernel.
RADIUS_TO_LENGTH = 5  # A disc is about as hard to undo as a streak this many times its radius.
SHORT_PX = 10  # A blur that is shorter at `MOST_PIXELS` gets one pass, at the size where it is this long.
# All passes are run on at most the first, which bounds the time, or on up to the second to keep a blur that long.
USUAL_PIXELS, MOST_PIXELS = 1_500_000, 2_500_000
# So long a streak beside sharp parts may be the scene's own texture.
DOUBTED_PX, DOUBTED_SHARP_SHARE = 20, 0.1
KERNEL_NOISE = 0.008  # The solver takes an estimated kernel's errors for this much more noise.


@dataclass(frozen=True)
class Repair:
    image: Tensor  # (3, H, W) in [0, 1]
    kernels: KernelGrid


@torch.inference_mode()
def repair(
    network: Any, solver: Any, photo: Tensor, diagnosis: Diagnosis, progress: Callable[[float], None]
) -> Repair | None:
    """The repair of `photo`, (3, H, W) in [0, 1], or None if it would be softer than the photo.

    `network` is the blind one, and `solver` the one for known motion.
    """
    scale, all_passes = working_scale(diagnosis, photo[0].numel())
    done = 0.0
    passes = Passes(network, reduced(photo, scale), diagnosis.missed_focus, lambda: progress(done))
    # The search for one kernel cannot use a second core, so it runs beside the first passes.
    with in_background(lambda: edge_kernel_of(passes) if all_passes and diagnosis.shaken else None) as found:
        estimate, maps = passes.restore()
        if all_passes:
            done = 0.15
            estimate, maps = passes.restore(passes.propose(estimate)[0])
        kernel = found()
    if all_passes:
        solved = None
        if kernel is not None:
            done = 0.35
            solved, judged, fit = by_one_kernel(passes, solver, kernel)
            share = _in_pixels(_preference(fit, maps), estimate)
            estimate = estimate.lerp(judged, share)
        done = 0.8
        proposal, kernels = passes.propose(estimate)
        estimate, maps = passes.restore(proposal)
        if solved is not None:
            estimate = estimate.lerp(solved, share * _agreement(passes.photo, solved, estimate))
        centres = passes.centres(passes.corners)
    else:
        kernels, centres = passes.sample_kernels(estimate)
    heartbeat()
    mask = diagnosis.mask()
    doubted = scale * diagnosis.size_px >= DOUBTED_PX and diagnosis.sharp_share > DOUBTED_SHARP_SHARE
    if lost_edges(passes.photo, estimate, _in_pixels(mask[None] * diagnosis.maps.weight, estimate), doubted):
        return None
    heartbeat()
    image = _at_full_size(photo, estimate.to(photo.device), mask.to(photo.device))
    return Repair(image, KernelGrid.of(kernels, centres, maps, scale))


def working_scale(diagnosis: Diagnosis, pixels: int) -> tuple[float, bool]:
    """The scale to work at, and whether there is time for all passes at it."""
    length = max(
        diagnosis.length_px * diagnosis.moved,
        RADIUS_TO_LENGTH * diagnosis.radius_px * diagnosis.missed_focus,
        1,
    )
    scale = min(WORKING_PX / length, (MOST_PIXELS / pixels) ** 0.5)
    scale = max(scale, min(LONGEST_WORKING_PX / length, (FEW_PIXELS / pixels) ** 0.5))
    if scale > 0.85:  # So slight a reduction would cost more sharpness than it gains.
        return 1.0, True
    if scale * length < SHORT_PX:
        return min(SHORT_PX / length, 1), False
    return min(scale, max((USUAL_PIXELS / pixels) ** 0.5, SHORT_PX / length)), True


def edge_kernel_of(passes: Passes) -> Tensor:
    """The one kernel that the photo's edges give."""
    photo = passes.photo
    grey, clipped = (x.cpu().numpy() for x in (photo.mean(0), (photo.amax(0) > 0.98).float()))
    return torch.from_numpy(estimate_kernel(grey, clipped, REACH, photo.device, lambda _: passes.tick()))


def by_one_kernel(passes: Passes, solver: Any, kernel: Tensor) -> tuple[Tensor, Tensor, BlurMaps]:
    """The solver's result for `kernel`, and the network's repair of that."""
    photo = passes.photo
    bands = noise_bands(photo).square().add(KERNEL_NOISE**2).sqrt()
    # The gamma is not known. Too low a guess costs a little sharpness, and too high a one rings.
    solved = deblur(solver, photo, KernelMotion(kernel), bands, 1.0, lambda _: passes.tick()).image
    kernels = (
        F.pad(kernel, [(SIDE - len(kernel)) // 2] * 4).to(photo.device).expand(len(passes.corners), -1, -1)
    )
    return solved, *passes.restore(passes.propose(solved, kernels)[0])


def _preference(one_kernel: BlurMaps, fitted: BlurMaps) -> Tensor:
    """From 0 to 1 in each cell, as the one kernel fits worse or better than the fitted ones.

    The whole photo counts as much as the place itself, since a wrong kernel fits here and there by chance.
    """
    advantage, weight = fitted.mismatch - one_kernel.mismatch, fitted.weight
    return torch.sigmoid(5 * (filled(advantage, weight) + (advantage * weight).sum() / weight.sum()))


def _agreement(photo: Tensor, solved: Tensor, estimate: Tensor) -> Tensor:
    """1 where the network changes the solver's result little, beside what the solver changed in the photo.

    Where the kernel is right, the solver keeps more fine texture than the network does. The shares were set by hand.
    """
    corrected, changed = (_nearby((solved - x).square()) for x in (estimate, photo))
    return _in_pixels(((0.5 - (corrected / (changed + 1e-5)).sqrt()) / 0.2).clamp(0, 1), photo)


def _nearby(values: Tensor) -> Tensor:
    cells = F.avg_pool2d(values.mean(0)[None, None], CELL, ceil_mode=True)
    return F.avg_pool2d(cells, 5, 1, 2, count_include_pad=False)


def _in_pixels(cells: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(cells, like.shape[1:], mode="bilinear")[0]


def _at_full_size(photo: Tensor, estimate: Tensor, mask: Tensor) -> Tensor:
    """What is too fine for `estimate` comes from the photo, unless it belongs to a streak that was removed."""
    unmasked = 1 - _in_pixels(mask[None], photo)
    if estimate.shape == photo.shape:
        return estimate.lerp_(photo, unmasked).clamp_(0, 1)
    small, size, result = resized(photo, estimate.shape[1:]), photo.shape[1:], torch.empty_like(photo)
    change = F.avg_pool2d((estimate - small).square().mean(0)[None, None], 5, 1, 2, count_include_pad=False)
    kept = _in_pixels(1 / (1 + change / 0.015**2), photo)
    # One plane at a time, so that a large photo is not held several times over.
    for plane, shown, before, after in zip(
        *(x.split(1) for x in (result, photo, small, estimate)), strict=True
    ):
        heartbeat()
        torch.sub(shown, resized(before, size), out=plane).mul_(kept).add_(resized(after, size))
        plane.lerp_(shown, unmasked).clamp_(0, 1)
    return result
