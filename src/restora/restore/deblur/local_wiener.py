"""A Wiener filter on overlapping windows that each have their own kernel and strength."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from restora.restore.deblur.data_step import wiener_gain
from restora.restore.deblur.fourier import fast_side, transform
from restora.restore.deblur.kernels import rasterise
from restora.restore.deblur.motion import Paths, grid
from restora.restore.deblur.patches import Axis, Patches

# Where in a window its kernels are sampled. Their mean power has shallower zeros than any one's,
# so the filter overshoots none of them by much.
SAMPLES = ((0.3, 0.4), (0.4, 0.7), (0.6, 0.3), (0.7, 0.6))


class LocalWiener:
    """Windows lie at most `step` apart, and fade into each other over `overlap` or more."""

    def __init__(
        self, paths: Paths, height: int, width: int, step: int, overlap: int, device: torch.device
    ) -> None:
        down, across = (_axis(side, step, overlap) for side in (height, width))
        self.patches = Patches(down, across, device)
        self.taper = (_taper(down, device)[:, None] * _taper(across, device)).to(torch.cfloat)
        power = torch.zeros(1, device=device)
        for y, x in SAMPLES:
            points = grid(down.starts(device) + y * down.size, across.starts(device) + x * across.size)
            spectra = transform(rasterise(*paths(points), *self.patches.size).to(torch.cfloat))
            power = power + (spectra * spectra.conj()).real / len(SAMPLES)
        self.power = power.expand(down.count * across.count, -1, -1)[:, None]

    def wiener(self, stiffness: Tensor, log_trust: Tensor) -> Callable[[Tensor], Tensor]:
        patches = self.patches
        gain = wiener_gain(self.power, stiffness, patches.cut(log_trust)[..., ::4, ::4].flatten(0, 1))
        gain = gain.div_(math.prod(patches.size)).to(torch.cfloat).unflatten(0, (patches.down.count, -1))

        def apply(image: Tensor) -> Tensor:
            """One channel, or two as the parts of a complex one."""
            paired = image.shape[1] == 2
            planes = torch.complex(*image.split(1, 1)) if paired else image.to(torch.cfloat)
            windows, total = patches.cut(planes), patches.canvas(planes)
            for group in patches.groups:
                tapered = torch.mul(windows[group], self.taper, out=planes.new_empty(windows[group].shape))
                filtered = transform(transform(tapered).mul_(gain[group]), inverse=True)
                patches.add_to(total, filtered.mul_(self.taper), group)
            return (
                torch.view_as_real(patches.trimmed(total))[:, 0]
                .movedim(3, 1)[:, : image.shape[1]]
                .contiguous()
            )

        return apply


def _axis(side: int, step: int, overlap: int) -> Axis:
    count = math.ceil(side / step)
    step = math.ceil(side / count)
    size = fast_side(step + overlap)
    return Axis(side, (step - size) // 2, step, count, size)


def _taper(axis: Axis, device: torch.device) -> Tensor:
    """Squared, those of neighbours sum to one."""
    fade = min(axis.size - axis.step, axis.step)
    inward = axis.step / 2 - (torch.arange(axis.size, device=device) + 0.5 - axis.size / 2).abs()
    return torch.sin(torch.pi / 2 * (inward / fade + 0.5).clamp(0, 1))
