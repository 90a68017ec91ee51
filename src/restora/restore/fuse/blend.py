"""The fused picture: a softmax over the stack, taken one frame at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.restore.fuse.cues import STRIDE, cues_of, features_of, smoothed
from restora.restore.fuse.placed import PlacedFrames
from restora.restore.tiling import TILE_SHARE

STRIP_PIXELS = 2_000_000
HALO = 4 * STRIDE
# The decision is refined: smoothed, so that no pixel decides alone, and made firmer, since a real
# frame that is nearly as sharp is seldom exactly in place.
REFINEMENTS, DECISIVENESS = 4, 2.0
UNCOVERED = 600.0  # Taken from the score where a frame is not: more than any two scores differ.

Summary = list[tuple[Tensor, Tensor]]  # At each level, the stack's highest and mean cues.


@dataclass(frozen=True)
class Fused:
    pixels: np.ndarray  # (H, W, C), with alpha if a frame has it, and as deep as the deepest frame.
    decision: np.ndarray  # (H, W) uint16: the frame with the most weight.
    share: np.ndarray  # (H, W) uint8: that frame's weight, out of 255.


@torch.inference_mode()
def blend(
    network: Any, frames: PlacedFrames, device: torch.device, progress: Callable[[float], None]
) -> Fused:
    """`network` is a `FocusNetwork` or its TorchScript form. The order of the frames does not matter."""
    stack, summary = (
        frames.stack,
        _summarise(frames, network.rpca, device, lambda share: progress(0.3 * share)),
    )
    best = torch.full(stack.shape, -torch.inf, device=device)
    total = torch.zeros_like(best)
    sums = [torch.zeros_like(best) for _ in range(stack.colours + stack.has_alpha)]
    decision = torch.zeros_like(best, dtype=torch.int16)
    for index in range(len(frames)):
        arrays, coverage = frames.planes(index)
        planes = [torch.from_numpy(plane).to(device) for plane in arrays]
        grey = planes[0] if stack.colours == 1 else (planes[0] + planes[1]).add_(planes[2]).div_(3)
        cues = _cues(grey, coverage, stack.peak, network.rpca)
        score = _scores(network, cues, summary)[: stack.shape[0], : stack.shape[1]]
        if not score.sum().isfinite():
            raise FloatingPointError("The network gave no finite result.")
        if coverage is not None:
            score = score.sub(
                (1 - torch.from_numpy(coverage).to(device)).square_().square_(), alpha=UNCOVERED
            )
        decision.masked_fill_(score > best, index)
        highest = torch.maximum(best, score)
        kept, added = best.sub_(highest).clamp_(min=-40).exp_(), score.sub_(highest).clamp_(min=-40).exp_()
        total.mul_(kept).add_(added)
        for running, plane in zip(sums, planes, strict=True):
            running.mul_(kept).addcmul_(added, plane)
        best = highest
        progress(0.3 + 0.7 * (index + 1) / len(frames))

    pixels, white = np.empty((*stack.shape, len(sums)), stack.dtype), np.iinfo(stack.dtype).max
    for channel, running in enumerate(sums):
        pixels[..., channel] = running.div_(total).clamp_(0, 1).mul_(white).round_().cpu().numpy()
    return Fused(pixels, decision.cpu().numpy().view(np.uint16), (255 / total).round_().byte().cpu().numpy())


def _summarise(
    frames: PlacedFrames, rpca: bool, device: torch.device, progress: Callable[[float], None]
) -> Summary:
    summary: Summary = []
    for index in range(len(frames)):
        grey, coverage = frames.grey(index)
        cues = _cues(torch.from_numpy(grey).to(device), coverage, frames.stack.peak, rpca)
        summary = summary or [(level.clone(), torch.zeros_like(level)) for level in cues]
        for level, (highest, mean) in zip(cues, summary, strict=True):
            torch.maximum(highest, level, out=highest)
            mean.add_(level, alpha=1 / len(frames))
        progress((index + 1) / len(frames))
    return summary


def _cues(grey: Tensor, coverage: np.ndarray | None, peak: float, rpca: bool) -> list[Tensor]:
    """A dim stack, such as 12 bits stored in 16, is scored as if it were well exposed."""
    padding = [0, -grey.shape[1] % STRIDE, 0, -grey.shape[0] % STRIDE]
    covered = None
    if coverage is not None:
        covered = F.pad(torch.from_numpy(coverage)[None, None], padding, mode="replicate")[..., ::2, ::2]
        covered = (covered > 0.25).to(grey.device)
    return cues_of(F.pad(grey[None, None], padding, mode="replicate").mul_(max(0.6 / peak, 1)), covered, rpca)


def _scores(network: Any, cues: list[Tensor], summary: Summary) -> Tensor:
    """(H, W), strip by strip: the network's layers are several times the frame's size."""
    height, width = (2 * side for side in cues[0].shape[2:])
    strips = -(
        -height
        // max(int(STRIP_PIXELS * TILE_SHARE.get()) // width, int(6 * HALO * TILE_SHARE.get()), STRIDE)
    )
    step = STRIDE * -(-height // (STRIDE * strips))
    parts = []
    for top in range(0, height, step):
        first, last = max(top - HALO, 0), top + step + HALO
        features = [
            features_of(*(x[:, :, first >> level : last >> level] for x in (own, *others)))
            for level, (own, others) in enumerate(zip(cues, summary, strict=True), 1)
        ]
        scores = network(features)
        for _ in range(REFINEMENTS):
            scores = smoothed(scores)
        parts.append(DECISIVENESS * scores[0, 0, top - first : top - first + step])
    return torch.cat(parts)
