"""A softmax over the stack in each band of the pyramid, summed one frame at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restora.compute.parallel import parallel_map
from restora.compute.pixels import download, quantized
from restora.compute.sizes import sizes_for
from restora.compute.tiling import Box, aligned_tiles
from restora.tasks.fuse.method.colour_noise import MIN_FRAMES, colour_correction
from restora.tasks.fuse.method.cues import chroma_of
from restora.tasks.fuse.method.pyramid import LEVELS, STRIDE, collapsed, expanded, part_at, within
from restora.tasks.fuse.method.scores import Scores
from restora.tasks.fuse.method.survey import StackSurvey

FOCUS_LEVEL = 2


@dataclass(frozen=True)
class Fused:
    pixels: np.ndarray  # (H, W, C), with alpha if a frame has it, and as deep as the deepest frame.
    # The maps below are reduced, and may reach past the picture's right and lower edges.
    # At half size, uint16: the frame with the most weight in the finest band.
    decision: np.ndarray
    share: np.ndarray  # At half size, uint8: that frame's weight, out of 255.
    # (3, h, w) at a quarter of the size: the mean and the variance of the `depth` of the frame in focus, and
    # the lead of `Scorer.finish`, which is small in a blank area.
    depth: np.ndarray
    count: int  # The frames that were used.


class WeightedTile(NamedTuple):
    """One frame within `box`. Each tensor is (1, channels, h, w), at its own level."""

    box: Box
    planes: Tensor  # With alpha, if the stack has it.
    # The first is the frame less the `split` share of its coarser bands. The others are its own bands.
    bands: list[Tensor]
    scores: Scores  # With the exponentials of `bands` and of `focus`, which are weights.


class RunningSoftmax:
    """The frames' weighted sums. Scores are bounded, so their exponentials need no running maximum."""

    def __init__(self, stack: StackSurvey, padded: Sequence[int], count: int, device: torch.device) -> None:
        def zeros(channels: int, level: int) -> Tensor:
            return torch.zeros((1, channels, padded[0] >> level, padded[1] >> level), device=device)

        self.stack, self.count = stack, count
        self.sums = [zeros(stack.colours, level) for level in range(LEVELS + 1)]
        self.totals = [zeros(1, level) for level in range(LEVELS + 1)]
        self.split, self.alpha = zeros(1, 0), zeros(1, 0) if stack.has_alpha else None
        self.chroma = zeros(2, 0) if stack.colours == 3 and count >= MIN_FRAMES else None
        self.best, self.decision = zeros(1, 1), zeros(1, 1).short()
        self.moments = zeros(3, FOCUS_LEVEL)  # Of depth, from the zeroth to the second.
        self.colour_noise = zeros(2, FOCUS_LEVEL)

    def add(self, index: int, depth: float, tile: WeightedTile) -> None:
        box, planes, (weights, split, focus, colour_noise) = tile.box, tile.planes, tile.scores
        for level, (band, weight) in enumerate(zip(tile.bands, weights, strict=True)):
            part_at(self.sums[level], box, level).addcmul_(weight, band)
            part_at(self.totals[level], box, level).add_(weight)
        part_at(self.split, box, 0).addcmul_(weights[0], split)
        if self.alpha is not None:
            part_at(self.alpha, box, 0).addcmul_(weights[0], planes[:, -1:])
        if self.chroma is not None:
            part_at(self.chroma, box, 0).add_(chroma_of(planes))
        part_at(self.colour_noise, box, FOCUS_LEVEL).addcmul_(focus, colour_noise)
        for power, moment in enumerate(part_at(self.moments, box, FOCUS_LEVEL).split(1, 1)):
            moment.add_(focus, alpha=depth**power)
        weight, best = weights[0][..., ::2, ::2].contiguous(), part_at(self.best, box, 1)
        part_at(self.decision, box, 1).masked_fill_(weight > best, index)
        torch.maximum(best, weight, out=best)

    def result(self, lead: Tensor) -> Fused:
        if not self.totals[-1].sum().isfinite():
            raise FloatingPointError("The network gave no finite result.")
        (height, width), device = self.stack.shape, self.best.device
        coarse = collapsed([x.div_(total) for x, total in zip(self.sums[1:], self.totals[1:], strict=True)])
        self.colour_noise /= self.moments[:, :1]
        boxes = aligned_tiles(height, width, sizes_for(device).stack_tile // 2, STRIDE, STRIDE)
        pixels = np.empty((height, width, self.stack.colours + self.stack.has_alpha), self.stack.dtype)

        def finish(number: int) -> None:
            core, outer = boxes[number]
            planes, target = self._planes(coarse, outer)[0, :, *within(core, outer)], pixels[core]
            target[:] = download(quantized(planes[:, : len(target), : target.shape[1]], self.stack.dtype))

        list(parallel_map(finish, range(len(boxes)), device.type == "cpu"))
        share = self.best.div_(self.totals[0][..., ::2, ::2]).mul_(255).round_().byte()
        mean, square = self.moments[0, 1:] / self.moments[0, :1]
        depth = torch.stack([mean, (square - mean.square()).clamp_(min=0), lead])
        decision = download(self.decision[0, 0]).view(np.uint16)
        return Fused(pixels, decision, download(share[0, 0]), download(depth), self.count)

    def _planes(self, coarse: Tensor, box: Box) -> Tensor:
        """The result within `box`. `coarse` is all that its bands from level 1 on add up to."""
        total = part_at(self.totals[0], box, 0)
        planes = expanded(part_at(coarse, box, 1)).mul_(part_at(self.split, box, 0))
        planes.add_(part_at(self.sums[0], box, 0)).div_(total)
        if self.chroma is not None:
            mean = part_at(self.chroma, box, 0) / self.count
            planes += colour_correction(planes, mean, part_at(self.colour_noise, box, FOCUS_LEVEL))
        return planes if self.alpha is None else torch.cat([planes, part_at(self.alpha, box, 0) / total], 1)
