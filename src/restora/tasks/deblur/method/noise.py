"""Estimating a blurred photo's noise from the directions in which the blur has erased all detail."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.tasks.deblur.method.fourier import power_of

BLOCK = 32
MAX_BLOCKS_PER_SIDE = 48
SECTORS = 6
# In cycles per pixel. JPEG keeps the noise in the first band, but not in the second.
BANDS = ((0.12, 0.28), (0.34, 0.5))
FLOOR = 3e-4


def noise_bands(image: Tensor) -> Tensor:
    """Noise amplitudes, (3,), of a (3, H, W) image: luma in both bands, chroma in the first.

    The network turns these into the noise level and the weights of the data step.
    """
    if min(image.shape[1:]) < BLOCK:
        below, right = (max(BLOCK - side, 0) for side in image.shape[1:])
        image = F.pad(image, [0, right, 0, below], "replicate")
    step_y, step_x = (max(BLOCK // 2, side // MAX_BLOCKS_PER_SIDE) for side in image.shape[1:])
    blocks = image.unfold(1, BLOCK, step_y).unfold(2, BLOCK, step_x).flatten(1, 2)
    luma, chroma = blocks.mean(0), (blocks[0] - blocks[2]) / 2
    power = _power(torch.stack([luma, chroma])).flatten(2)
    by_sector = (power @ constant(_sector_means(), image.device)).unflatten(2, (len(BANDS), SECTORS))
    # The power in each block's emptiest direction: for luma and then chroma, in each band.
    quietest = by_sector.amin(3).mT.flatten(0, 1)[:3]

    # Clipping hides noise, so clipped blocks would make the whole photo look clean.
    usable = ((luma < 0.004) | (luma > 0.98)).float().mean((1, 2)) < 0.1
    quietest = quietest.masked_fill(usable.any() & ~usable, torch.nan)
    # A low quantile selects blocks with little texture.
    return (quietest.nanquantile(0.35, dim=1) + FLOOR**2).sqrt()


def _power(blocks: Tensor) -> Tensor:
    taper = np.hanning(BLOCK + 1)[:-1]
    window = constant(np.outer(taper, taper) / np.square(taper).sum(), blocks.device)
    return power_of(torch.fft.rfft2((blocks - blocks.mean((-2, -1), keepdim=True)) * window))


@cache
def _sector_means() -> np.ndarray:
    """The matrix, (frequencies, bands * SECTORS), that averages a spectrum over each sector of each band."""
    fy, fx = np.fft.fftfreq(BLOCK)[:, None], np.fft.rfftfreq(BLOCK)
    radius = np.hypot(fy, fx).reshape(-1, 1)
    sector = (np.arctan2(fy, fx) / np.pi * SECTORS).round().reshape(-1, 1) % SECTORS
    members = np.hstack(
        [(sector == np.arange(SECTORS)) & (low <= radius) & (radius <= high) for low, high in BANDS]
    )
    return np.asarray(members / members.sum(0), np.float32)
