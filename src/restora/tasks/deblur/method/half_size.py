"""Deblur a large photo at half its size, where the blur and the noise have left little detail finer than that."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from restora.compute.constants import constant
from restora.tasks.deblur.method.fine_detail import Enlarged, evened, with_fine_detail
from restora.tasks.deblur.method.fine_step import fine_step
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
class HalvedMotion:
    motion: Motion

    def paths(self, points: Tensor) -> tuple[Tensor, Tensor]:
        offsets, weights = self.motion.paths(2 * points + 0.5)
        return offsets / 2, weights


class Survey(NamedTuple):
    """A motion across the whole frame. Lengths are in pixels."""

    shortest: float  # Of its streaks.
    slope: float  # The fastest change of its paths, for each pixel.
    reach: int  # Their farthest offset.

    @classmethod
    def of(cls, motion: Motion, height: int, width: int) -> "Survey":
        offsets, weights = motion.paths(frame_grid(height, width, PROBES))
        changes = [0.0]
        if len(offsets) > 1:  # A kernel has one path for all pixels, which may have very many points.
            paths, sides = offsets.unflatten(0, (PROBES, PROBES)), enumerate((height, width))
            changes = [float(paths.diff(dim=axis).abs().max()) / side for axis, side in sides]
        shortest = float(streak_length(streak_channels(offsets, weights)).min())
        return cls(shortest, max(changes) * (PROBES - 1), math.ceil(offsets.abs().max()) + 1)


@torch.inference_mode()
def deblur_at_fitting_size(
    network: Any,
    detail_network: Any,
    image: Tensor,
    motion: Motion,
    bands: Tensor,
    gamma: float,
    progress: Callable[[float], None] = lambda done: None,
) -> Deblurred:
    """As `frame.deblur`, but about three times as fast where half the size is enough."""
    if image[0].numel() >= MIN_PIXELS:
        survey = Survey.of(motion, *image.shape[1:])
        noise = float(network.noise(bands[None], constant([survey.shortest], bands.device)))
        if survey.shortest >= max(MIN_LENGTH_PX, MIN_LENGTH_BY_NOISE / noise) and survey.slope <= MAX_SLOPE:
            enlarged, failed = at_half_size(
                network, image, motion, survey, bands, gamma, lambda x: progress(0.8 * x)
            )
            return Deblurred(with_fine_detail(detail_network, enlarged), failed)
    return deblur(network, image, motion, bands, gamma, progress)


@torch.inference_mode()
def at_half_size(
    network: Any,
    image: Tensor,
    motion: Motion,
    survey: Survey,
    bands: Tensor,
    gamma: float,
    progress: Callable[[float], None] = lambda done: None,
) -> tuple[Enlarged, int]:
    """The result without its finest detail, and the number of tiles that failed."""
    _, height, width = image.shape
    tall, wide, noise = math.ceil(height / 2), math.ceil(width / 2), float(bands[0])
    small = torch.cat([resized(evened(raised(plane, gamma)), (tall, wide)) for plane in image.split(1)])
    small = raised(small.clamp_(0, 1), 1 / gamma)
    chroma = CHROMA_NOISE * noise_bands(small)[2:].to(bands.device)
    small_bands = torch.cat([bands[0] * constant(LUMA_NOISE, bands.device), chroma])
    done = deblur(network, small, HalvedMotion(motion), small_bands, gamma, progress)
    del small
    result = torch.empty_like(image)
    for plane, solved in zip(result.split(1), done.image.split(1), strict=True):
        torch.clamp(resized(solved, (2 * tall, 2 * wide))[:, :height, :width], 0, 1, out=plane)
    step = fine_step(result, image, motion, gamma, noise, survey.slope, survey.reach)
    return Enlarged(image, done.image, result, step, gamma, noise), done.failed_tiles
