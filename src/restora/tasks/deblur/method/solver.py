"""The unrolled solver: data steps and network stages in turn. Training and serving both run this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.compute.precision import precision_of
from restora.tasks.deblur.method.data_step import Blur, Effort, data_step, mix_channels
from restora.tasks.deblur.method.drift import Drift
from restora.tasks.deblur.method.light import raised

TOE = 5e-4  # Light below this counts as black, since the gamma curve's slope is infinite at 0.
# The network works in luma and two chroma axes, which are less correlated than red, green and blue.
OPPONENT = ((0.5, 0.5, 0.5), (1.0, 0.0, -1.0), (1.0, -2.0, 1.0))
CORRECTION = ((0.4, 0.4, 0.4), (0.4, 0.0, -0.8), (0.4, -0.4, 0.4))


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
    drift: Drift = field(default_factory=Drift)  # The network sees all of its maps where the scene lay.


def solve(
    network: Any, observation: Observation, efforts: Sequence[tuple[Effort, Effort]]
) -> Iterator[Tensor]:
    """Yield each stage's estimate, (B, 3, H, W). Values pass 1 where the scene outshone the sensor.

    `network` is a `DeblurNetwork` or its TorchScript form. `efforts` are each stage's, for `data_step`.
    """
    noise = network.noise(observation.bands, observation.length).detach()
    regularization = network.stiffness(noise, observation.bands, observation.length, observation.gamma)
    noise, gamma = noise.view(-1, 1, 1, 1), observation.gamma.view(-1, 1, 1, 1)
    scale = 0.4 * noise.sqrt()  # Errors of about this size keep the network's inputs near 1.

    light = raised(observation.image + 1e-6, gamma)
    clipped = ((observation.image - 0.96) / 0.025).clamp_(0, 1)
    shares, any_clipped = 1 - 0.97 * clipped, observation.drift.to_scene(_grey(clipped))
    greatest, unseen = shares.amax(1, keepdim=True), 1 - observation.drift.to_scene(observation.inside)
    weight = measured = observation.inside * greatest
    shares /= greatest  # A channel that alone is clipped stays as it is.
    per_noise = raised(observation.image + 0.05, 1 - gamma).mul_(observation.inside / (gamma * noise))
    constants = torch.cat([torch.log(noise / 0.01) / 2, gamma - 1.6], 1).expand(
        -1, -1, *observation.streak.shape[2:]
    )
    context = [observation.streak, constants, 2 * _halved(_grey(observation.start)) - 1, _halved(unseen)]
    to_opponent = constant(OPPONENT, light.device) / scale[:, 0]
    from_opponent = constant(CORRECTION, light.device) * scale[:, 0]
    precision, exponent = precision_of(network.stages), 1 / gamma
    toe_slope = (TOE ** (exponent - 1) * exponent).clamp(max=4)

    estimate, memory = observation.start, light.new_zeros(1, dtype=precision)
    log_trust = -2 * torch.maximum(any_clipped, unseen)
    for stage in range(regularization.shape[1]):
        current = raised(estimate.clamp(min=0) + 1e-6, gamma)
        residual = light - observation.blur.forward(current)
        # A clipped pixel is only a lower bound on the light.
        residual = residual.addcmul(clipped, residual.clamp(max=0), value=-1)
        step, explained = data_step(
            observation.blur, shares * residual, weight, regularization[:, stage], log_trust, efforts[stage]
        )
        step = _encode(current + step, exponent, toe_slope) - raised(current + TOE, exponent)
        proposal = estimate + step

        misfit = _grey(explained.sub_(residual.detach()).mul_(per_noise)).neg_()
        detail = [
            mix_channels(to_opponent, _high_pass(proposal)),
            mix_channels(to_opponent, step),
            _squash(observation.drift.to_scene(misfit)),
            any_clipped,
        ]
        levels = [2 * _halved(_grey(proposal)) - 1, _halved(log_trust) / 2]
        maps, memory = network(
            stage, _channels_last(detail, precision), _channels_last(context + levels, precision), memory
        )

        correction, gate, confidence, outlier_score = maps.float().split([3, 1, 1, 1], 1)
        estimate = proposal.addcmul(step, torch.tanh(gate)).add_(mix_channels(from_opponent, correction))
        log_trust = 2.5 * torch.tanh(confidence)
        # Outliers get a low weight in the next data step. A score of 0 gives a weight of about 1.
        weight = measured * 1.12 * torch.sigmoid(2 - 2 * observation.drift.to_photo(outlier_score))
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


def _encode(light: Tensor, exponent: Tensor, toe_slope: Tensor) -> Tensor:
    """The gamma curve, carried on as a straight line below black."""
    return raised(light.clamp(min=0) + TOE, exponent).addcmul(light.clamp(max=0), toe_slope)


def _high_pass(image: Tensor) -> Tensor:
    """`image` less its mean over 4 by 4 pixels."""
    total = F.pad(image, [1, 2, 1, 2], mode="circular")
    for gap in (1, 2):
        total = total[..., gap:, :] + total[..., :-gap, :]
        total = total[..., gap:] + total[..., :-gap]
    return image.sub(total, alpha=1 / 16)


def _grey(image: Tensor) -> Tensor:
    return mix_channels(image.new_full((1, 3), 1 / 3), image)


def _halved(image: Tensor) -> Tensor:
    rows = image[..., ::2, :] + image[..., 1::2, :]  # Several times faster than `avg_pool2d`.
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def _squash(x: Tensor) -> Tensor:
    return x * torch.rsqrt(1 + x.square() / 25)


def _channels_last(parts: list[Tensor], precision: torch.dtype) -> Tensor:
    return torch.cat([part.to(precision) for part in parts], 1).contiguous(memory_format=torch.channels_last)
