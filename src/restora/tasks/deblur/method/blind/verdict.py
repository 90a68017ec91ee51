"""Whether a photo shows the motion that came with it, and in which parts it does not."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.compute.parallel import parallel_map
from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.blind.maps import CELL, MIN_DETAIL_CELLS, BlurMaps
from restora.tasks.deblur.method.blind.proposal import REACH, SIDE, propose
from restora.tasks.deblur.method.blind.samples import MOST_WINDOWS, samples_of, windows_of
from restora.tasks.deblur.method.kernels import rasterise
from restora.tasks.deblur.method.motion import Motion, centroids
from restora.tasks.deblur.method.refine import MIN_LENGTH_PX, beats_other_streaks, typical_streak
from restora.tasks.deblur.method.resizing import resized

# The photo is reduced towards this size, as long as its blur stays between these lengths.
JUDGED_PIXELS = 500_000
SHORTEST_PX, LONGEST_PX = 8, 26
# Of 78 generated shots that wrong motion made worse, all but one were expected to gain less than the second.
# So were some of 72 crisp ones with exact motion, whose fine texture the network smooths, but none less than
# the first. Between the two, the photo's spectra decide.
DOUBTFUL_GAIN_DB, MIN_GAIN_DB = -3.0, 2.0
# From the first of each pair to the second, a part goes from the result's pixels to the photo's. Set by hand.
LOCAL_GAINS_DB, LOCAL_MISMATCHES = (-2.0, -6.0), (-0.5, 0.3)
ERROR_FLOOR = 2e-5  # A mean squared error too small to be seen.


@dataclass(frozen=True)
class Verdict:
    gain_db: float = math.inf  # The gain in PSNR that the network expects; infinite if it cannot tell.
    wrong: Tensor | None = None  # (1, h, w), up to 1 in the parts that the motion does not fit.

    @property
    def contradicted(self) -> bool:
        return self.gain_db < MIN_GAIN_DB

    @torch.inference_mode()
    def applied(self, photo: Tensor, result: Tensor) -> Tensor:
        """`result`, with the parts of `photo` that the motion does not fit."""
        if self.wrong is None:
            return result
        return result.lerp_(photo, resized(self.wrong.to(photo.device), photo.shape[1:]).clamp_(0, 1))


@torch.inference_mode()
def judge(network: Any, photo: Tensor, result: Tensor, motion: Motion, gamma: float, noise: float) -> Verdict:
    """Whether `result`, which undid `motion`, is better than `photo`. Both are (3, H, W).

    The network repairs some windows of the result, and its repair stands in for the truth.
    """
    length = abs(typical_streak(motion, *photo.shape[1:]))
    if length < MIN_LENGTH_PX:
        return Verdict()
    stride = network.interface.stride
    scale = min(max((JUDGED_PIXELS / photo[0].numel()) ** 0.5, SHORTEST_PX / length), LONGEST_PX / length, 1)
    if scale * min(photo.shape[1:]) < 2 * stride:
        return Verdict()
    device = next(network.parameters()).device
    height, width = (round(side * scale) for side in photo.shape[1:])
    places = windows_of(height, width, stride)
    middles = [[(x.start + x.stop) / 2, (y.start + y.stop) / 2] for y, x in places]
    offsets, weights = motion.paths(constant(middles, device) / scale)
    offsets = (scale * (offsets - centroids(offsets, weights)[:, None])).clamp(1 - REACH, REACH - 1)
    kernels = rasterise(offsets - REACH, weights, SIDE, SIDE).expand(len(places), -1, -1)
    photos, results = samples_of(photo, result, motion, scale, places, device)

    def errors(batch: tuple[Tensor, ...]) -> Tensor:
        """For each cell, the squared errors of the photo and of the result, the weighted mismatch, and the weight."""
        photos, results, _ = batch
        truth, maps = network(photos, propose(*batch), photos.new_zeros(len(photos)))
        squares = [(x - truth).square().mean(1, keepdim=True) for x in (photos, results)]
        found = BlurMaps.of(maps)
        return torch.cat(
            [F.avg_pool2d(torch.cat(squares, 1), CELL), found.weight * found.mismatch, found.weight], 1
        )

    size = 2 if device.type == "cpu" else MOST_WINDOWS
    batches = list(zip(*(x.split(size) for x in (photos, results, kernels)), strict=True))
    cells = torch.cat(list(parallel_map(errors, batches, device.type == "cpu")))
    before, after, _, weight = cells.mean((0, 2, 3)).tolist()
    if weight * cells[:, 0].numel() < MIN_DETAIL_CELLS:
        return Verdict()
    gain_db = 10 * math.log10((before + 1e-9) / (after + 1e-9))
    if DOUBTFUL_GAIN_DB < gain_db < MIN_GAIN_DB and beats_other_streaks(photo, motion, gamma, noise):
        gain_db = math.inf

    whole = cells.new_zeros(4, height // CELL, width // CELL)
    for (y, x), window in zip(places, cells, strict=True):
        heartbeat()
        whole[:, y.start // CELL : y.stop // CELL, x.start // CELL : x.stop // CELL] = window
    nearby = F.avg_pool2d(whole, 5, 1, 2, count_include_pad=False).split(1)
    gain = 10 * torch.log10((nearby[0] + ERROR_FLOOR) / (nearby[1] + ERROR_FLOOR))
    wrong = _ramp(gain, *LOCAL_GAINS_DB) * _ramp(nearby[2] / (nearby[3] + 1e-6), *LOCAL_MISMATCHES)
    return Verdict(gain_db, wrong if wrong.any() else None)


def _ramp(values: Tensor, zero_at: float, one_at: float) -> Tensor:
    return ((values - zero_at) / (one_at - zero_at)).clamp(0, 1)
