"""Deblur a large photo at half its size, where the blur and the noise have left little detail finer than that."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from restora.compute.constants import constant
from restora.tasks.deblur.method.fine_detail import with_fine_detail
from restora.tasks.deblur.method.frame import Deblurred, deblur
from restora.tasks.deblur.method.light import raised
from restora.tasks.deblur.method.motion import Motion, frame_grid
from restora.tasks.deblur.method.noise import noise_bands
from restora.tasks.deblur.method.resizing import resized
from restora.tasks.deblur.method.solver import streak_channels, streak_length

MIN_PIXELS = 4_000_000  # A smaller photo is seen at its full size, and is soon solved.
# The shortest streak in the photo must be this long, and its length times the noise this large.
MIN_LENGTH_PX, MIN_LENGTH_BY_NOISE = 16, 0.05
MAX_SLOPE = 0.03  # Paths that change faster than this, in pixels a pixel, differ too much across a window.
PROBES = 65
# The reduced copy's own spectrum is mostly the scene's, so its noise comes from the photo's first band. These
# factors for luma, and the one on the copy's own chroma, gave the best PSNR on generated shots of six scenes.
LUMA_NOISE, CHROMA_NOISE = (0.33, 0.22), 0.5


@dataclass(frozen=True)
class ReducedMotion:
    """`motion` in a copy of the photo whose pixels are `factors`, (x, y), times as large."""

    motion: Motion
    factors: tuple[float, float]

    def paths(self, points: Tensor) -> tuple[Tensor, Tensor]:
        factors = constant(self.factors, points.device)
        offsets, weights = self.motion.paths((points + 0.5) * factors - 0.5)
        return offsets / factors, weights


@torch.inference_mode()
def deblur_at_fitting_size(
    network: Any,
    image: Tensor,
    motion: Motion,
    bands: Tensor,
    gamma: float,
    progress: Callable[[float], None] = lambda done: None,
) -> Deblurred:
    """As `frame.deblur`, but about three times as fast where half the size is enough."""
    _, height, width = image.shape
    if height * width < MIN_PIXELS:
        return deblur(network, image, motion, bands, gamma, progress)
    shortest, slope, reach = _survey(motion, height, width)
    noise = float(bands[0])
    if shortest < max(MIN_LENGTH_PX, MIN_LENGTH_BY_NOISE / noise) or slope > MAX_SLOPE:
        return deblur(network, image, motion, bands, gamma, progress)

    tall, wide = math.ceil(height / 2), math.ceil(width / 2)
    small = torch.cat([resized(raised(plane, gamma), (tall, wide)) for plane in image.split(1)])
    small = raised(small.clamp_(0, 1), 1 / gamma)
    chroma = CHROMA_NOISE * noise_bands(small)[2:].to(bands.device)
    small_bands = torch.cat([bands[0] * constant(LUMA_NOISE, bands.device), chroma])
    small_motion = ReducedMotion(motion, (width / wide, height / tall))
    done = deblur(network, small, small_motion, small_bands, gamma, lambda share: progress(0.9 * share))
    del small
    result = with_fine_detail(done.image, image, motion, gamma, noise, slope, reach)
    return Deblurred(result, done.failed_tiles)


def _survey(motion: Motion, height: int, width: int) -> tuple[float, float, int]:
    """The shortest streak, the fastest change of the paths in pixels a pixel, and their farthest offset."""
    offsets, weights = motion.paths(frame_grid(height, width, PROBES))
    paths = offsets.expand(PROBES**2, -1, -1).unflatten(0, (PROBES, PROBES))
    slopes = (
        float(paths.diff(dim=axis).abs().max()) * (PROBES - 1) / side
        for axis, side in enumerate((height, width))
    )
    shortest = float(streak_length(streak_channels(offsets, weights)).min())
    return shortest, max(slopes), math.ceil(offsets.abs().max()) + 1
