"""Adding the finest detail of luma to a result that was solved at half size."""

from dataclasses import dataclass
from math import log
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.compute.parallel import parallel_map
from restora.compute.sizes import sizes_for
from restora.compute.tiling import TILE_SHARE, batches
from restora.tasks.deblur.method.data_step import mix_channels
from restora.tasks.deblur.method.light import raised
from restora.tasks.deblur.method.solver import OPPONENT

MAX_STEP = 12  # In the units of `Enlarged.unit`. A larger step is the ringing of a clipped light.


@dataclass(frozen=True)
class Enlarged:
    """A photo's result so far. Its full size may lack the last row or column of twice the half size."""

    photo: Tensor  # (3, H, W)
    solved: Tensor  # (3, h, w)
    result: Tensor  # (3, H, W), which is `solved` enlarged.
    step: Tensor  # (H, W), from `fine_step`.
    gamma: float
    noise: float

    @property
    def unit(self) -> float:
        """The size of a typical error, which keeps the network's inputs near 1."""
        return 0.4 * self.noise**0.5


def features_of(enlarged: Enlarged, rows: slice) -> Tensor:
    """The network's input, (1, 10, h, w), for these rows of the half size."""
    solved = enlarged.solved[None, :, rows]
    gamma = enlarged.gamma
    whole = slice(2 * rows.start, 2 * rows.stop)
    grey = solved.mean(1, keepdim=True)
    shown = enlarged.photo[None, :, whole][..., ::2, ::2].mean(1, keepdim=True)
    # A dark detail has the noise of the brighter streaks that lay over it.
    slope = raised(torch.maximum(grey, shown).add_(0.05), gamma - 1).mul_(gamma * enlarged.unit)
    step = (
        F.pixel_unshuffle(evened(enlarged.step[None, whole])[None], 2).div_(slope).clamp_(-MAX_STEP, MAX_STEP)
    )
    detail = mix_channels(constant(OPPONENT, solved.device) / enlarged.unit, solved - _mean_of_nine(solved))
    noise = torch.full_like(grey, log(enlarged.noise / 0.005))
    return torch.cat([step, detail, 2 * grey - 1, 4 * (shown - grey), noise], 1)


def with_fine_detail(network: Any, enlarged: Enlarged) -> Tensor:
    """Add the detail to `enlarged.result`, in place. `network` is a `DetailNetwork` or its TorchScript form."""
    (_, tall, wide), result = enlarged.solved.shape, enlarged.result
    device, halo = next(network.parameters()).device, network.interface.halo + 1

    def add(rows: slice) -> None:
        top = max(rows.start - halo, 0)
        change = network(features_of(enlarged, slice(top, rows.stop + halo)).to(device))[0]
        part = result[:, 2 * rows.start : 2 * rows.stop]
        change = change[:, 2 * (rows.start - top) :][:, : part.shape[1], : part.shape[2]]
        part.add_(change.to(part.device), alpha=enlarged.unit).clamp_(0, 1)

    most = round(sizes_for(device).strip_pixels * TILE_SHARE.get())
    list(parallel_map(add, batches(tall, wide, most), device.type == "cpu"))
    return result


def evened(planes: Tensor) -> Tensor:
    """(C, H, W), with its last row and column repeated if their number is odd."""
    below, right = (side % 2 for side in planes.shape[1:])
    return F.pad(planes, [0, right, 0, below], mode="replicate") if below or right else planes


def _mean_of_nine(image: Tensor) -> Tensor:
    padded = F.pad(image, [1, 1, 1, 1], mode="replicate")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:]).div_(9)
