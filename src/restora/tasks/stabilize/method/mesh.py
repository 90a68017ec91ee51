"""The mesh on which motion is measured and warps are planned. Its origin is the frame's centre."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch.nn import functional as F

from restora.heartbeat import heartbeat

PROXY_SIDE = 640
VERTICES = (7, 11)  # The number of vertices along the shorter side and along the longer one.
# The frames sampled in one call. For more, torch wakes its threads, which takes longer than the work.
SAMPLED_FRAMES = 96
OUTER_CELLS = 2  # Motion is extrapolated this far beyond the frame.


@dataclass(frozen=True)
class Mesh:
    width: int
    height: int

    @classmethod
    def for_aspect(cls, aspect: float) -> "Mesh":
        short = max(round(PROXY_SIDE / max(aspect, 1 / aspect)), 96)
        return cls(PROXY_SIDE, short) if aspect >= 1 else cls(short, PROXY_SIDE)

    @property
    def shape(self) -> tuple[int, int]:
        return VERTICES if self.width >= self.height else VERTICES[::-1]

    @property
    def half(self) -> np.ndarray:
        return np.array([self.width, self.height]) / 2

    @cached_property
    def vertices(self) -> np.ndarray:
        """(rows, columns, 2) as x, y, from edge to edge."""
        return (
            np.stack(np.meshgrid(*(np.linspace(-1, 1, count) for count in self.shape[::-1])), -1) * self.half
        )

    @cached_property
    def rim(self) -> np.ndarray:
        """(rows, columns, 2): 1 or -1 where a vertex lies on that edge of the frame, else 0."""
        return np.trunc(self.vertices / self.half * (1 + 1e-9))

    @cached_property
    def outer_half(self) -> np.ndarray:
        """Half the size of the fields that `extended` returns."""
        return self.half * (1 + 2 * OUTER_CELLS / (np.array(self.shape[::-1]) - 1))

    def extended(self, fields: np.ndarray) -> np.ndarray:
        """`fields`, (T, rows, columns, C), with more cells on every side, in which their affine part goes on."""
        rows, columns = self.shape
        flat = _extension(rows, columns) @ np.asarray(fields, np.float32).reshape(
            -1, rows * columns, fields.shape[3]
        )
        return flat.reshape(-1, rows + 2 * OUTER_CELLS, columns + 2 * OUTER_CELLS, fields.shape[3])

    def sample(self, fields: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Each of `fields`, (T, rows, columns, C), at its `points`, (T, h, w, 2), which may lie outside the frame."""
        parts = []
        for first in range(0, max(len(fields), 1), SAMPLED_FRAMES):
            heartbeat()
            some = slice(first, first + SAMPLED_FRAMES)
            planes = torch.from_numpy(self.extended(fields[some])).permute(0, 3, 1, 2)
            at = torch.from_numpy(np.asarray(points[some] / self.outer_half, np.float32))
            parts.append(F.grid_sample(planes, at, padding_mode="border", align_corners=True).numpy())
        return np.concatenate(parts).transpose(0, 2, 3, 1)

    def motion_after(self, motion: np.ndarray, warps: np.ndarray, zoom: float) -> np.ndarray:
        """The motion, at the source's scale, that is left once each frame shows what its warp points to.

        `motion[t]` leads from frame t to t + 1, so `warps`, (T, rows, columns, 2), has one more.
        """
        gap = warps[:-1] + self.sample(motion, warps[:-1]) - warps[1:]
        steps = zoom * 2 * self.half / (np.array(self.shape[::-1]) - 1)
        (a, c), (b, d) = (np.moveaxis(np.gradient(warps[1:], steps[i], axis=2 - i), -1, 0) for i in (0, 1))
        x, y = np.moveaxis(gap, -1, 0)
        return np.stack([d * x - b * y, a * y - c * x], -1) / (a * d - b * c)[..., None]


class Sampling(NamedTuple):
    """Where a plane's samples lie among the luma's pixels. Each pair is (x, y)."""

    step: tuple[int, int] = (1, 1)
    origin: tuple[float, float] = (0, 0)  # The first sample's place, from the centre of the first luma pixel.


LUMA = Sampling()


def map_factors(
    warps: np.ndarray, shape: tuple[int, int], luma: tuple[int, int], sampling: Sampling = LUMA
) -> tuple[np.ndarray, np.ndarray]:
    """Return two factors whose product, (T, 2, h, w), is the x and y in its plane of each sample of `shape`.

    The edges of `warps`, (T, rows, columns, 2), are at ±1, and `luma` is the shape of the source's luma plane.
    """
    (step_x, step_y), (left, top) = sampling
    down = _spline(warps.shape[1], shape[0], (top + 0.5) / luma[0], step_y / luma[0])
    across = _spline(warps.shape[2], shape[1], (left + 0.5) / luma[1], step_x / luma[1])
    places = ((warps + 1) * np.array(luma[::-1]) / 2 - 0.5 - sampling.origin) / sampling.step
    return down, np.moveaxis(places, 3, 1).astype(np.float32) @ across.T


@lru_cache(64)
def _spline(vertices: int, count: int, first: float, step: float) -> np.ndarray:
    spline = CubicSpline(np.linspace(0, 1, vertices), np.eye(vertices), bc_type="natural")
    return spline(first + step * np.arange(count)).astype(np.float32)


@cache
def _extension(rows: int, columns: int) -> np.ndarray:
    """The matrix that extends a flattened field: its nearest vertex's value, plus the change in its affine fit."""
    outer = np.indices((rows + 2 * OUTER_CELLS, columns + 2 * OUTER_CELLS)).reshape(2, -1).T - OUTER_CELLS
    nearest = outer.clip(0, [rows - 1, columns - 1])
    inner = np.indices((rows, columns)).reshape(2, -1).T
    slopes = np.linalg.pinv(inner - inner.mean(0))
    return (np.eye(rows * columns)[nearest @ [columns, 1]] + (outer - nearest) @ slopes).astype(np.float32)
