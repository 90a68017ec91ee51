"""Metrics of how much of its sources a fused picture preserves. They need no reference."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.parallel import parallel_map
from restora.compute.pixels import download, normalized, upload
from restora.tasks.fuse.method.placed import PlacedFrames

LEVELS = 256
LUMA = (0.299, 0.587, 0.114)
# A stack with more pixels than this is measured on evenly spaced strips that hold about as many.
MEASURED_PIXELS = 3_000_000
STRIP_ROWS, MIN_STRIPS = 8, 8


class SourceSamples:
    """The 8-bit luma of each aligned frame, in the rows that are measured."""

    def __init__(self, frames: PlacedFrames) -> None:
        (height, width), self.device, self.colours = frames.stack.shape, frames.device, frames.stack.colours
        count = max(MEASURED_PIXELS // (len(frames.used) * width * STRIP_ROWS), MIN_STRIPS)
        if count * STRIP_ROWS >= height:
            rows = np.pad(np.arange(height), 1, mode="reflect")[None]
        else:
            tops = (np.arange(count) + 0.5) * (height - STRIP_ROWS - 2) / count
            rows = tops.astype(int)[:, None] + np.arange(STRIP_ROWS + 2)
        self.rows = rows  # (strips, rows), with one more row on each side for the gradient.
        self.sources: dict[int, tuple[Tensor, Tensor | None]] = {}  # Each one's luma, and where it covers.

    def add(self, index: int, planes: Tensor, coverage: Tensor | None) -> None:
        if index not in self.sources:
            rows = upload(self.rows, self.device)
            covered = None if coverage is None else coverage[rows[:, 1:-1]] > 0
            self.sources[index] = _luma(planes[:, rows]).byte(), covered

    def luma_of(self, pixels: np.ndarray) -> Tensor:
        strips = normalized(upload(pixels[self.rows.ravel(), :, : self.colours], self.device))
        return _luma(strips.unflatten(1, self.rows.shape))


@torch.inference_mode()
def fusion_metrics(fused: np.ndarray, samples: SourceSamples) -> dict[str, float]:
    """Q^AB/F (Xydeas and Petrovic, 2000), mutual information summed over the frames, and entropy.

    All are taken of 8-bit luma, as in the literature. A frame counts only where it covers the picture.
    """
    luma = samples.luma_of(fused)
    result, result_edges = luma[:, 1:-1], _edges(luma)

    def sums_of(index: int) -> tuple[float, float, float]:
        stored, covered = samples.sources[index]
        source = stored.float()
        (strength, angle), bins = _edges(source), result.add(source[:, 1:-1], alpha=LEVELS)
        if covered is not None:
            strength *= covered
            bins.sub_(LEVELS**2).mul_(covered).add_(LEVELS**2)
        sums = torch.stack([_preserved_strength(strength, angle, *result_edges), strength.sum()])
        # This is the joint histogram. Its last bin counts the pixels that the frame does not cover.
        counts = bins.int().flatten().bincount(minlength=LEVELS**2 + 1)
        (kept, whole), joint = sums.tolist(), download(counts)[:-1].reshape(LEVELS, LEVELS)
        return kept, whole, _entropy(joint.sum(0)) + _entropy(joint.sum(1)) - _entropy(joint)

    sums = parallel_map(sums_of, sorted(samples.sources), samples.device.type == "cpu")
    kept, whole, information = map(sum, zip(*sums, strict=True))
    entropy = _entropy(download(result.byte().flatten().bincount()))
    return {"qabf": kept / whole if whole else 1.0, "mi": information, "entropy": entropy}


def _preserved_strength(
    strength: Tensor, angle: Tensor, result_strength: Tensor, result_angle: Tensor
) -> Tensor:
    weaker, stronger = torch.minimum(strength, result_strength), torch.maximum(strength, result_strength)
    same_strength = weaker.add_(1e-9).div_(stronger.add_(1e-9))
    same_angle = 1 - (angle - result_angle).abs_().mul_(2 / torch.pi)
    shares = same_strength.sub_(0.5).mul_(15).sigmoid_() * same_angle.sub_(0.8).mul_(22).sigmoid_()
    return 0.9994 * 0.9879 * shares.mul_(strength).sum()


def _luma(planes: Tensor) -> Tensor:
    shares = LUMA if len(planes) == 3 else (1,)
    grey = torch.zeros_like(planes[0])
    for plane, share in zip(planes, shares, strict=True):
        grey.add_(plane, alpha=255 * share)
    return grey.clamp_(0, 255).round_()


def _edges(strips: Tensor) -> tuple[Tensor, Tensor]:
    """The strength and angle of Sobel's gradient, in all but the first and last row of each strip."""
    padded = F.pad(strips, [1, 1], mode="reflect" if strips.shape[2] > 1 else "replicate")
    above, middle, below = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    rising, level = below - above, (below + above).add_(middle, alpha=2)
    dx = level[..., 2:] - level[..., :-2]
    dy = (rising[..., 2:] + rising[..., :-2]).add_(rising[..., 1:-1], alpha=2)
    strength = dx.square().addcmul_(dy, dy).sqrt_()
    return strength, dy.div_(dx).nan_to_num_(torch.inf, torch.inf, torch.inf).atan_()


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0].astype(np.float64) / counts.sum(dtype=np.float64)
    return float(0.0 - (shares * np.log2(shares)).sum())
