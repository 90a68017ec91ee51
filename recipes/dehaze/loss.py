"""A batch of training pairs, and what the network is to lower on it."""

from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recipes.dehaze.haze import Pair
from recipes.dehaze.sources import Sources
from restora.tasks.dehaze.method.blocks import bilinear_weights
from restora.tasks.dehaze.method.fusion import fuse_candidates, mean_colour, split_maps, transmission

BATCH = 12
# Haze that changes a photo by less than the first RMS needs no repair, and above the second it surely does.
FAINT_RMS, PLAIN_RMS = 0.015, 0.04


class Batch(NamedTuple):
    """It is compact, since it passes from a loader process to the device."""

    pixels: Tensor  # (B, H, W, 3), the hazy photos in 8 bits.
    # The loss samples every third pixel, which falls on every phase of the maps. For an early pass, every
    # eighth is enough.
    truth: Tensor  # (B, H / 3, W / 3, 7) in float16: the clear scene, the transmission and the airlight.
    coarse_truth: Tensor
    need: Tensor  # (B,), from 0 for a photo to leave alone to 1.

    @property
    def hazy(self) -> Tensor:
        return _planes(self.pixels) / 255


def draw_batch(sources: Sources, rng: np.random.Generator, factor: int = 1) -> Batch:
    examples = [_example(sources.draw(rng)) for _ in range(factor * BATCH)]
    return Batch(*map(torch.stack, zip(*examples, strict=True)))


def _example(pair: Pair) -> Batch:
    """A batch's entry for `pair`, without the first axis."""
    pixels, truth = torch.from_numpy(cv2.convertScaleAbs(pair.hazy, alpha=255)), _truth(pair, 3)
    change = (pixels[1::3, 1::3] / 255 - truth[..., :3]).square().mean().sqrt()
    return Batch(pixels, truth, _truth(pair, 8), ((change - FAINT_RMS) / (PLAIN_RMS - FAINT_RMS)).clamp(0, 1))


def batch_loss(network: Any, batch: Batch, scattering: bool = True) -> Tensor:
    """With `scattering`, the transmission and the airlight are supervised as well as the result."""
    hazy = batch.hazy
    (*early, last), logit = network(hazy)
    losses = _pass_loss(hazy, last, batch.truth, 3, scattering)
    for maps in early:
        losses = losses + 0.3 * _pass_loss(hazy, maps, batch.coarse_truth, 8, scattering)
    # The maps of a clear photo matter only when it is misjudged. More weight would leave haze in doubtful ones.
    return (losses * (0.15 + 0.85 * batch.need)).mean() + F.binary_cross_entropy_with_logits(
        logit, batch.need
    )


def _pass_loss(hazy: Tensor, maps: Tensor, truth: Tensor, step: int, scattering: bool) -> Tensor:
    """The loss of each photo, (B,)."""
    clear, true_t, true_airlight = _planes(truth).split([3, 1, 3], 1)
    weights = bilinear_weights(maps, hazy.shape[2] // maps.shape[2])[step // 2 :: step]
    mean, hazy, maps = mean_colour(hazy), _sample(hazy, step), weights @ (maps @ weights.T)
    result = fuse_candidates(hazy, maps, mean)
    error = result - clear
    # Errors in the gradient are halos and false texture, which are more visible than PSNR suggests.
    squared = error.square() + (error - error.roll((1, 1), (2, 3))).square()
    # Colour casts get extra weight for the same reason, and most where the photo is plain, as sky is.
    plain = torch.exp(-100 * (clear - clear.roll((1, 1), (2, 3))).abs().mean(1, keepdim=True))
    squared = squared + (1.5 + 4 * plain) * (error - error.mean(1, keepdim=True)).square()
    total = torch.log(squared.mean((1, 2, 3)) + 5e-4)
    # An error is more visible in the shadows. This is the luminance term of SSIM.
    total = total + 5 * (error.square() / (result.square() + clear.square() + 2e-3)).mean((1, 2, 3))
    if scattering:  # Keeps the transmission and the airlight meaning what their names say.
        haze, airlight, _, _ = split_maps(maps)
        total = total + 3 * (transmission(hazy, haze) - true_t).abs().mean((1, 2, 3))
        total = total + 3 * ((airlight - true_airlight).abs() * (1 - true_t)).mean((1, 2, 3))
    return total


def _sample(images: Tensor, step: int) -> Tensor:
    return images[..., step // 2 :: step, step // 2 :: step].contiguous()


def _truth(pair: Pair, step: int) -> Tensor:
    at = slice(step // 2, None, step)
    parts = pair.clear, pair.transmission[..., None], pair.airlight
    return torch.cat([torch.from_numpy(x)[at, at] for x in parts], 2).half()


def _planes(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2).float().contiguous()
