"""Simulating the pictures that a spinning camera would take, for training."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

ANGLE_STEP = math.radians(2)
NOISE = 0.01


class SpinSimulator:
    """Blurs square pictures by a rotation about their middle, of up to `max_angle` radians either way."""

    def __init__(self, side: int, max_angle: float = math.pi / 2) -> None:
        self.side, self.steps = side, round(max_angle / ANGLE_STEP)
        self.matrices_by_angle: dict[tuple[int, bool], Tensor] = {}

    def blur(self, images: Tensor, steps: int, centred: bool = False) -> Tensor:
        """Blur `images`, (B, C, side, side), by a rotation through `steps` times `ANGLE_STEP`."""
        if (steps, centred) not in self.matrices_by_angle:
            self.matrices_by_angle[steps, centred] = self._matrix(steps, centred).to(images.device)
        columns = images.flatten(0, 1).flatten(1).T
        return (self.matrices_by_angle[steps, centred] @ columns).T.reshape(images.shape)

    def simulate(
        self, images: Tensor, rng: np.random.Generator, min_steps: int = 5, centred: bool = False
    ) -> Tensor:
        """Blur each eighth of a batch by a random angle of at least `min_steps` steps, and add noise."""
        angles = rng.integers(min_steps, self.steps + 1, 8) * rng.choice([-1, 1], 8)
        parts = [
            self.blur(part, int(steps), centred) for part, steps in zip(images.chunk(8), angles, strict=False)
        ]
        noise = torch.from_numpy(rng.standard_normal(images.shape, np.float32)).to(images.device)
        return torch.cat(parts).add_(noise, alpha=NOISE).clamp_(0, 1)

    def _matrix(self, steps: int, centred: bool) -> Tensor:
        side, count = self.side, 2 * abs(steps) + 1
        angles = ((torch.arange(count) + 0.5) / count - 0.5 * centred) * steps * ANGLE_STEP
        middle = (side - 1) / 2
        arms = torch.view_as_complex(torch.cartesian_prod(*[torch.arange(side) - middle] * 2).flip(1))
        at = (torch.view_as_real(arms[:, None] * torch.exp(1j * angles)) + middle).clamp(0, side - 1.001)
        (x, y), (right, down) = at.long().unbind(2), at.frac().unbind(2)
        matrix = torch.zeros(side * side, side * side)
        for row, share_y in ((y, 1 - down), (y + 1, down)):
            for column, share_x in ((x, 1 - right), (x + 1, right)):
                matrix.scatter_add_(1, row * side + column, share_x * share_y / count)
        return matrix.to_sparse()


def reframe(images: Tensor, rng: np.random.Generator, amount: float, turn: bool = False) -> Tensor:
    """Zoom and shift `images`, (B, C, H, W), at random by about `amount` of the side. `turn` rotates them too."""
    count = len(images)
    angles, zooms = rng.uniform(0, 2 * math.pi, count) * turn, np.exp(rng.normal(0, 2 * amount, count))
    cos, sin, shifts = zooms * np.cos(angles), zooms * np.sin(angles), rng.normal(0, amount, (2, count))
    matrices = torch.from_numpy(
        np.array([[cos, -sin, shifts[0]], [sin, cos, shifts[1]]]).transpose(2, 0, 1)
    ).to(images)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def as_on_a_line(images: Tensor, simulator: SpinSimulator, rng: np.random.Generator, amount: float) -> Tensor:
    """Frames of `images`, (B, C, side, side), with every change that should not make them strangers to their class.

    Their framing varies by about `amount` of the side. So do their exposure, shading, tint and noise, in proportion.
    """
    count, channels, side, _ = images.shape

    def normal(deviation: float, *shape: int) -> Tensor:
        return torch.from_numpy(rng.standard_normal(shape, np.float32)) * deviation

    ramp, (across, down) = torch.linspace(-1, 1, side), normal(3 * amount, 2, count, 1, 1, 1)
    light = normal(4 * amount, count, 1, 1, 1) + normal(amount, count, channels, 1, 1)
    images = (reframe(images, rng, amount) * (light + across * ramp + down * ramp[:, None]).exp()).clamp(0, 1)
    steps = rng.integers(0, simulator.steps + 1, 8)
    # A camera blurs light, and a drawing program stored values.
    parts = zip(images.chunk(8), steps.tolist(), (2.2, 2.2, 2.2, 1.0) * 2, strict=False)
    blurred = torch.cat([simulator.blur(part**gamma, step) ** (1 / gamma) for part, step, gamma in parts])
    return (blurred + normal(NOISE, count, 1, 1, 1) * normal(1, *images.shape)).clamp(0, 1)
