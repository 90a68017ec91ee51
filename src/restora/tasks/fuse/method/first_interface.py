"""The inputs and output of focus networks of interface 1, which users trained with releases up to 0.3.

Such a network sees only grey, with RPCA's sparse part among its cues, and gives one score for whole pixels.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.tasks.fuse.method.cues import FLOOR, Cues, Summary, grey_of, smoothed
from restora.tasks.fuse.method.pyramid import LEVELS, gaussian_pyramid
from restora.tasks.fuse.method.rpca import sparse_part
from restora.tasks.fuse.method.scores import Scores

MAX_SCORE = 30.0  # Its scores have no bound of their own.


def cues_of(frame: Tensor, gain: float) -> list[Cues]:
    grey = grey_of(frame, gain)
    half = F.avg_pool2d(grey, 2)
    padded = F.pad(half, [1] * 4, mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    energies = [
        F.avg_pool2d((smoothed(grey) - grey).square(), 2),
        (smoothed(half) - half).square(),
        (across.square() + down.square()) / 16,
        sparse_part(half).square(),
    ]
    level, cues = torch.cat([*energies, half], 1), []
    for index in range(LEVELS):
        level = F.avg_pool2d(level, 2) if index else level
        cues.append(Cues(smoothed(level[:, :-1]).add_(FLOOR).log_(), level[:, -1:], level[:, :0]))
    return cues


def features_of(cues: Cues, stack: Summary) -> Tensor:
    energies, grey, _ = cues
    relative = [1.5 * (energies - stack.highest), energies - stack.energies, 40 * (grey - stack.colours)]
    eased = [x * (1 + x.square() / 9).rsqrt() for x in relative]
    return torch.cat([energies / 4 + 2.75, *eased, 4 * grey - 2], 1)


def scores_of(output: Tensor) -> Scores:
    score = output.float()
    for _ in range(4):
        score = smoothed(score)
    scores = gaussian_pyramid((2 * score).clamp_(-MAX_SCORE, MAX_SCORE))
    focus = scores[2].clone()
    return Scores(scores, torch.zeros_like(score), focus, torch.zeros_like(focus).expand(-1, 2, -1, -1))
