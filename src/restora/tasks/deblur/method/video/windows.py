"""Overlapping windows, in each of which a blur is one product of spectra."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.sizes import sizes_for


class Windows:
    """Windows of `side` pixels, half a side apart, the first of which is centred on the picture's corner.

    Spectra are (..., rows, columns, side, side // 2 + 1).
    """

    def __init__(self, shape: tuple[int, int], side: int, device: torch.device) -> None:
        self.shape, self.side, self.step = shape, side, side // 2
        self.rows, self.columns = (math.ceil(length / self.step) + 1 for length in shape)
        # It is applied twice, and its squares sum to 1.
        taper = torch.sin(torch.pi * (torch.arange(side, device=device) + 0.5) / side)
        self.taper = taper[:, None] * taper
        self.down = torch.fft.fftfreq(side, device=device)
        self.across = torch.fft.rfftfreq(side, device=device)

    def halved(self) -> "Windows":
        """The same windows on a picture of half the size."""
        return Windows((self.shape[0] // 2, self.shape[1] // 2), self.step, self.taper.device)

    def spectra(self, planes: Tensor, padding: str = "replicate") -> Tensor:
        """Of `planes`, (C, H, W)."""
        (height, width), step = self.shape, self.step
        padded = F.pad(planes, [step, self.columns * step - width, step, self.rows * step - height], padding)
        pieces = padded.unfold(1, self.side, step).unfold(2, self.side, step)
        return torch.fft.rfft2(torch.mul(pieces, self.taper, out=planes.new_empty(pieces.shape)))

    def planes(self, spectra: Tensor, response: Tensor) -> Tensor:
        """The inverse of `spectra`, once they are multiplied by `response`, which has no channels."""
        # A CPU takes a few rows of windows at a time, which stay in its cache.
        count = max(sizes_for(spectra.device).window_pixels // (self.columns * self.side**2), 1)
        total = self.taper.new_zeros(len(spectra), self.rows + 1, self.step, self.columns - 1, self.step)
        top, bottom = slice(self.step), slice(self.step, None)
        for first in range(0, self.rows, count):
            rows = slice(first, first + count)
            product = spectra[:, rows] * response[rows]
            pieces = torch.fft.irfft2(product, (self.side, self.side)).transpose(2, 3)
            for row, tall in ((first, top), (first + 1, bottom)):
                band = total[:, row : row + pieces.shape[1]]
                band.addcmul_(pieces[:, :, tall, 1:, top], self.taper[tall, None, top])
                band.addcmul_(pieces[:, :, tall, :-1, bottom], self.taper[tall, None, bottom])
        return total[:, 1:].flatten(3).flatten(1, 2)[:, : self.shape[0], : self.shape[1]]

    def blur(self, streaks: Tensor, bends: Tensor, longest_px: float) -> Tensor:
        """The spectra of the paths that `ShotBlur` describes, from fields of (rows, columns, 2)."""
        count = math.ceil(longest_px) + 2
        moments = (torch.arange(count, device=streaks.device) + 0.5) / count - 0.5
        x, y = (streaks[..., None] * moments + bends[..., None] * (moments * moments - 1 / 12)).unbind(2)
        weights = self._taper_makeup(x, y)[..., None] / count
        down = -2 * torch.pi * self.down[:, None] * y[:, :, None]
        across = -2 * torch.pi * x[..., None] * self.across
        return torch.complex(down.cos(), down.sin()) @ torch.complex(
            weights * across.cos(), weights * across.sin()
        )

    def _taper_makeup(self, x: Tensor, y: Tensor) -> Tensor:
        """The two tapers weaken light that moves by `x` and `y` within a window. This factor makes up for it."""
        x, y = (torch.pi / self.side * part.abs().clamp(max=self.side / 2) for part in (x, y))
        kept_x, kept_y = ((1 - part / torch.pi) * part.cos() + part.sin() / torch.pi for part in (x, y))
        return 1 / (kept_x * kept_y)

    def roughness(self) -> Tensor:
        """The power of the gradient filter at each frequency."""
        return 4 * (
            torch.sin(torch.pi * self.down[:, None]).square() + torch.sin(torch.pi * self.across).square()
        )

    def means(self, plane: Tensor) -> Tensor:
        """Each window's mean, (rows, columns, C), of planes, (C, h, w), that cover the picture at any size."""
        cells = F.adaptive_avg_pool2d(plane, (self.rows - 1, self.columns - 1))
        return F.avg_pool2d(F.pad(cells, [1, 1, 1, 1], "replicate"), 2, 1).permute(1, 2, 0)

    def spread(self, values: Tensor) -> Tensor:
        """The windows' `values`, (rows, columns, C), at each pixel, (C, H, W)."""
        size = (self.rows - 1) * self.step + 1, (self.columns - 1) * self.step + 1
        planes = F.interpolate(
            values.permute(2, 0, 1)[None].contiguous(), size, mode="bilinear", align_corners=True
        )
        return planes[0, :, : self.shape[0], : self.shape[1]]
