"""The network and the physics over a whole picture, (3, H, W), piece by piece."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.compute.memory import in_batches
from restora.compute.parallel import parallel_map
from restora.compute.sizes import sizes_for
from restora.compute.tiling import Tile, tiles
from restora.tasks.deblur.method.blind.maps import CELL, MAP_CHANNELS, PROPOSAL_CHANNELS, BlurMaps
from restora.tasks.deblur.method.blind.proposal import fit_kernels, propose

WINDOW, WINDOW_STEP = 256, 160  # Each window has one kernel. The network was trained on this size.

Corners = list[tuple[int, int]]


class Passes:
    """A photo at one size, with everything that can be run on it."""

    def __init__(
        self, network: Any, photo: Tensor, refocus: bool = False, tick: Callable[[], None] = lambda: None
    ) -> None:
        """`tick` is called after each piece of work, and may raise to stop it."""
        photo = photo.to(next(network.parameters()).device)
        self.network, self.photo, self.tick = network, photo, tick
        self.window = [min(WINDOW, side) for side in photo.shape[1:]]
        self.refocus = photo.new_full((1,), float(refocus))
        self.on_cpu = photo.device.type == "cpu"
        self.sizes = sizes_for(photo.device)

    def survey(self, proposal: Tensor | None = None) -> BlurMaps:
        (maps,) = self._tiled(lambda *inputs: [self.network.survey(*inputs)], proposal, [(MAP_CHANNELS, 1)])
        return BlurMaps.of(maps[None])

    def restore(self, proposal: Tensor | None = None) -> tuple[Tensor, BlurMaps]:
        result, maps = self._tiled(self.network, proposal, [(3, CELL), (MAP_CHANNELS, 1)])
        _, height, width = self.photo.shape
        return result[:, :height, :width].clamp_(0, 1), BlurMaps.of(maps[None])

    @cached_property
    def corners(self) -> Corners:
        """The top and left of each window that `propose` uses."""
        return self._corners(WINDOW_STEP)

    def centres(self, corners: Corners) -> Tensor:
        """The x and y of each window's middle, (N, 2)."""
        tall, wide = self.window
        return torch.tensor([[x + (wide - 1) / 2, y + (tall - 1) / 2] for y, x in corners])

    def sample_kernels(self, estimate: Tensor) -> tuple[Tensor, Tensor]:
        """Kernels fitted to `estimate` in a few windows across the photo, and those windows' centres."""
        corners = self._corners(max(WINDOW, max(self.photo.shape) // 5))
        windows = (torch.stack([x[place] for place in self._places(corners)]) for x in (self.photo, estimate))
        return fit_kernels(*windows), self.centres(corners)

    def propose(self, estimate: Tensor, kernels: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The proposal from each window's kernel, and those kernels. By default they are fitted to `estimate`."""
        (tall, wide), places = self.window, self._places(self.corners)
        weight = _bell(tall, self.photo)[:, None] * _bell(wide, self.photo)

        def solve(batch: Sequence[int]) -> tuple[Tensor, Tensor]:
            photos, estimates = (torch.stack([x[places[n]] for n in batch]) for x in (self.photo, estimate))
            used = fit_kernels(photos, estimates) if kernels is None else kernels[batch[0] : batch[-1] + 1]
            return propose(photos, estimates, used).mul_(weight), used

        count, size = len(places), self.sizes.blind_windows
        groups = [range(start, min(start + size, count)) for start in range(0, count, size)]
        total = self.photo.new_zeros(PROPOSAL_CHANNELS, *estimate.shape[1:])
        weights = torch.zeros_like(estimate[:1])
        found = []
        for group in parallel_map(lambda group: list(in_batches(solve, group, size)), groups, self.on_cpu):
            self.tick()
            for batch, (proposals, used) in group:
                found.append(used)
                for index, proposal in zip(batch, proposals, strict=True):
                    total[places[index]].add_(proposal)
                    weights[places[index]].add_(weight)
        return total.div_(weights), torch.cat(found)

    def _corners(self, step: int) -> Corners:
        tops, lefts = (window_starts(side, WINDOW, step) for side in self.photo.shape[1:])
        return list(product(tops, lefts))

    def _places(self, corners: Corners) -> list[tuple[slice, ...]]:
        tall, wide = self.window
        return [(slice(None), slice(y, y + tall), slice(x, x + wide)) for y, x in corners]

    def _tiled(
        self, method: Callable[..., Sequence[Tensor]], proposal: Tensor | None, outputs: list[tuple[int, int]]
    ) -> list[Tensor]:
        """Run `method` on tiles of whole cells. Each of its `outputs` has channels, and pixels a cell."""
        rows, columns = (math.ceil(side / CELL) for side in self.photo.shape[1:])

        stride = self.network.interface.stride

        def run(tile: Tile) -> Sequence[Tensor]:
            photo = _padded(self.photo[_place(tile, CELL)], stride)
            if proposal is None:
                return method(photo, photo.new_zeros(1, PROPOSAL_CHANNELS, *photo.shape[2:]), self.refocus)
            return method(photo, _padded(proposal[_place(tile, CELL)], stride), self.refocus)

        totals = [self.photo.new_zeros(channels, rows * size, columns * size) for channels, size in outputs]
        parts = tiles(rows, columns, self.sizes.blind_tile // CELL, self.network.interface.halo // CELL)
        for tile, results in zip(parts, parallel_map(run, parts, self.on_cpu), strict=True):
            self.tick()
            for total, result, (_, size) in zip(totals, results, outputs, strict=True):
                down, across = (
                    constant(x.repeat_interleave(size), total.device) for x in (tile.down, tile.across)
                )
                total[_place(tile, size)].addcmul_(
                    result[0, :, : len(down), : len(across)], down[:, None] * across
                )
        return totals


def _place(tile: Tile, size: int) -> tuple[slice, ...]:
    return slice(None), *(slice(part.start * size, part.stop * size) for part in (tile.rows, tile.columns))


def _padded(image: Tensor, stride: int) -> Tensor:
    return F.pad(image[None], [0, -image.shape[2] % stride, 0, -image.shape[1] % stride], mode="replicate")


def window_starts(side: int, window: int, step: int) -> list[int]:
    """Where windows start that cover `side` evenly, at most `step` apart."""
    spare = max(side - window, 0)
    count = math.ceil(spare / step)
    return [spare * index // max(count, 1) for index in range(count + 1)]


def _bell(side: int, like: Tensor) -> Tensor:
    return torch.sin(torch.pi * (torch.arange(side, device=like.device) + 0.5) / side).square()
