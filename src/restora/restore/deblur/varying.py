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

from restora.restore.deblur.data_step import Blur, apply_gains, wiener_gains
from restora.restore.deblur.motion import grid
from restora.restore.deblur.operator import UniformBlur, rasterise

Paths = Callable[[Tensor], tuple[Tensor, Tensor]]  # As `Motion.paths`, in the tile's coordinates.

PROBE_STEP = 16
UNIFORM_PX = 0.05  # Paths that differ by less than this across a tile count as one.
BLOCK_DRIFT_PX = 2.0  # How far a path's end may move across one block.
MIN_BLOCK = 40
NODES = 7  # Exact kernels along a block's side; the mixture is interpolated between them.
MAX_RANK = 12
RANK_TOLERANCE = 0.004  # RMS error allowed in a kernel's smoothed shape; kernels sum to 1.


def blur_operator(paths: Paths, height: int, width: int, device: torch.device) -> Blur:
    """The operator for a tile that wraps round; its sides must be even."""
    ys, xs = (torch.linspace(0, side - 1, side // PROBE_STEP + 2, device=device) for side in (height, width))
    offsets, weights = paths(grid(ys, xs))
    drift = float((offsets - offsets[0]).abs().max())
    if drift < UNIFORM_PX:
        return UniformBlur(rasterise(offsets.mean(0, keepdim=True), weights, height, width))
    probes = offsets.view(len(ys), len(xs), -1, 2)
    slope = max(float(probes.diff(dim=axis).norm(dim=-1).max()) for axis in (0, 1)) / PROBE_STEP
    extent = float((offsets.amax(1) - offsets.amin(1)).max())
    block = max(BLOCK_DRIFT_PX / slope, MIN_BLOCK, extent / 2)
    patch = (
        None if drift < BLOCK_DRIFT_PX else 2 * next_fast_len(round(max(32, 1.5 * extent, block / 2)), True)
    )
    return VaryingBlur(paths, height, width, block, patch, device)


class Patches:
    """Equal windows on a (1, C, H, W) image that wraps round, as a batch (N, C, h, w)."""

    def __init__(self, tops: Tensor, lefts: Tensor, size: tuple[int, int], shape: tuple[int, int]) -> None:
        rows = (tops[:, None] + torch.arange(size[0], device=tops.device)) % shape[0]
        columns = (lefts[:, None] + torch.arange(size[1], device=tops.device)) % shape[1]
        self.index = (rows[:, None, :, None] * shape[1] + columns[None, :, None, :]).flatten()
        self.size, self.shape = size, shape

    def cut(self, image: Tensor) -> Tensor:
        planes = image[0].flatten(1)
        picked = planes.gather(1, self.index.expand(len(planes), -1))
        return picked.view(len(planes), -1, *self.size).transpose(0, 1)

    def paste(self, patches: Tensor) -> Tensor:
        """The adjoint of `cut`: where windows overlap, they add."""
        planes = patches.transpose(0, 1).flatten(1)
        total = planes.new_zeros(len(planes), self.shape[0] * self.shape[1])
        return total.scatter_add_(1, self.index.expand(len(planes), -1), planes).view(1, -1, *self.shape)


class VaryingBlur:
    def __init__(
        self, paths: Paths, height: int, width: int, block: float, patch: int | None, device: torch.device
    ) -> None:
        self.shape = height, width
        self.counts = rows, columns = math.ceil(height / block), math.ceil(width / block)
        self.block = tall, wide = math.ceil(height / rows), math.ceil(width / columns)
        tops, lefts = torch.arange(rows, device=device) * tall, torch.arange(columns, device=device) * wide
        inner = torch.linspace(0, 1, NODES, device=device)
        across = (lefts[:, None] + inner * (wide - 1)).flatten()
        # A row of blocks at a time: all the nodes' kernels at once can take gigabytes.
        by_row = [paths(grid(top + inner * (tall - 1), across)) for top in tops]

        # Move the paths so that they start at 0: each block's window then starts where they do.
        low = torch.stack([offsets.amin((0, 1)) for offsets, _ in by_row]).amin(0).floor()
        high = torch.stack([offsets.amax((0, 1)) for offsets, _ in by_row]).amax(0).ceil()
        span_x, span_y = (high - low + 1).long().tolist()
        bases, mixtures, ranks = zip(
            *(
                _factorise(
                    rasterise(low - offsets, weights, span_y + 1, span_x + 1)
                    .unflatten(0, (NODES, columns, NODES))
                    .transpose(0, 1)
                    .flatten(1, 2)
                )
                for offsets, weights in by_row
            ),
            strict=True,
        )
        basis, mixture = torch.cat(bases)[:, : max(ranks)], torch.cat(mixtures)[..., : max(ranks)]
        size = (
            2 * next_fast_len((tall + span_y + 1) // 2, True),
            2 * next_fast_len((wide + span_x + 1) // 2, True),
        )
        self.windows = Patches(tops + int(low[1]), lefts + int(low[0]), size, self.shape)
        self.spectra = torch.fft.rfft2(basis.transpose(0, 1)[:, :, None], s=size)  # Of the flipped kernels.
        self.conjugates = self.spectra.conj().resolve_conj()
        mixture = mixture.permute(2, 0, 1).unflatten(2, (NODES, NODES))
        self.mixture = F.interpolate(mixture, self.block, mode="bilinear", align_corners=True)[:, :, None]
        self.filter = LocalWiener(paths, height, width, patch, device)

    def forward(self, sharp: Tensor) -> Tensor:
        (tall, wide), (rows, columns) = self.block, self.counts
        spectrum = torch.fft.rfft2(self.windows.cut(sharp))
        blocks = sharp.new_zeros(*spectrum.shape[:2], tall, wide)
        for kernel, share in zip(self.conjugates, self.mixture, strict=True):
            blocks.addcmul_(share, torch.fft.irfft2(spectrum * kernel)[..., :tall, :wide])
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
        window = blocks.new_zeros(*blocks.shape[:2], *self.windows.size)
        spectrum = self.spectra.new_zeros(*blocks.shape[:2], *self.spectra.shape[-2:])
        for kernel, share in zip(self.spectra, self.mixture, strict=True):
            torch.mul(blocks, share, out=window[..., :tall, :wide])
            spectrum.addcmul_(torch.fft.rfft2(window), kernel)
        return self.windows.paste(torch.fft.irfft2(spectrum))

    def wiener(self, stiffness: Tensor) -> Callable[[Tensor], Tensor]:
        return self.filter.wiener(stiffness)


class LocalWiener:
    """A Wiener filter on half-overlapping windows that each have their own kernel.

    With `patch` None, one filter serves the whole tile.
    """

    def __init__(
        self, paths: Paths, height: int, width: int, patch: int | None, device: torch.device
    ) -> None:
        starts, tapers = [], []
        for side in (height, width):
            if patch is None or patch >= side:
                starts.append(torch.zeros(1, dtype=torch.long, device=device))
                tapers.append(torch.ones(side, device=device))
            else:
                count = round(2 * side / patch)
                starts.append(torch.arange(count, device=device) * side // count - patch // 2)
                tapers.append(torch.sin(torch.pi * (torch.arange(patch, device=device) + 0.5) / patch))
        size = len(tapers[0]), len(tapers[1])
        self.patches = Patches(starts[0], starts[1], size, (height, width))
        self.taper = tapers[0][:, None] * tapers[1]

        # The mean over several kernels has shallower zeros, so it overshoots none of them by much.
        self.power = torch.zeros(len(starts[0]) * len(starts[1]), 1, size[0], size[1] // 2 + 1, device=device)
        for down, across in ((0.3, 0.4), (0.4, 0.7), (0.6, 0.3), (0.7, 0.6)):
            points = grid((starts[0] + down * size[0]) % height, (starts[1] + across * size[1]) % width)
            self.power += torch.fft.rfft2(rasterise(*paths(points), *size))[:, None].abs().square() / 4

    def wiener(self, stiffness: Tensor) -> Callable[[Tensor], Tensor]:
        gains = wiener_gains(self.power, stiffness)
        return lambda image: self.patches.paste(
            self.taper * apply_gains(self.taper * self.patches.cut(image), gains)
        )


def _factorise(kernels: Tensor) -> tuple[Tensor, Tensor, int]:
    """Split kernels (N, nodes, h, w) into a basis (N, R, h, w), mixtures (N, nodes, R) and the rank needed.

    The first basis kernel is the mean and the rest sum to zero, so flat areas stay exactly flat.
    """
    mean = kernels.mean(1, keepdim=True)
    changes = kernels - mean
    # Photos hold mostly low frequencies, so those decide which changes matter.
    smooth = F.avg_pool2d(changes, 2, stride=1, padding=1).flatten(2)
    energy, directions = torch.linalg.eigh(smooth @ smooth.transpose(1, 2))
    negligible = int((energy.cumsum(1).amax(0) < RANK_TOLERANCE**2 * kernels.shape[1]).sum())
    mixture = directions.flip(-1)[..., : MAX_RANK - 1]
    basis = (mixture.transpose(1, 2) @ changes.flatten(2)).unflatten(2, kernels.shape[2:])
    return torch.cat([mean, basis], 1), F.pad(mixture, [1, 0], value=1), kernels.shape[1] - negligible + 1
