"""Blur that changes across a tile, at a cost that hardly grows with its length.

Within a small block, the kernels are nearly mixtures of a few basis kernels. So each block is
convolved with each of its basis kernels by FFT, and the results are mixed pixel by pixel.
"""

import math
from collections.abc import Callable

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from restora.restore.deblur.local_wiener import LocalWiener
from restora.restore.deblur.motion import PROBE_STEP, Paths, grid, probes, widest
from restora.restore.deblur.operator import rasterise
from restora.restore.deblur.patches import Patches

BLOCK_DRIFT_PX = 2.0  # How far a path's end may move across one block.
MIN_BLOCK, MAX_BLOCK = 40, 160
MIN_PATCH = 96
NODES = 7  # Exact kernels along a block's side; the mixture is interpolated between them.
MAX_RANK = 12


class VaryingBlur:
    """The blur of a (1, C, height, width) tile that wraps round; its sides must be even.

    `tolerance` is the RMS error allowed in a kernel's smoothed shape; kernels sum to 1.
    """

    def __init__(self, paths: Paths, height: int, width: int, tolerance: float, device: torch.device) -> None:
        extent, slope = _survey(paths, height, width, device)
        block = max(BLOCK_DRIFT_PX / (slope + 1e-9), MIN_BLOCK, extent / 2)
        block = min(block, max(MAX_BLOCK, 4 * extent))
        self.shape = height, width
        self.counts = rows, columns = math.ceil(height / block), math.ceil(width / block)
        self.block = tall, wide = math.ceil(height / rows), math.ceil(width / columns)
        tops, lefts = torch.arange(rows, device=device) * tall, torch.arange(columns, device=device) * wide

        inner = torch.linspace(0, 1, NODES, device=device)
        across = (lefts[:, None] + inner * (wide - 1)).flatten()
        by_row = [paths(grid(top + inner * (tall - 1), across)) for top in tops]
        # Move the paths so that they start at 0: each block's window then starts where they do.
        low = torch.stack([offsets.amin((0, 1)) for offsets, _ in by_row]).amin(0).floor()
        high = torch.stack([offsets.amax((0, 1)) for offsets, _ in by_row]).amax(0).ceil()
        span_x, span_y = (high - low).long().tolist()
        factors = []
        for offsets, weights in by_row:  # All rows' kernels at once can take gigabytes.
            kernels = rasterise(low - offsets, weights, span_y + 1, span_x + 1)
            nodes = kernels.expand(NODES * len(across), -1, -1).unflatten(0, (NODES, columns, NODES))
            factors.append(_factorise(nodes.transpose(0, 1).flatten(1, 2), tolerance))
        basis, mixture, ranks = (torch.cat(part) for part in zip(*factors, strict=True))

        size = _fast_even(tall + span_y), _fast_even(wide + span_x)
        self.windows = Patches(tops + int(low[1]), lefts + int(low[0]), size, self.shape)
        self.terms = []  # For each group of blocks: the flipped kernels' spectra, and their shares.
        for group in self.windows.groups:
            rank = int(ranks[group].max())
            spectra = torch.fft.rfft2(basis[group, :rank].transpose(0, 1), s=size)
            shares = mixture[group, :, :rank].permute(2, 0, 1).unflatten(2, (NODES, NODES))
            shares = F.interpolate(shares, self.block, mode="bilinear", align_corners=True)
            self.terms.append(list(zip(spectra[:, :, None], shares[:, :, None], strict=True)))
        self.filter = LocalWiener(paths, height, width, _fast_even(max(MIN_PATCH, round(3 * extent))), device)

    def forward(self, sharp: Tensor) -> Tensor:
        (tall, wide), (rows, columns) = self.block, self.counts
        blocks = sharp.new_zeros(rows * columns, sharp.shape[1], tall, wide)
        for group, terms in zip(self.windows.groups, self.terms, strict=True):
            spectrum = torch.fft.rfft2(self.windows.cut(sharp, group))
            for kernel, share in terms:
                blocks[group].addcmul_(share, torch.fft.irfft2(spectrum * kernel.conj())[..., :tall, :wide])
        whole = (
            blocks.unflatten(0, self.counts)
            .permute(2, 0, 3, 1, 4)
            .reshape(1, -1, rows * tall, columns * wide)
        )
        return whole[..., : self.shape[0], : self.shape[1]]

    def adjoint(self, blurred: Tensor) -> Tensor:
        (tall, wide), (rows, columns) = self.block, self.counts
        whole = F.pad(blurred, [0, columns * wide - self.shape[1], 0, rows * tall - self.shape[0]])
        blocks = whole.reshape(-1, rows, tall, columns, wide).permute(1, 3, 0, 2, 4).flatten(0, 1)
        total = blurred.new_zeros(blurred.shape)
        for group, terms in zip(self.windows.groups, self.terms, strict=True):
            window = blocks.new_zeros(*blocks[group].shape[:2], *self.windows.size)
            spectrum = terms[0][0].new_zeros(*window.shape[:3], window.shape[3] // 2 + 1)
            for kernel, share in terms:
                torch.mul(blocks[group], share, out=window[..., :tall, :wide])
                spectrum.addcmul_(torch.fft.rfft2(window), kernel)
            self.windows.add_to(total, torch.fft.irfft2(spectrum), group)
        return total

    def wiener(self, stiffness: Tensor, trust: Tensor) -> Callable[[Tensor], Tensor]:
        return self.filter.wiener(stiffness, trust)


def _survey(paths: Paths, height: int, width: int, device: torch.device) -> tuple[float, float]:
    """The widest path's extent in pixels, and how fast paths change, in pixels a pixel."""
    points = probes(height, width, device)
    offsets, _ = paths(points.flatten(0, 1))
    extent = widest(offsets)
    if len(offsets) == 1:
        return extent, 0.0
    offsets = offsets.unflatten(0, points.shape[:2])
    return extent, max(float(offsets.diff(dim=axis).norm(dim=-1).max()) for axis in (0, 1)) / PROBE_STEP


def _factorise(kernels: Tensor, tolerance: float) -> tuple[Tensor, Tensor, Tensor]:
    """Split kernels (N, nodes, h, w) into bases (N, R, h, w), mixtures (N, nodes, R) and ranks needed (N,).

    The first basis kernel is the mean and the rest sum to zero, so flat areas stay exactly flat.
    """
    mean = kernels.mean(1, keepdim=True)
    changes = kernels - mean
    # Photos hold mostly low frequencies, so those decide which changes matter.
    smooth = F.avg_pool2d(changes, 2, stride=1, padding=1).flatten(2)
    energy, directions = torch.linalg.eigh(smooth @ smooth.transpose(1, 2))
    ranks = 1 + (energy.cumsum(1) > tolerance**2 * kernels.shape[1]).sum(1)
    mixture = directions.flip(-1)[..., : MAX_RANK - 1]
    basis = (mixture.transpose(1, 2) @ changes.flatten(2)).unflatten(2, kernels.shape[2:])
    return torch.cat([mean, basis], 1), F.pad(mixture, [1, 0], value=1), ranks


def _fast_even(side: int) -> int:
    return 2 * int(next_fast_len((side + 1) // 2, real=True))
