"""The unrolled solver: data steps and network stages in turn. Training and serving both run this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.restore.deblur.data_step import Blur, Effort, data_step

TOE = 5e-4  # Light below this counts as black: the gamma curve's slope is endless at 0.


@dataclass(frozen=True)
class Observation:
    """What is known of a batch of blurred tiles."""

    image: Tensor  # (B, 3, H, W), stored values in [0, 1]; a guess where `inside` is 0.
    start: Tensor  # (B, 3, H, W), the first estimate: the image, moved to where the scene lay.
    inside: Tensor  # (B, 1, H, W), 1 within the frame.
    blur: Blur
    streak: Tensor  # (B, 3, H / 2, W / 2), from `streak_channels`.
    length: Tensor  # (B,), the blur's typical length in pixels.
    bands: Tensor  # (B, 3), from `noise_bands`.
    gamma: Tensor  # (B,)


def solve(network: Any, seen: Observation, effort: Effort) -> Iterator[Tensor]:
    """Yield each stage's estimate, (B, 3, H, W). Values pass 1 where the scene outshone the sensor.

    `network` is a `DeblurNetwork` or its TorchScript form.
    """
    noise = network.noise(seen.bands, seen.length).detach()
    stiffness = network.stiffness(noise, seen.bands, seen.length, seen.gamma)
    noise, gamma = noise.view(-1, 1, 1, 1), seen.gamma.view(-1, 1, 1, 1)
    scale = 0.4 * noise.sqrt()  # Errors of about this size keep the network's inputs near 1.

    light = _power(seen.image + 1e-6, gamma)
    clipped = ((seen.image - 0.96) / 0.025).clamp(0, 1)
    weight = measured = seen.inside * (1 - 0.97 * clipped)
    any_clipped = clipped.mean(1, keepdim=True)
    per_noise = seen.inside / (gamma * _power(seen.image + 0.05, gamma - 1) * noise)
    constants = torch.cat([torch.log(noise / 0.01) / 2, gamma - 1.6], 1).expand(
        -1, -1, *seen.streak.shape[2:]
    )
    frame = F.avg_pool2d(torch.cat([2 * seen.image.mean(1, keepdim=True) - 1, 1 - seen.inside], 1), 2)
    context = torch.cat([seen.streak, constants, frame], 1)

    estimate, memory = seen.start, seen.image.new_zeros(1)
    trust = torch.exp(-2 * torch.maximum(any_clipped, 1 - seen.inside))
    for stage in range(stiffness.shape[1]):
        current = _power(estimate.clamp(min=0) + 1e-6, gamma)
        residual = light - seen.blur.forward(current)
        residual = residual - clipped * residual.clamp(max=0)  # A clipped pixel only says "at least".
        step, left = data_step(seen.blur, residual, weight, stiffness[:, stage], trust, effort)
        step = _encode(current + step, gamma) - _encode(current, gamma)
        proposal = estimate + step

        misfit = (left * per_noise).mean(1, keepdim=True)
        detail = [
            *_opponent(_high_pass(proposal) / scale),
            *_opponent(step / scale),
            _squash(misfit),
            any_clipped,
        ]
        levels = F.avg_pool2d(torch.cat([2 * proposal.mean(1, keepdim=True) - 1, trust.log() / 2], 1), 2)
        maps, memory = network(stage, _channels_last(detail), _channels_last([context, levels]), memory)

        luma, warm, magenta, gate, sureness, doubt = maps.split(1, 1)
        correction = torch.cat([luma + warm + magenta, luma - 2 * magenta, luma - warm + magenta], 1)
        estimate = proposal.addcmul(step, torch.tanh(gate)).addcmul(0.4 * scale, correction)
        trust = torch.exp(2.5 * torch.tanh(sureness))
        weight = measured * 1.12 * torch.sigmoid(2 - 2 * doubt)  # Low for outliers; 1 with no doubt.
        yield estimate


def streak_channels(offsets: Tensor, weights: Tensor) -> Tensor:
    """The network's motion channels, (..., 3), for paths (..., S, 2) with weights (S,).

    They hold the blur's length and its direction as a doubled angle, since a streak has no sign.
    """
    dx, dy = (offsets - (offsets * weights[:, None]).sum(-2, keepdim=True)).unbind(-1)
    xx, yy, xy = (dx * dx) @ weights, (dy * dy) @ weights, (dx * dy) @ weights
    size = torch.log1p((12 * (xx + yy)).sqrt()) / 3
    return torch.stack([size, size * (xx - yy) / (xx + yy + 1e-6), size * 2 * xy / (xx + yy + 1e-6)], -1)


def streak_length(streak: Tensor) -> Tensor:
    """The length in pixels of a straight blur with these `streak_channels`, (..., 3)."""
    return torch.expm1(3 * streak[..., 0])


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    return torch.exp(exponent * torch.log(base))  # Several times faster than a tensor `pow`.


def _encode(light: Tensor, gamma: Tensor) -> Tensor:
    """The gamma curve, carried on as a straight line below black."""
    return _power(light.clamp(min=0) + TOE, 1 / gamma) + light.clamp(max=0) * (
        TOE ** (1 / gamma - 1) / gamma
    ).clamp(max=4)


def _high_pass(image: Tensor) -> Tensor:
    total = image
    for shift, axis in ((1, 2), (-2, 2), (1, 3), (-2, 3)):
        total = total + total.roll(shift, axis)
    return image.sub(total, alpha=1 / 16)


def _opponent(image: Tensor) -> list[Tensor]:
    """Luma and two chroma axes: unlike red, green and blue, they do not move together."""
    red, green, blue = image.split(1, 1)
    outer = red + blue
    return [(outer + green) / 2, red - blue, outer.sub(green, alpha=2)]


def _squash(x: Tensor) -> Tensor:
    return x * torch.rsqrt(1 + x.square() / 25)


def _channels_last(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, 1).contiguous(memory_format=torch.channels_last)
