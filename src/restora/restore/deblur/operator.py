"""Blur as a linear operator with its adjoint."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from restora.restore.deblur.data_step import apply_gains, wiener_gains


def rasterise(offsets: Tensor, weights: Tensor, height: int, width: int) -> Tensor:
    """Kernels, (N, height, width), that average ``sharp(p + offset)`` over paths (N, S, 2).

    The origin is pixel (0, 0) and the kernel wraps round, as the FFT wants it.
    """
    corner = (-offsets).floor()
    fx, fy = (-offsets - corner).unbind(-1)
    x, y = corner.long().unbind(-1)
    kernels = offsets.new_zeros(len(offsets), height * width)
    for row, share_y in ((y, 1 - fy), (y + 1, fy)):
        for column, share_x in ((x, 1 - fx), (x + 1, fx)):
            kernels.scatter_add_(1, row % height * width + column % width, weights * share_x * share_y)
    return kernels.view(-1, height, width)


class UniformBlur:
    """One kernel an image; `kernels` is (B, H, W), from `rasterise`."""

    def __init__(self, kernels: Tensor) -> None:
        self.spectrum = torch.fft.rfft2(kernels)[:, None]
        self.conjugate = self.spectrum.conj().resolve_conj()

    def forward(self, sharp: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(sharp) * self.spectrum)

    def adjoint(self, blurred: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(blurred) * self.conjugate)

    def wiener(self, stiffness: Tensor, trust: Tensor) -> Callable[[Tensor], Tensor]:
        return partial(apply_gains, gains=wiener_gains(self.spectrum.abs().square(), stiffness, trust))
