"""Blurred crops that the solver has restored at half size, with what its results still lack."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from recipes.deblur.batches import PATH_POINTS, as_points, camera_path, with_metadata_errors
from recipes.deblur.camera import record, relight
from recipes.photos import Photos
from restora.tasks.deblur.method.fine_detail import features_of
from restora.tasks.deblur.method.half_size import Survey, at_half_size
from restora.tasks.deblur.method.kernels import rasterise
from restora.tasks.deblur.method.noise import noise_bands

SIDE, LENGTHS_PX = 320, (14, 64)
WEIGHTS = torch.full((PATH_POINTS,), 1 / PATH_POINTS)
RIM = 16  # At half size.
BATCH, CROP = 16, 40


class Batch(NamedTuple):
    features: Tensor  # (B, 10, h, w)
    lacking: Tensor  # (B, 1, 2 h, 2 w), the luma that the enlarged result lacks, in the network's units.


@dataclass(frozen=True)
class UniformMotion:
    offsets: Tensor  # (1, PATH_POINTS, 2)

    def paths(self, points: Tensor) -> tuple[Tensor, Tensor]:
        return self.offsets.to(points.device), WEIGHTS.to(points.device)


def examples(solver: Any, photos: Photos, count: int, seed: int, cache: Path) -> Batch:
    """They take minutes to make, so they are kept in `cache`."""
    if not cache.exists():
        made = [_example(solver, photos, np.random.default_rng([seed, index])) for index in range(count)]
        cache.parent.mkdir(parents=True, exist_ok=True)
        torch.save(
            [torch.cat(part) for part in zip(*made, strict=True)], partial := cache.with_suffix(".partial")
        )
        partial.replace(cache)
    return Batch(*torch.load(cache, mmap=True))


def draw_batch(made: Batch, rng: np.random.Generator) -> Batch:
    count, _, side, _ = made.features.shape
    places = rng.integers([count, side - CROP + 1, side - CROP + 1], size=(BATCH, 3)).tolist()
    return Batch(
        *(
            torch.stack(
                [part[at, :, k * y : k * (y + CROP), k * x : k * (x + CROP)] for at, y, x in places]
            ).float()
            for k, part in enumerate(made, 1)
        )
    )


def _example(solver: Any, photos: Photos, rng: np.random.Generator) -> Batch:
    sharp = np.ascontiguousarray(relight(photos.crop(SIDE, rng), rng))
    if rng.random() < 0.45:  # A large photo is softer, pixel for pixel, than these reduced ones.
        sharp = cv2.GaussianBlur(sharp, (0, 0), rng.uniform(0.4, 1))
    curved, gamma = rng.random() < 0.4, float(rng.choice([1, 2.2], p=[0.15, 0.85]))
    path = camera_path(np.exp(rng.uniform(*np.log(LENGTHS_PX))), curved, rng)
    reach = int(np.abs(path).max()) + 2
    kernel = rasterise(-as_points([path]) - reach, WEIGHTS, 2 * reach + 1, 2 * reach + 1)[0].numpy()
    shot = record(cv2.filter2D(sharp**gamma, -1, kernel).clip(0) ** (1 / gamma), rng)

    device = next(solver.parameters()).device
    motion = UniformMotion(as_points([with_metadata_errors(path, curved, rng)]))
    photo, truth = (
        torch.from_numpy(x).permute(2, 0, 1).contiguous().to(device) for x in (shot, sharp.clip(0, 1))
    )
    survey = Survey(0, 0, int(motion.offsets.abs().max()) + 2)
    enlarged, _ = at_half_size(solver, photo, motion, survey, noise_bands(photo), gamma)
    lacking = (truth - enlarged.result).mean(0)[None, None] / enlarged.unit
    # The rim, where the scene beyond the frame is unknown, is a far smaller share of a large photo.
    features = features_of(enlarged, slice(0, SIDE // 2))[..., RIM:-RIM, RIM:-RIM]
    return Batch(features.half().cpu(), lacking[..., 2 * RIM : -2 * RIM, 2 * RIM : -2 * RIM].half().cpu())
