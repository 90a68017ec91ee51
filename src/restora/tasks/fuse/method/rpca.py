"""Robust PCA of an image, block by block: what a low rank cannot explain is fine detail."""

import torch
from torch import Tensor

from restora.heartbeat import heartbeat

BLOCK = 16
ROUNDS = 3
RANK = 2


def sparse_part(image: Tensor) -> Tensor:
    """The sparse part of (B, 1, H, W), whose sides are multiples of `BLOCK`.

    This is inexact ALM (Lin, Chen and Ma, 2010), stopped after `ROUNDS`, with a truncated SVD.
    """
    count, _, height, width = image.shape
    tiled = image.view(count, height // BLOCK, BLOCK, width // BLOCK, BLOCK).transpose(2, 3)
    blocks = tiled.reshape(-1, BLOCK, BLOCK)
    blocks = blocks - blocks.mean((1, 2), keepdim=True)
    threshold = 0.1 * _norm(blocks)  # The method's 1 / mu.
    sparse, multiplier = torch.zeros_like(blocks), torch.zeros_like(blocks)  # Its Y / mu.
    for _ in range(ROUNDS):
        heartbeat()
        target = blocks + multiplier
        rest = target - _shrink_singular_values(target - sparse, threshold)
        bound = threshold / BLOCK**0.5
        multiplier = rest.clamp(-bound, bound)
        sparse = rest - multiplier
        threshold, multiplier = threshold / 2, multiplier / 2
    return sparse.view(tiled.shape).transpose(2, 3).reshape(image.shape)


def _shrink_singular_values(blocks: Tensor, threshold: Tensor) -> Tensor:
    """The first `RANK` singular components, by power iteration, each less `threshold`."""
    rest, low_rank = blocks, torch.zeros_like(blocks)
    for _ in range(RANK):
        right = rest[:, 2:3] + rest[:, -4:-3] / 2
        left = (rest * right).sum(2, keepdim=True)
        left = left / _norm(left)
        right = (rest * left).sum(1, keepdim=True)
        low_rank.addcmul_(left, right * (1 - threshold / _norm(right)).clamp(min=0))
        rest = rest.addcmul(left, right, value=-1)
    return low_rank


def _norm(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12
