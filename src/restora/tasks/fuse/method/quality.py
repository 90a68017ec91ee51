"""Metrics of how much of its sources a fused picture preserves. They need no reference."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from restora.compute.parallel import parallel_map
from restora.compute.pixels import download, normalized, upload
from restora.compute.sizes import sizes_for
from restora.compute.tiling import strips
from restora.heartbeat import heartbeat
from restora.tasks.fuse.method.placed import LUMA, PlacedFrames, to_grey

LEVELS = 256


def fusion_metrics(
    fused: np.ndarray, frames: PlacedFrames, progress: Callable[[float], None]
) -> dict[str, float]:
    """Q^AB/F (Xydeas and Petrovic, 2000), mutual information summed over the frames, and entropy.

    All are taken of 8-bit luma, as in the literature. A frame counts only where it covers the picture.
    """
    step = sizes_for(frames.device).metric_rows
    parts = [range(len(fused))[rows] for rows in strips(len(fused), step)]
    result = _levels(to_grey(normalized(upload(fused[..., : frames.stack.colours], frames.device)), LUMA))
    heartbeat()
    result_edges = [_edges(result, rows) for rows in parts]

    def sums_of(index: int) -> tuple[float, float, float]:
        grey, coverage = frames.grey(index, LUMA)
        source = _levels(grey)
        sums = source.new_zeros(2, dtype=torch.float64)
        # This is the joint histogram. Its last bin counts the pixels that the frame does not cover.
        counts = source.new_zeros(LEVELS**2 + 1, dtype=torch.int64)
        for rows, edges in zip(parts, result_edges, strict=True):
            heartbeat()
            part, (strength, angle) = slice(rows.start, rows.stop), _edges(source, rows)
            bins = result[part].add(source[part], alpha=LEVELS)
            if coverage is not None:
                covered = coverage[part].sign()
                strength *= covered
                bins.sub_(LEVELS**2).mul_(covered).add_(LEVELS**2)
            sums += torch.stack([_preserved_strength(strength, angle, *edges), strength.sum()])
            counts += bins.int().flatten().bincount(minlength=len(counts))
        (kept, whole), joint = sums.tolist(), download(counts)[:-1].reshape(LEVELS, LEVELS)
        return kept, whole, _entropy(joint.sum(0)) + _entropy(joint.sum(1)) - _entropy(joint)

    sums = []
    for found in parallel_map(sums_of, range(len(frames)), frames.allows_parallel):
        sums.append(found)
        progress(len(sums) / len(frames))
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


def _levels(grey: Tensor) -> Tensor:
    return (255 * grey).clamp_(0, 255).round_()


def _edges(grey: Tensor, rows: range) -> tuple[Tensor, Tensor]:
    """The strength and angle of Sobel's gradient in some `rows` of `grey`, which is mirrored at its edges."""
    padded = _with_neighbours(_with_neighbours(grey, 0, rows), 1, range(grey.shape[1]))
    rising, level = padded[2:] - padded[:-2], (padded[2:] + padded[:-2]).add_(padded[1:-1], alpha=2)
    dx, dy = level[:, 2:] - level[:, :-2], (rising[:, 2:] + rising[:, :-2]).add_(rising[:, 1:-1], alpha=2)
    strength = dx.square().addcmul_(dy, dy).sqrt_()
    return strength, dy.div_(dx).nan_to_num_(torch.inf, torch.inf, torch.inf).atan_()


def _with_neighbours(x: Tensor, axis: int, span: range) -> Tensor:
    last = x.shape[axis] - 1
    before, after = min(abs(span.start - 1), last), max(last - abs(last - span.stop), 0)
    parts = (before, 1), (span.start, len(span)), (after, 1)
    return torch.cat([x.narrow(axis, *part) for part in parts], axis)


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0].astype(np.float64) / counts.sum(dtype=np.float64)
    return float(0.0 - (shares * np.log2(shares)).sum())
