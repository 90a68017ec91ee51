"""Blur that changes across a tile, at a cost that hardly grows with its length.

Within a small block, the kernels are nearly mixtures of a few basis kernels. So each block is
convolved with each of its basis kernels by FFT, and the results are mixed pixel by pixel. Two basis
kernels share each FFT, as the real and the imaginary part of one.
"""

import math
from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.compute.sizes import sizes_for
from restora.compute.tiling import batches
from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.conjugate_gradients import ChannelMap
from restora.tasks.deblur.method.fourier import fast_side, transform
from restora.tasks.deblur.method.kernels import drawing_size, rasterise
from restora.tasks.deblur.method.local_wiener import LocalWiener
from restora.tasks.deblur.method.low_rank import factorise
from restora.tasks.deblur.method.motion import PROBE_STEP, Paths, bounds, extents, grids, probes
from restora.tasks.deblur.method.patches import Axis, Patches

BLOCK_DRIFT_PX = 2.0  # How far a path's end may move across one block.
MIN_BLOCK, MAX_BLOCK = 40, 96
FILTER_DRIFT_PX = 1.5  # How far it may move from one window of the Wiener filter to the next.
MIN_OVERLAP, MAX_STEP = 32, 190
MAX_NODES = 7  # Exact kernels along a block's side; the mixture is interpolated between them.


class VaryingBlur:
    """The blur of a (1, C, height, width) tile that is black beyond its edges.

    `tolerance` is the RMS error allowed in a kernel's smoothed shape; kernels sum to 1.
    """

    def __init__(
        self, paths: Paths, height: int, width: int, tolerance: float | Tensor, device: torch.device
    ) -> None:
        extent, slope = _extent_and_slope(paths, height, width, device)
        block = min(max(BLOCK_DRIFT_PX / (slope + 1e-9), MIN_BLOCK, extent / 2), max(MAX_BLOCK, 4 * extent))
        rows, columns = math.ceil(height / block), math.ceil(width / block)
        tall, wide = math.ceil(height / rows), math.ceil(width / columns)
        nodes = min(3 + math.ceil(3 * slope * block), MAX_NODES)

        down, across = Axis(height, 0, tall, rows, tall), Axis(width, 0, wide, columns, wide)
        self.blocks = Patches(down, across, device)

        ys, xs = (axis.starts[:, None] + np.linspace(0, axis.size - 1, nodes) for axis in (down, across))
        offsets, weights = paths(constant(grids(ys, xs), device))
        # Move the paths so that they start at 0: each block's window then starts where they do.
        low, high = bounds(offsets)
        corner = low.floor()
        left, top, span_x, span_y = map(int, torch.cat([corner, high.ceil() - corner]).tolist())
        self.windows = Patches(
            Axis(height, top, tall, rows, fast_side(tall + span_y)),
            Axis(width, left, wide, columns, fast_side(wide + span_x)),
            device,
        )
        offsets = (corner - offsets).expand(rows * columns * nodes**2, -1, -1).unflatten(0, (-1, nodes**2))
        factors = _factors(offsets, weights, span_y + 1, span_x + 1, tolerance)
        basis, mixture, ranks = (part.unflatten(0, (rows, columns)) for part in factors)

        ranks_by_row = ranks.amax(1).tolist()
        spread_y, spread_x = (constant(_interpolation(nodes, side), device) for side in (tall, wide))
        self.terms = []
        for group in self.windows.groups:
            rank = 2 * math.ceil(max(ranks_by_row[group]) / 2)
            shares = spread_y @ (mixture[group, :, :rank].unflatten(3, (nodes, nodes)) @ spread_x.T)
            self.terms.append(_Terms(basis[group, :, :rank], shares, self.windows.size))
        overlap = max(MIN_OVERLAP, round(extent))
        step = max(round(min(FILTER_DRIFT_PX / (slope + 1e-9), MAX_STEP)), 2 * overlap)
        self.filter = LocalWiener(paths, height, width, step, overlap, device)

    def forward(self, sharp: Tensor) -> Tensor:
        total = self.blocks.canvas(sharp.shape[1], sharp)
        windows, blocks = self.windows.cut(sharp), self.blocks.windows(total)
        for group, terms in zip(self.windows.groups, self.terms, strict=True):
            terms.blur(windows[group], add_to=blocks[group])
        return self.blocks.trimmed(total)

    def adjoint(self, blurred: Tensor) -> Tensor:
        total, blocks = self.windows.canvas(blurred.shape[1], blurred), self.blocks.cut(blurred)
        for group, terms in zip(self.windows.groups, self.terms, strict=True):
            self.windows.add_to(total, terms.adjoint(blocks[group]), group)
        return self.windows.trimmed(total)

    def wiener(self, regularization: Tensor, log_trust: Tensor) -> ChannelMap:
        return self.filter.wiener(regularization, log_trust)


class _Terms:
    """The basis kernels, (rows, columns, R, h, w), of a group of blocks, and their shares of each pixel."""

    def __init__(self, basis: Tensor, shares: Tensor, window: tuple[int, int]) -> None:
        rows, columns, rank, tall, wide = basis.shape
        basis, shares = _paired(basis) / math.prod(window), _paired(shares)
        self.block, self.window = shares.shape[-2:], window
        self.forwards, self.adjoints = [], []  # Spectra and shares, for each batch of pairs.
        most = sizes_for(basis.device).window_pixels
        for pairs in batches(rank // 2, rows * columns * math.prod(window), most):
            spectra = transform(F.pad(basis[pairs], [0, window[1] - wide, 0, window[0] - tall]))
            self.forwards.append((spectra.conj().resolve_conj(), shares[pairs]))
            self.adjoints.append((spectra, shares[pairs].conj().resolve_conj()))

    def blur(self, windows: Tensor, add_to: Tensor) -> None:
        tall, wide = self.block
        spectrum = transform(windows.to(torch.cfloat, memory_format=torch.contiguous_format))
        for spectra, shares in self.forwards:
            blurred = transform(spectrum * spectra, inverse=True)[..., :tall, :wide]
            for term in blurred.mul_(shares).real.unbind():
                add_to.add_(term)

    def adjoint(self, blocks: Tensor) -> Tensor:
        return transform(reduce(iadd, self._adjoint_spectra(blocks)), inverse=True).real

    def _adjoint_spectra(self, blocks: Tensor) -> Iterator[Tensor]:
        tall, wide = self.block
        most, *_ = self.adjoints[0][0].shape
        zeros = blocks.new_zeros(most, *blocks.shape[:3], *self.window, dtype=torch.cfloat)
        for spectra, shares in self.adjoints:
            windows = zeros[: spectra.shape[0]]
            torch.mul(blocks, shares, out=windows[..., :tall, :wide])
            yield from transform(windows).mul_(spectra).unbind()


def _extent_and_slope(paths: Paths, height: int, width: int, device: torch.device) -> tuple[float, float]:
    """The widest path's extent in pixels, and how fast paths change, in pixels a pixel."""
    points = probes(height, width, device)
    offsets, _ = paths(points.flatten(0, 1))
    some = offsets[:, :: max(offsets.shape[1] // 16, 1)].expand(math.prod(points.shape[:2]), -1, -1)
    x, y = some.unflatten(0, points.shape[:2]).unbind(3)
    changes = [x.diff(dim=axis).hypot(y.diff(dim=axis)).max() for axis in (0, 1)]
    extent, *steps = torch.stack([extents(offsets).max(), *changes]).tolist()
    return extent, max(steps) / PROBE_STEP


def _factors(
    offsets: Tensor, weights: Tensor, height: int, width: int, tolerance: float | Tensor
) -> list[Tensor]:
    """Rasterise and `factorise` paths, (blocks, nodes, S, 2), in batches, since their kernels can take gigabytes."""
    blocks, nodes, samples, _ = offsets.shape
    each = nodes * drawing_size(samples, height, width)
    factors = []
    for batch in batches(blocks, each, sizes_for(offsets.device).kernel_pixels):
        heartbeat()
        kernels = rasterise(offsets[batch].flatten(0, 1), weights, height, width)
        factors.append(factorise(kernels.unflatten(0, (-1, nodes)), tolerance))
    return [torch.cat(parts) for parts in zip(*factors, strict=True)]


def _interpolation(nodes: int, side: int) -> np.ndarray:
    """The matrix, (side, nodes), of linear interpolation between nodes from end to end of `side` pixels."""
    return np.maximum(1 - np.abs(np.linspace(0, nodes - 1, side)[:, None] - np.arange(nodes)), 0)


def _paired(planes: Tensor) -> Tensor:
    """From (rows, columns, 2 R, h, w) to complex (R, rows, columns, 1, h, w)."""
    planes = planes.movedim(2, 0)[:, :, :, None]
    return torch.complex(planes[::2], planes[1::2]).contiguous()
