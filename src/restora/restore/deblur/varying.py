"""Blur that changes across a tile, at a cost that hardly grows with its length.

Within a small block, the kernels are nearly mixtures of a few basis kernels. So each block is
convolved with each of its basis kernels by FFT, and the results are mixed pixel by pixel. Two basis
kernels share each FFT, as the real and the imaginary part of one.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.restore.deblur.fourier import fast_side, transform
from restora.restore.deblur.kernels import rasterise
from restora.restore.deblur.local_wiener import LocalWiener
from restora.restore.deblur.motion import PROBE_STEP, Paths, grid, probes, widest
from restora.restore.deblur.patches import Axis, Patches

BLOCK_DRIFT_PX = 2.0  # How far a path's end may move across one block.
MIN_BLOCK, MAX_BLOCK = 40, 96
FILTER_DRIFT_PX = 1.5  # The same, from one window of the Wiener filter to the next.
MIN_OVERLAP, MAX_STEP = 32, 190
MAX_NODES = 7  # Exact kernels along a block's side; the mixture is interpolated between them.
MAX_RANK = 12


class VaryingBlur:
    """The blur of a (1, C, height, width) tile that is black beyond its edges.

    `tolerance` is the RMS error allowed in a kernel's smoothed shape; kernels sum to 1.
    """

    def __init__(self, paths: Paths, height: int, width: int, tolerance: float, device: torch.device) -> None:
        extent, slope = _survey(paths, height, width, device)
        block = min(max(BLOCK_DRIFT_PX / (slope + 1e-9), MIN_BLOCK, extent / 2), max(MAX_BLOCK, 4 * extent))
        rows, columns = math.ceil(height / block), math.ceil(width / block)
        tall, wide = math.ceil(height / rows), math.ceil(width / columns)
        nodes = min(3 + math.ceil(3 * slope * block), MAX_NODES)

        inner = torch.linspace(0, 1, nodes, device=device)
        across = (torch.arange(columns, device=device)[:, None] * wide + inner * (wide - 1)).flatten()
        by_row = [paths(grid(row * tall + inner * (tall - 1), across)) for row in range(rows)]
        # Move the paths so that they start at 0: each block's window then starts where they do.
        low = torch.stack([offsets.amin((0, 1)) for offsets, _ in by_row]).amin(0).floor()
        high = torch.stack([offsets.amax((0, 1)) for offsets, _ in by_row]).amax(0).ceil()
        (left, top), (span_x, span_y) = low.long().tolist(), (high - low).long().tolist()
        factors = []
        for offsets, weights in by_row:  # All rows' kernels at once can take gigabytes.
            kernels = rasterise(low - offsets, weights, span_y + 1, span_x + 1)
            kernels = kernels.expand(nodes * len(across), -1, -1).unflatten(0, (nodes, columns, nodes))
            factors.append(_factorise(kernels.transpose(0, 1).flatten(1, 2), tolerance))
        basis, mixture, ranks = (torch.stack(part) for part in zip(*factors, strict=True))

        self.windows = Patches(
            Axis(height, top, tall, rows, fast_side(tall + span_y)),
            Axis(width, left, wide, columns, fast_side(wide + span_x)),
            device,
        )
        self.blocks = Patches(Axis(height, 0, tall, rows, tall), Axis(width, 0, wide, columns, wide), device)
        self.terms = []  # For each group of blocks: the flipped kernels' spectra, and their shares.
        for group in self.windows.groups:
            rank = 2 * math.ceil(int(ranks[group].max()) / 2)
            spectra = _paired(basis[group, :, :rank]) / math.prod(self.windows.size)
            (size_y, size_x) = self.windows.size
            spectra = transform(F.pad(spectra, [0, size_x - span_x - 1, 0, size_y - span_y - 1]))
            shares = mixture[group, :, :rank].flatten(0, 1).unflatten(2, (nodes, nodes))
            shares = F.interpolate(shares, (tall, wide), mode="bilinear", align_corners=True)
            shares = _paired(shares.unflatten(0, (-1, columns))).conj().resolve_conj()
            self.terms.append(
                list(
                    zip(
                        spectra,
                        spectra.conj().resolve_conj(),
                        shares,
                        shares.conj().resolve_conj(),
                        strict=True,
                    )
                )
            )
        overlap = max(MIN_OVERLAP, round(extent))
        step = max(round(min(FILTER_DRIFT_PX / (slope + 1e-9), MAX_STEP)), 2 * overlap)
        self.filter = LocalWiener(paths, height, width, step, overlap, device)

    def forward(self, sharp: Tensor) -> Tensor:
        (tall, wide), total = self.blocks.size, self.blocks.canvas(sharp)
        windows = self.windows.cut(sharp)
        for group, terms in zip(self.windows.groups, self.terms, strict=True):
            spectrum = transform(windows[group].to(torch.cfloat, memory_format=torch.contiguous_format))
            for _, kernel, _, share in terms:
                blurred = transform(spectrum * kernel, inverse=True)[..., :tall, :wide]
                self.blocks.add_to(total, blurred.mul_(share).real, group)
        return self.blocks.trimmed(total)

    def adjoint(self, blurred: Tensor) -> Tensor:
        (tall, wide), total = self.blocks.size, self.windows.canvas(blurred)
        blocks = self.blocks.cut(blurred)
        for group, terms in zip(self.windows.groups, self.terms, strict=True):
            window = blocks.new_zeros(*blocks[group].shape[:3], *self.windows.size, dtype=torch.cfloat)
            spectra = []
            for kernel, _, share, _ in terms:
                window[..., :tall, :wide].copy_(blocks[group]).mul_(share)
                spectra.append(transform(window).mul_(kernel))
            self.windows.add_to(total, transform(sum(spectra[1:], spectra[0]), inverse=True).real, group)
        return self.windows.trimmed(total)

    def wiener(self, stiffness: Tensor, log_trust: Tensor) -> Callable[[Tensor], Tensor]:
        return self.filter.wiener(stiffness, log_trust)


def _survey(paths: Paths, height: int, width: int, device: torch.device) -> tuple[float, float]:
    """The widest path's extent in pixels, and how fast paths change, in pixels a pixel."""
    points = probes(height, width, device)
    offsets, _ = paths(points.flatten(0, 1))
    extent = widest(offsets)
    if len(offsets) == 1:
        return extent, 0.0
    offsets = torch.view_as_complex(offsets[:, :: max(offsets.shape[1] // 16, 1)].contiguous()).unflatten(
        0, points.shape[:2]
    )
    return extent, max(float(offsets.diff(dim=axis).abs().max()) for axis in (0, 1)) / PROBE_STEP


def _factorise(kernels: Tensor, tolerance: float) -> tuple[Tensor, Tensor, Tensor]:
    """Split kernels (N, nodes, h, w) into bases (N, R, h, w), mixtures (N, R, nodes) and ranks needed (N,).

    The first basis kernel is the mean and the rest sum to zero, so flat areas stay exactly flat.
    """
    mean = kernels.mean(1, keepdim=True)
    changes = kernels - mean
    # Photos hold mostly low frequencies, so those decide which changes matter.
    smooth = F.avg_pool2d(changes, 2, stride=1, padding=1).flatten(2)
    energy, directions = torch.linalg.eigh(smooth @ smooth.transpose(1, 2))
    ranks = 1 + (energy.cumsum(1) > tolerance**2 * kernels.shape[1]).sum(1)
    mixture = directions.flip(-1)[..., : MAX_RANK - 1].transpose(1, 2)
    basis = (mixture @ changes.flatten(2)).unflatten(2, kernels.shape[2:])
    return torch.cat([mean, basis], 1), F.pad(mixture, [0, 0, 1, 0], value=1), ranks


def _paired(planes: Tensor) -> Tensor:
    """From (rows, columns, 2 R, h, w) to complex (R, rows, columns, 1, h, w)."""
    planes = planes.movedim(2, 0)[:, :, :, None]
    return torch.complex(planes[::2], planes[1::2]).contiguous()
