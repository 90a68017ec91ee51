"""How noisy a blurred photo is, read from the directions that the blur has emptied of detail."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

BLOCK = 32
MAX_BLOCKS_A_SIDE = 48
SECTORS = 6
BANDS = ((0.12, 0.28), (0.34, 0.5))  # Cycles a pixel. JPEG keeps noise in the first, not the second.
FLOOR = 3e-4


def noise_bands(image: Tensor) -> Tensor:
    """Noise amplitudes, (3,), of a (3, H, W) image: luma in both bands, chroma in the first.

    The network turns these into the noise level and the weights of the data step.
    """
    image = F.pad(image, [0, max(BLOCK - image.shape[2], 0), 0, max(BLOCK - image.shape[1], 0)], "replicate")
    step_y, step_x = (max(BLOCK // 2, side // MAX_BLOCKS_A_SIDE) for side in image.shape[1:])
    blocks = image.unfold(1, BLOCK, step_y).unfold(2, BLOCK, step_x).flatten(1, 2)
    luma, chroma = blocks.mean(0), (blocks[0] - blocks[2]) / 2

    # Clipping hides noise, so clipped blocks would make the whole photo look clean.
    usable = ((luma < 0.004) | (luma > 0.98)).float().mean((1, 2)) < 0.1
    if usable.any():
        luma, chroma = luma[usable], chroma[usable]
    luma_power, chroma_power = _power(luma), _power(chroma)
    levels = [
        _quietest(luma_power, BANDS[0]),
        _quietest(luma_power, BANDS[1]),
        _quietest(chroma_power, BANDS[0]),
    ]
    return (torch.stack(levels) + FLOOR**2).sqrt()


def _power(blocks: Tensor) -> Tensor:
    taper = torch.hann_window(BLOCK, device=blocks.device)
    window = taper[:, None] * taper
    spectrum = torch.fft.rfft2((blocks - blocks.mean((1, 2), keepdim=True)) * window)
    return spectrum.abs().square() / window.square().sum()


def _quietest(power: Tensor, band: tuple[float, float]) -> Tensor:
    """The power in each block's emptiest direction, for a block with little texture."""
    fy = torch.fft.fftfreq(BLOCK, device=power.device)[:, None]
    fx = torch.fft.rfftfreq(BLOCK, device=power.device)
    radius = torch.hypot(fy, fx)
    sector = (torch.atan2(fy, fx) / math.pi * SECTORS).round().long() % SECTORS
    members = (F.one_hot(sector, SECTORS) * ((radius >= band[0]) & (radius <= band[1]))[..., None]).flatten(
        0, 1
    )
    by_sector = power.flatten(1) @ (members / members.sum(0))
    return by_sector.amin(1).quantile(0.35)
