"""The meaning of the focus network's output."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.tasks.fuse.method.pyramid import LEVELS, expanded

# Scores stay within this bound, so that their exponentials can be summed over a stack without overflow.
MAX_SCORE = 16.0
# The output has four channels for each of three maps at level 1, and one for each of the others.
OUTPUTS = 3 * 4 + (LEVELS - 1) + 3
SPLIT, COLOUR_NOISE = slice(8, 12), slice(-2, None)


class Scores(NamedTuple):
    """What the network says of one frame. Each is (B, channels, h, w)."""

    bands: list[Tensor]  # The frame's score in each band, at that band's level.
    # At level 0, from 0 to 1. At 0 a pixel is taken whole from the frames with the best finest band, which
    # keeps a seam exact. At 1 each band comes from its own best frames.
    split: Tensor
    focus: Tensor  # At level 2, the score of being in focus.
    # At level 2, from 0 to 1: how far the colour in each of the two finest bands is only noise.
    colour_noise: Tensor


def scores_of(output: Tensor) -> Scores:
    # This is MAX_SCORE * tanh(4 * output / MAX_SCORE), which a CPU computes much faster by the sigmoid.
    eased = output.to(torch.float32, memory_format=torch.contiguous_format).mul(8 / MAX_SCORE).sigmoid_()
    fine, coarse, focus, colour_noise = eased.sub(0.5).mul_(2 * MAX_SCORE).split([12, LEVELS - 1, 1, 2], 1)
    finest, second, split = F.pixel_shuffle(fine, 2).split(1, 1)
    others = [F.avg_pool2d(score, 2**index) for index, score in enumerate(coarse.split(1, 1))]
    return Scores(
        [expanded(finest), second, *others], expanded(split.sigmoid()), focus, colour_noise.sigmoid()
    )
