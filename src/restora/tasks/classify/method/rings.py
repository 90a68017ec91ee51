"""Rings at a chosen resolution, with the tables that sample, differentiate, smooth and blur them."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.tasks.classify.method.polar import spin_factors


@dataclass(frozen=True)
class Resolution:
    side: int  # Pictures are reduced to this, so that no detail falls between the samples.
    rings: int
    angles: int


class Rings:
    """Values on rings are (..., rings, angles). The disc that they cover has the radius 1."""

    def __init__(self, resolution: Resolution, thumbnail_side: int, device: torch.device) -> None:
        count, angles = resolution.rings, resolution.angles
        radii, turn = (np.arange(count) + 0.5) / count, np.arange(angles) * (2 * math.pi / angles)
        points = radii[:, None] * np.exp(1j * turn)
        apart = (np.arange(angles)[:, None] - np.arange(angles)) % angles
        self.points, self.radii = constant(points, device, torch.cfloat), constant(radii[:, None], device)
        self.cos, self.sin = constant(np.cos(turn), device), constant(np.sin(turn), device)
        # The ways in which light may change across the disc.
        self.shadings = constant(np.array([points.real, points.imag, np.abs(points) ** 2 - 0.5]), device)
        # Each sample's share of the disc's area, and its square root.
        shares = np.repeat(radii / radii.sum() / angles, angles)
        self.shares, self.root_shares = constant(shares, device), constant(np.sqrt(shares), device)
        self.outward = constant(np.gradient(np.eye(count), 1 / count, axis=0), device)
        self.along = constant(((apart == 1) * 1.0 - (apart == angles - 1)) * (angles / (4 * math.pi)), device)
        # Real and imaginary parts of each harmonic, from a ring's values.
        orders = np.arange(angles // 2)
        waves = np.exp(-1j * np.outer(turn, orders)) * np.where(orders, math.sqrt(2), 1) / angles
        self.orders, self._waves = constant(orders, device), constant(waves.view(float), device)
        self._cosines = constant(
            np.cos(np.outer(orders, turn)) * np.where(orders, 2, 1)[:, None] / angles, device
        )
        self._apart = constant(apart.ravel(), device, torch.long)
        self._ring_distances = np.subtract.outer(radii, radii)
        self._turn = np.minimum(turn, 2 * math.pi - turn)[apart]
        self._smoothers: dict[tuple[float, float], tuple[Tensor, Tensor]] = {}
        ratio = thumbnail_side / resolution.side
        distances = (np.arange(resolution.side)[:, None] + 0.5) * ratio - 0.5 - np.arange(thumbnail_side)
        self._reduction = constant(_gaussian(distances, 0.7 * ratio), device)

    def reduced(self, planes: Tensor) -> Tensor:
        """Square pictures, (..., side, side), smoothed and reduced for sampling."""
        return self._reduction @ (planes @ self._reduction.T)

    def sample(self, images: Tensor, centres: Tensor, arms: Tensor) -> Tensor:
        """Rings, (B, C, K * rings, angles), of `images`, (B, C, side, side).

        `centres` and `arms` are complex, (B, K), in shares of the side from the middle. An arm leads from the centre
        to the disc's edge, at its first angle.
        """
        points = torch.addcmul(2 * centres[..., None, None], 2 * arms[..., None, None], self.points)
        grid = torch.view_as_real(points).flatten(1, 2)
        return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)

    def harmonics(self, values: Tensor, orders: int) -> Tensor:
        """The first harmonics, (..., rings, orders), scaled so that their powers sum to the disc's variance."""
        flat = values.flatten(-2)
        weighted = (flat - (flat @ self.shares)[..., None]) * (self.root_shares * len(self.cos) ** 0.5)
        return torch.view_as_complex(
            (weighted.view(values.shape) @ self._waves[:, : 2 * orders]).unflatten(-1, (-1, 2))
        )

    def gradient(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The slopes in x and in y, where x is along the first angle."""
        outward, along = self.outward @ values, values @ self.along / self.radii
        return self.cos * outward - self.sin * along, self.sin * outward + self.cos * along

    def spin_matrices(self, spins: Tensor) -> Tensor:
        """The matrices, (..., angles, angles), that blur rings by spins of these radians."""
        kernels = spin_factors(self.orders, spins.view(-1, 1)) @ self._cosines
        return kernels.gather(1, self._apart.expand(len(kernels), -1)).view(*spins.shape, *self.along.shape)

    def smoothed(self, values: Tensor, radial: float, angular: float) -> Tensor:
        """`values` under a Gaussian whose deviations are a share of the radius, and radians."""
        if (radial, angular) not in self._smoothers:
            self._smoothers[radial, angular] = (
                constant(_gaussian(self._ring_distances, radial), values.device),
                constant(_gaussian(self._turn, angular), values.device),
            )
        across, along = self._smoothers[radial, angular]
        return across @ (values @ along)


rings_at = cache(Rings)


def _gaussian(distances: np.ndarray, deviation: float) -> np.ndarray:
    weights = np.exp(-0.5 * (distances / deviation) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers are slow.
    return np.asarray(weights / weights.sum(1, keepdims=True))
