"""Scoring a frame against its stack, which takes two passes: one to summarize the stack, and one to compare."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from restora.compute.precision import precision_of
from restora.compute.tiling import Box
from restora.tasks.fuse.method import first_interface
from restora.tasks.fuse.method.cues import Cues, Summary, cues_of, features_of, summary_of
from restora.tasks.fuse.method.pyramid import part_at
from restora.tasks.fuse.method.scores import Scores, scores_of

# A stack with dimmer highlights, such as 12 bits stored in 16, is scored as if it had these.
WELL_EXPOSED = 0.6
# Averaging only two frames lowers noise little, and blurs whatever has moved. So a pair's choice is sharpened by
# this gain, and its bands are split only where the network is sure. Both were chosen on the Lytro and MFFW pairs.
PAIR_GAIN = 2.0


class Scorer:
    """Call `add` for every tile of every frame, and then `scores`. Boxes are in the pixels of the result."""

    def __init__(self, network: Any, shape: Sequence[int], count: int, peak: float) -> None:
        self.network, self.shape, self.count = network, shape, count
        self.gain = max(WELL_EXPOSED / peak, 1)
        self.is_first = network.interface.version == 1
        self.summary: list[Summary] = []  # From level 1 on.

    def cues(self, levels: list[Tensor], bands: list[Tensor]) -> list[Cues]:
        if self.is_first:
            return first_interface.cues_of(levels[0], self.gain)
        return cues_of(levels, bands, self.gain)

    def add(self, cues: list[Cues], inner: Box, core: Box) -> None:
        """Take in the part `inner` of a tile's `cues`, which lies at `core`."""
        for level, whole in enumerate(cues, 1):
            own = summary_of(Cues(*(part_at(x, inner, level) for x in whole)))
            if level > len(self.summary):
                size = [side >> level for side in self.shape]
                self.summary.append(Summary(*(x.new_zeros((*x.shape[:2], *size)) for x in own)))
                self.summary[-1].highest.fill_(-torch.inf)
            highest, *means = (part_at(x, core, level) for x in self.summary[level - 1])
            torch.maximum(highest, own.highest, out=highest)
            for mean, value in zip(means, own[1:], strict=True):
                mean.add_(value, alpha=1 / self.count)

    def finish(self) -> Tensor:
        """Free the summary. Return, at level 2, the logarithm of the sharpest frame's lead over the typical one."""
        stack, self.summary = self.summary[1], []
        return stack.highest[0, 1] - stack.energies[0, 1]

    def scores(self, cues: list[Cues], box: Box) -> Scores:
        describe = first_interface.features_of if self.is_first else features_of
        features = [
            describe(own, Summary(*(part_at(x, box, level) for x in stack)))
            .to(precision_of(self.network))
            .contiguous(memory_format=torch.channels_last)
            for level, (own, stack) in enumerate(zip(cues, self.summary, strict=True), 1)
        ]
        if self.is_first:
            return first_interface.scores_of(self.network(features))
        output = self.network(features)
        del features
        scores = scores_of(output)
        if self.count == 2:
            scores.bands[0].mul_(PAIR_GAIN)
            scores.split.square_()
        return scores
