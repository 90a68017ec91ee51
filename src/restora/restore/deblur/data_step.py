"""The known half of the solver: the change to an estimate that best explains the blurred photo."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Blur(Protocol):
    """A linear blur of (B, 3, H, W) images that wraps round their edges."""

    def forward(self, sharp: Tensor) -> Tensor: ...

    def adjoint(self, blurred: Tensor) -> Tensor: ...

    def wiener(self, stiffness: Tensor, trust: Tensor) -> Callable[[Tensor], Tensor]:
        """An approximate inverse of ``adjoint(forward(x))`` plus the penalty of `data_step`."""


@dataclass(frozen=True)
class Effort:
    """Conjugate-gradient rounds: at least `least`, then on to `tolerance` or `most`."""

    least: int
    most: int
    tolerance: float = 0.0


def data_step(
    blur: Blur, residual: Tensor, weight: Tensor, stiffness: Tensor, trust: Tensor, effort: Effort
) -> tuple[Tensor, Tensor]:
    """Minimise ``weight * (residual - blur(step))**2`` plus a penalty on the step and its gradient.

    The first round is a Wiener solve of the residual. Later rounds correct what a Wiener filter
    cannot know: the frame's edge, clipped pixels, `trust`, and a kernel that changes from place to
    place. Each round lowers the cost, so the step cannot diverge.

    Args:
        residual: (B, 3, H, W), the photo less the blurred estimate, in linear light.
        weight: (B, 3, H, W), from 1 where the photo measured the light to 0 where it did not.
        stiffness: (B, 4), the penalty on luma, its gradient, chroma and its gradient.
        trust: (B, 1, H, W), a factor on the penalty: high where the estimate is already right.

    Returns:
        The step and the residual that is left, both (B, 3, H, W).
    """
    penalty = _penalty(stiffness, trust)
    wiener = blur.wiener(stiffness.detach(), trust.detach())

    @torch.no_grad()
    def minimise(gradient: Tensor) -> tuple[Tensor, Tensor]:
        step, explained = torch.zeros_like(gradient), torch.zeros_like(gradient)
        direction = wiener(gradient)
        progress = first = _dot(gradient, direction)
        for done in range(1, effort.most + 1):
            blurred, penalised = blur.forward(direction), penalty(direction)
            weighted = weight * blurred
            rate = progress / (_dot(blurred, weighted) + _dot(direction, penalised))
            step.addcmul_(rate, direction)
            explained.addcmul_(rate, blurred)
            if done == effort.most:
                break
            gradient = gradient.addcmul(-rate, penalised.add_(blur.adjoint(weighted)))
            filtered = wiener(gradient)
            previous, progress = progress, _dot(gradient, filtered)
            if done >= effort.least and bool((progress < effort.tolerance * first).all()):
                break
            direction = filtered.addcmul_(progress / previous, direction)
        return step, explained

    step, explained = minimise(blur.adjoint((weight * residual).detach()))
    if stiffness.requires_grad:
        # At the minimum, the derivative is one more solve of the same system: far cheaper than
        # going back through every round.
        imbalance = blur.adjoint(weight * (residual - explained)) - penalty(step)
        imbalance.register_hook(lambda pull: minimise(pull.contiguous())[0])
        step = step + (imbalance - imbalance.detach())
    return step, residual.detach() - explained


def wiener_gains(power: Tensor, stiffness: Tensor, trust: Tensor) -> tuple[Tensor, Tensor]:
    """Gains for `apply_gains`, from a kernel's power spectrum, (B, 1, H, W // 2 + 1), W even.

    A filter is the same everywhere, so it takes the geometric mean of `trust`, (B, 1, H, W).
    """
    stiffness = stiffness * trust.log().mean((2, 3)).exp()
    fy = torch.fft.fftfreq(power.shape[-2], device=power.device)[:, None]
    fx = torch.fft.rfftfreq(2 * power.shape[-1] - 2, device=power.device)
    roughness = 4 * (torch.sin(torch.pi * fy).square() + torch.sin(torch.pi * fx).square())
    luma, luma_gradient, chroma, chroma_gradient = stiffness.T[..., None, None, None]
    chroma_gain = 1 / (power + chroma + chroma_gradient * roughness)
    grey_gain = (1 / (power + luma + luma_gradient * roughness) - chroma_gain) / 3
    return torch.stack([chroma_gain] * 2, -1), torch.stack([grey_gain] * 2, -1)  # Real, imaginary.


def apply_gains(image: Tensor, gains: tuple[Tensor, Tensor]) -> Tensor:
    spectrum = torch.view_as_real(torch.fft.rfft2(image))
    filtered = (gains[0] * spectrum).addcmul_(gains[1], spectrum.sum(1, keepdim=True))
    return torch.fft.irfft2(torch.view_as_complex(filtered))


def _penalty(stiffness: Tensor, trust: Tensor) -> Callable[[Tensor], Tensor]:
    luma, luma_gradient, chroma, chroma_gradient = stiffness.T[..., None, None, None]
    across, down = (trust + trust.roll(-1, 3)) / 2, (trust + trust.roll(-1, 2)) / 2
    grey, grey_gradient = (luma - chroma) / 3, (luma_gradient - chroma_gradient) / 3

    def apply(step: Tensor) -> Tensor:
        dx, dy = across * (step - step.roll(-1, 3)), down * (step - step.roll(-1, 2))
        value, rough = trust * step, (dx + dy).sub_(dx.roll(1, 3)).sub_(dy.roll(1, 2))
        shared = grey * value.sum(1, keepdim=True) + grey_gradient * rough.sum(1, keepdim=True)
        return (chroma * value).addcmul_(chroma_gradient, rough).add_(shared)

    return apply


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((1, 2, 3), keepdim=True) + 1e-20  # A flat photo has no residual at all.
