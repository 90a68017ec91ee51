"""A Wiener filter on half-overlapping windows that each have their own kernel and strength."""

from collections.abc import Callable

import torch
from torch import Tensor

from restora.restore.deblur.data_step import apply_gains, wiener_gains
from restora.restore.deblur.motion import Paths, grid
from restora.restore.deblur.operator import rasterise
from restora.restore.deblur.patches import Patches

# Where in a window its kernels are sampled. Their mean power has shallower zeros than any one's,
# so the filter overshoots none of them by much.
SAMPLES = ((0.3, 0.4), (0.4, 0.7), (0.6, 0.3), (0.7, 0.6))


class LocalWiener:
    def __init__(self, paths: Paths, height: int, width: int, patch: int, device: torch.device) -> None:
        (tops, down), (lefts, across) = _windows(height, patch, device), _windows(width, patch, device)
        size = len(down), len(across)
        self.patches = Patches(tops, lefts, size, (height, width))
        self.taper = down[:, None] * across
        self.power = torch.zeros(len(tops) * len(lefts), 1, size[0], size[1] // 2 + 1, device=device)
        for y, x in SAMPLES:
            points = grid((tops + y * size[0]) % height, (lefts + x * size[1]) % width)
            self.power += torch.fft.rfft2(rasterise(*paths(points), *size))[:, None].abs().square() / len(
                SAMPLES
            )

    def wiener(self, stiffness: Tensor, trust: Tensor) -> Callable[[Tensor], Tensor]:
        patches = self.patches
        gains = [
            wiener_gains(self.power[group], stiffness, patches.cut(trust, group)) for group in patches.groups
        ]

        def apply(image: Tensor) -> Tensor:
            total = image.new_zeros(image.shape)
            for group, gain in zip(patches.groups, gains, strict=True):
                filtered = apply_gains(patches.cut(image, group).mul_(self.taper), gain)
                patches.add_to(total, filtered.mul_(self.taper), group)
            return total

        return apply


def _windows(side: int, patch: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where windows start along one axis, and their taper."""
    if patch >= side:
        return torch.zeros(1, dtype=torch.long, device=device), torch.ones(side, device=device)
    count = round(2 * side / patch)
    starts = torch.arange(count, device=device) * side // count - patch // 2
    return starts, torch.sin(torch.pi * (torch.arange(patch, device=device) + 0.5) / patch)
