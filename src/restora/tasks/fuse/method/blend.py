"""The fused picture: each band of detail is taken from the frames that the network scores highest in it.

No single frame is right beside a near object, since the frame that shows the background sharp also shows the
object's blur over it. The fine bands there come from that frame, and the coarse ones from the frame in which
the object is sharp.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.parallel import lanes, parallel_map
from restora.compute.sizes import sizes_for
from restora.compute.tiling import Box, aligned_tiles
from restora.tasks.fuse.method.cues import Cues
from restora.tasks.fuse.method.filled import FilledFrames
from restora.tasks.fuse.method.placed import PlacedFrames
from restora.tasks.fuse.method.pyramid import (
    STRIDE,
    bands_of,
    expanded,
    gaussian_pyramid,
    part_at,
    reduced,
    within,
)
from restora.tasks.fuse.method.quality import SourceSamples
from restora.tasks.fuse.method.scores import Scores
from restora.tasks.fuse.method.scoring import Scorer
from restora.tasks.fuse.method.softmax import FOCUS_LEVEL, Fused, RunningSoftmax, WeightedTile

# This is subtracted from the fine bands' scores where a frame has no pixels. It exceeds any difference between
# real scores, and still leaves a weight that float32 can hold.
UNCOVERED_PENALTY = 48.0
# Sharpening the softmax of depth keeps frames that are nearly in focus from pulling it to the stack's middle.
DEPTH_GAIN, MAX_DEPTH_SCORE = 2.0, 32.0
SUMMARIZED = 0.4  # The share of the work that the first pass is.

T = TypeVar("T")


class Tile(NamedTuple):
    """A part of one frame, with a halo. Each tensor is (1, channels, h, w)."""

    planes: Tensor
    half: Tensor  # Its colours at level 1.
    bands: list[Tensor]  # From level 1 on.
    cues: list[Cues]
    coverage: Tensor | None

    def to(self, dtype: torch.dtype) -> "Tile":
        """With its pixels in `dtype`."""
        bands, coverage = [band.to(dtype) for band in self.bands], self.coverage
        coverage = None if coverage is None else coverage.to(dtype)
        return Tile(self.planes.to(dtype), self.half.to(dtype), bands, self.cues, coverage)


@torch.inference_mode()
def blend(
    network: Any,
    frames: PlacedFrames,
    progress: Callable[[float], None],
    samples: SourceSamples | None = None,
) -> Fused:
    """`network` is a `FocusNetwork` or its TorchScript form. The order of the frames does not matter.

    `samples` is shown each frame, so that the metrics need no pass of their own.
    """
    stack, used, on_cpu = frames.stack, frames.used, frames.device.type == "cpu"
    padded = [side + -side % STRIDE for side in stack.shape]
    size = sizes_for(frames.device).stack_tile
    if not frames.allows_parallel and on_cpu:  # Several tiles are in memory beside the sums of a large frame.
        size = size * 5 // 8
    boxes = aligned_tiles(*stack.shape, size, network.interface.stride, network.interface.halo)
    scorer, filled = Scorer(network, padded, len(used), stack.peak), FilledFrames(frames)
    kept: dict[int, list[Tile]] = {}
    # Float16 has three bits more than an 8-bit frame.
    kept_type = torch.float16 if frames.allows_caching and stack.dtype == np.uint8 else torch.float32

    def tiles_of(index: int) -> Callable[[int], Tile]:
        if index in kept:
            return kept.pop(index).__getitem__
        planes, coverage = filled.planes(index)
        if samples:
            samples.add(index, planes[: stack.colours], coverage)

        def tile(number: int) -> Tile:
            part = _padded(planes, boxes[number][1])
            levels = gaussian_pyramid(part[:, : stack.colours])
            bands = bands_of(levels)
            covered = None if coverage is None else _padded(coverage[None], boxes[number][1])
            return Tile(part, levels[1], bands[1:], scorer.cues(levels, bands), covered)

        return tile

    def cued(index: int) -> Iterator[Tile]:
        tile = tiles_of(index)
        return parallel_map(lambda at: tile(at).to(kept_type), range(len(boxes)), on_cpu)

    def weighted(index: int) -> Iterator[WeightedTile]:
        tile = tiles_of(index)
        return parallel_map(lambda at: _weighted(tile(at), scorer, *boxes[at]), range(len(boxes)), on_cpu)

    def by_frame(work: Callable[[int], Iterable[T]]) -> Iterator[tuple[int, Iterable[T]]]:
        # A frame that would be left to run alone splits its own work among the threads instead.
        together = len(used) - (len(used) % lanes() == 1) if frames.allows_parallel else 0
        yield from parallel_map(lambda index: (index, list(work(index))), used[:together])
        yield from ((index, work(index)) for index in used[together:])

    for done, (index, tiles) in enumerate(by_frame(cued), 1):
        if frames.allows_caching:
            tiles = kept[index] = list(tiles)
        for tile, (core, outer) in zip(tiles, boxes, strict=True):
            scorer.add(tile.cues, within(core, outer), core)
        del tile, tiles  # Otherwise this frame would stay in memory while the next is computed.
        progress(SUMMARIZED * done / len(used))
    softmax = RunningSoftmax(stack, padded, len(used), frames.device)
    for done, (index, parts) in enumerate(by_frame(weighted), 1):
        for part in parts:
            softmax.add(index, frames.placements[index].depth, part)
        del part, parts
        progress(SUMMARIZED + (1 - SUMMARIZED) * done / len(used))
    return softmax.result(scorer.finish())


def _weighted(tile: Tile, scorer: Scorer, core: Box, outer: Box) -> WeightedTile:
    scores, split, focus, colour_noise = scorer.scores(tile.cues, outer)
    focus = (DEPTH_GAIN * focus).clamp_(-MAX_DEPTH_SCORE, MAX_DEPTH_SCORE)
    if tile.coverage is not None:
        penalties = [(1 - tile.coverage.float()).square_().square_().mul_(UNCOVERED_PENALTY)]
        for _ in range(FOCUS_LEVEL):
            penalties.append(reduced(penalties[-1]))
        for score, penalty in zip([focus, *scores], [penalties[-1], *penalties], strict=False):
            score.sub_(penalty)
    finest = expanded(tile.half.float())
    for band, plane in zip(finest.split(1, 1), tile.planes.split(1, 1), strict=False):
        torch.addcmul(plane.float(), split, band, value=-1, out=band)
    inner = within(core, outer)
    weights = Scores(
        [part_at(score, inner, level).exp_() for level, score in enumerate(scores)],
        part_at(split, inner, 0),
        part_at(focus, inner, FOCUS_LEVEL).exp_(),
        part_at(colour_noise, inner, FOCUS_LEVEL),
    )
    bands = [part_at(band, inner, level) for level, band in enumerate([finest, *tile.bands])]
    return WeightedTile(core, part_at(tile.planes, inner, 0), bands, weights)


def _padded(planes: Tensor, box: Box) -> Tensor:
    """The part `box` of (C, H, W), as (1, C, h, w) with sides that are multiples of `STRIDE`."""
    part = planes[None, :, *box]
    padding = [0, -part.shape[3] % STRIDE, 0, -part.shape[2] % STRIDE]
    return F.pad(part, padding, mode="replicate") if any(padding) else part
