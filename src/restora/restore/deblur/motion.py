"""Every source of motion as one thing: the path that each pixel's view took across the scene."""

import cmath
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import torch
from torch import Tensor

SCALE_ERROR = 0.15  # Typical errors of metadata, as shares of the blur's length.
SHIFT_ERROR = 0.08
POINTS_A_PIXEL = 3
PROBE_STEP = 16

Paths = Callable[[Tensor], tuple[Tensor, Tensor]]  # As `Motion.paths`.


class Motion(Protocol):
    def paths(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Offsets, (N, S, 2), and weights, (S,), for pixels (N, 2), all as x, y.

        ``blurred(p)`` is the weighted mean of ``sharp(p + offset)``. N is 1 if all paths are alike.
        """


class Correctable(Motion, Protocol):
    def nudged(self, errors: Sequence[float], streak: complex) -> Self:
        """This motion, corrected in scale, across its typical `streak` (x + iy) and along it.

        Each of the three `errors` is in units of its typical size.
        """


@dataclass(frozen=True)
class RigidMotion:
    """A turn about a centre and a shift, both at a steady rate."""

    rotation: float = 0.0
    center: tuple[float, float] = (0.0, 0.0)
    shift: tuple[float, float] = (0.0, 0.0)
    start: float = -0.5  # When the exposure starts, in exposures from the moment to restore.

    def paths(self, points: Tensor) -> tuple[Tensor, Tensor]:
        arms = torch.complex(*points.unbind(1)) - complex(*self.center)
        if not self.rotation:
            arms = arms[:1]
        times, weights = instants(
            abs(self.rotation) * float(arms.abs().max()) + math.hypot(*self.shift), points
        )
        times = times + self.start
        turn = torch.expm1(1j * self.rotation * times)
        return torch.view_as_real(turn * arms[:, None] + times * complex(*self.shift)), weights

    def nudged(self, errors: Sequence[float], streak: complex) -> Self:
        scale, extra = _scale_and_shift(errors, streak)
        shift = scale * complex(*self.shift) + extra
        return replace(self, rotation=scale * self.rotation, shift=(shift.real, shift.imag))


@dataclass(frozen=True)
class FieldMotion:
    """Each pixel's own straight displacement, ``scale * field + shift``, centred on the pixel."""

    field: Tensor  # (H, W, 2)
    scale: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)

    def paths(self, points: Tensor) -> tuple[Tensor, Tensor]:
        x, y = points.round().long().to(self.field.device).unbind(1)
        height, width, _ = self.field.shape
        moves = self.field[y.clamp(0, height - 1), x.clamp(0, width - 1)].to(points.device)
        moves = self.scale * moves + moves.new_tensor(self.shift)
        times, weights = instants(float(moves.norm(dim=1).max()), points)
        return (times[:, None] - 0.5) * moves[:, None], weights

    def nudged(self, errors: Sequence[float], streak: complex) -> Self:
        scale, extra = _scale_and_shift(errors, streak)
        shift = scale * complex(*self.shift) + extra
        return replace(self, scale=scale * self.scale, shift=(shift.real, shift.imag))


@dataclass(frozen=True)
class KernelMotion:
    """A kernel, (h, w), scaled and turned about its centre of mass.

    It holds at `center`. The camera may also have rolled as it moved: by `roll` radians for each
    pixel of the path in x and in y.
    """

    kernel: Tensor
    scale: float = 1.0
    angle: float = 0.0
    roll: tuple[float, float] = (0.0, 0.0)
    center: tuple[float, float] = (0.0, 0.0)

    def paths(self, points: Tensor) -> tuple[Tensor, Tensor]:
        kernel = self.kernel.to(points.device)
        y, x = kernel.nonzero().unbind(1)
        weights = kernel[y, x] / kernel.sum()
        offsets = torch.complex((kernel.shape[1] // 2 - x).float(), (kernel.shape[0] // 2 - y).float())
        offsets = offsets + (cmath.rect(self.scale, self.angle) - 1) * (offsets - (offsets * weights).sum())
        if not any(self.roll):
            return torch.view_as_real(offsets)[None], weights
        turns = self.roll[0] * offsets.real + self.roll[1] * offsets.imag
        arms = torch.complex(*points.unbind(1)) - complex(*self.center)
        return torch.view_as_real(offsets + 1j * turns * arms[:, None]), weights

    def nudged(self, errors: Sequence[float], streak: complex) -> Self:
        scale = self.scale * math.exp(SCALE_ERROR * errors[0] + SHIFT_ERROR * errors[2])
        return replace(self, scale=scale, angle=self.angle + SHIFT_ERROR * errors[1])


def grid(ys: Tensor, xs: Tensor) -> Tensor:
    """The points, (len(ys) * len(xs), 2) as x, y, of a grid, row by row."""
    return torch.cartesian_prod(ys.float(), xs.float()).flip(1)


def frame_grid(height: int, width: int, count: int) -> Tensor:
    """`count` by `count` points from corner to corner."""
    return grid(torch.linspace(0, height - 1, count), torch.linspace(0, width - 1, count))


def probes(height: int, width: int, device: torch.device) -> Tensor:
    """Points, (rows, columns, 2), from corner to corner and at most `PROBE_STEP` apart."""
    ys, xs = (torch.linspace(0, side - 1, side // PROBE_STEP + 2, device=device) for side in (height, width))
    return grid(ys, xs).view(len(ys), len(xs), 2)


def widest(offsets: Tensor) -> float:
    """The largest width or height of any of the paths, (N, S, 2)."""
    return float((offsets.amax(1) - offsets.amin(1)).max())


def centroids(offsets: Tensor, weights: Tensor) -> Tensor:
    """Where each path is on average, (N, 2)."""
    return weights @ offsets


def instants(length: float, like: Tensor) -> tuple[Tensor, Tensor]:
    count = 4 + math.ceil(POINTS_A_PIXEL * length)
    return (torch.arange(count, device=like.device) + 0.5) / count, like.new_full((count,), 1 / count)


def _scale_and_shift(errors: Sequence[float], streak: complex) -> tuple[float, complex]:
    return math.exp(SCALE_ERROR * errors[0]), SHIFT_ERROR * streak * complex(errors[2], errors[1])
