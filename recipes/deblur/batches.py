"""Blurred and sharp pairs, made on the fly.

Each crop is made to wrap round seamlessly and is blurred by one wrapping kernel. The solver then
behaves on it as it does deep inside a large photo, and no pixel is spent on a margin.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recipes.deblur.camera import record, relight
from recipes.deblur.uniform_blur import UniformBlur
from recipes.photos import Photos
from restora.tasks.deblur.method.kernels import rasterise
from restora.tasks.deblur.method.noise import noise_bands
from restora.tasks.deblur.method.solver import Observation, streak_channels, streak_length

# Each row has the crops' side, the batch size, the shortest and longest blur, and the share of batches.
SHAPES = ((64, 8, 0.5, 26, 0.5), (96, 4, 8, 48, 0.38), (160, 2, 30, 110, 0.12))
SEAM = 12
PATH_POINTS = 256


class Batch(NamedTuple):
    image: Tensor  # (B, 3, H, W). This and the next four are as in `Observation`.
    inside: Tensor
    length: Tensor
    bands: Tensor
    gamma: Tensor
    kernels: Tensor  # (B, H, W), the blur as metadata reports it, with its errors.
    streak: Tensor  # (B, 3)
    sharp: Tensor  # (B, 3, H, W); passes 1 in highlights.
    noise: Tensor  # (B,), the true standard deviation.
    rounds: int  # The number of iterations in each data step.

    def observation(self) -> Observation:
        half = self.image.shape[2] // 2
        return Observation(
            image=self.image,
            start=self.image,
            inside=self.inside,
            blur=UniformBlur(self.kernels),
            streak=self.streak[..., None, None].expand(-1, -1, half, half),
            length=self.length,
            bands=self.bands,
            gamma=self.gamma,
        )


def draw_batch(photos: Photos, rng: np.random.Generator) -> Batch:
    side, count, shortest, longest, _ = SHAPES[rng.choice(len(SHAPES), p=[shape[4] for shape in SHAPES])]
    sharp = _tensor([relight(_seamless(photos.crop(side + SEAM, rng)), rng) for _ in range(count)])
    curved = rng.random(count) < 0.4
    paths = [camera_path(rng.uniform(shortest, longest), bent, rng) for bent in curved]
    true = as_points(paths)
    reported = as_points(
        [with_metadata_errors(path, bent, rng) for path, bent in zip(paths, curved, strict=True)]
    )
    weights = torch.full((PATH_POINTS,), 1 / PATH_POINTS)

    gamma = torch.tensor(rng.choice([1.0, 2.2], count, p=[0.3, 0.7]), dtype=torch.float32)
    curve_error = np.where(rng.random(count) < 0.15, rng.uniform(0.8, 1.15, count), 1)
    curve = (gamma * torch.from_numpy(curve_error).float()).view(-1, 1, 1, 1)
    ideal = UniformBlur(rasterise(true, weights, side, side)).forward(sharp**curve).clamp(min=0) ** (
        1 / curve
    )
    image = _tensor([record(crop.permute(1, 2, 0).contiguous().numpy(), rng) for crop in ideal])
    noise = (image - ideal.clamp(max=1)).square().mean((1, 2, 3)).sqrt().clamp(min=5e-4)
    bands = torch.stack([noise_bands(crop) for crop in image])

    streak = streak_channels(reported, weights)
    length = streak_length(streak)
    inside = torch.ones(count, 1, side, side)
    for index in np.flatnonzero(rng.random(count) < 0.25):
        _cut_frame(image[index], inside[index], int(length[index]), rng)
    kernels = rasterise(reported, weights, side, side)
    # Serving runs as many iterations as a tile needs, so the network must not depend on one number.
    rounds = int(rng.choice([2, 3, 4, 7], p=[0.3, 0.35, 0.2, 0.15]))
    return Batch(image, inside, length, bands, gamma, kernels, streak, sharp, noise, rounds)


def _seamless(crop: np.ndarray) -> np.ndarray:
    fade = np.linspace(0, 1, SEAM + 2, dtype=np.float32)[1:-1, None, None]
    for _ in range(2):
        crop = np.concatenate([fade * crop[:SEAM] + (1 - fade) * crop[-SEAM:], crop[SEAM:-SEAM]]).swapaxes(
            0, 1
        )
    return crop


def camera_path(length: float, curved: bool, rng: np.random.Generator) -> np.ndarray:
    """A camera's path as complex offsets: straight, or curved at a changing speed as a hand's is."""
    time = np.linspace(0, 1, PATH_POINTS)
    velocity = np.ones(PATH_POINTS, complex)
    if curved:
        cycles = np.arange(1, 7)[:, None]
        swings = (rng.normal(size=(6, 1)) + 1j * rng.normal(size=(6, 1))) / cycles ** rng.uniform(0.5, 2)
        velocity += rng.uniform(0.2, 2.5) * (
            swings * np.cos(np.pi * cycles * time + rng.uniform(0, 7, (6, 1)))
        ).sum(0)
    path = np.cumsum(velocity) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    path -= path.mean()
    path *= length / (12**0.5 * path.std())
    if rng.random() < (0.4 if curved else 0.05):  # A measured kernel holds the lens's softness too.
        path += rng.uniform(0.2, 0.7) * (rng.normal(size=PATH_POINTS) + 1j * rng.normal(size=PATH_POINTS))
    return path


def with_metadata_errors(path: np.ndarray, curved: bool, rng: np.random.Generator) -> np.ndarray:
    """Return the path as metadata would report it, at times with the small errors that refinement leaves."""
    if rng.random() < (0.35 if curved else 0.75):
        return path
    if curved and rng.random() < 0.6:  # A measured kernel has some of its weight in the wrong place.
        stray = (rng.random(PATH_POINTS) < rng.uniform(0, 0.1)) * rng.uniform(0.1, 0.8) * path.std()
        path = path + (stray + rng.uniform(0, 0.4)) * (
            rng.normal(size=PATH_POINTS) + 1j * rng.normal(size=PATH_POINTS)
        )
    size = rng.choice([0.02, 0.05, 0.1], p=[0.55, 0.35, 0.1])
    bend = np.cos(np.linspace(0, 2 * np.pi, PATH_POINTS)) * complex(
        *rng.normal(0, 0.2 * size * path.std(), 2)
    )
    return path * np.exp(complex(rng.normal(0, size), rng.normal(0, size / 2))) + bend


def _cut_frame(image: Tensor, inside: Tensor, length: int, rng: np.random.Generator) -> None:
    """Hide a band as if it lay beyond the frame's edge, and fill it from its borders as a tile's margin is filled."""
    if rng.random() < 0.5:
        image, inside = image.transpose(1, 2), inside.transpose(1, 2)
    width = min(length + 6, image.shape[1] // 3)
    top = int(rng.integers(1, image.shape[1] - width))
    fade = torch.linspace(0, 1, width)[:, None]
    image[:, top : top + width] = image[:, top - 1, None].lerp(image[:, top + width, None], fade)
    inside[:, top : top + width] = 0


def _tensor(images: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous()


def as_points(paths: list[np.ndarray]) -> Tensor:
    return torch.view_as_real(torch.from_numpy(np.stack(paths))).float()
