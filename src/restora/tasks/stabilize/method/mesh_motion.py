"""From tracks to the background's motion at each vertex of the mesh (after MeshFlow, Liu et al. 2016)."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from restora.tasks.stabilize.method.mesh import PROXY_SIDE, Mesh
from restora.tasks.stabilize.method.tracking import CELL, Tracks

# The number of RANSAC samples. This and the thresholds below were set by hand and not calibrated on held-out
# data.
HYPOTHESES = 48
TOLERANCE_PX = 2.0  # How far parallax and wobble may take a background track from the whole frame's motion.
NEIGHBOURHOOD_PX = 60  # The sigma of a vertex's neighbourhood.
NEIGHBOURS = 56
# A frame's trust rises from 0 to 1 as the total weight of its inlier tracks goes from the first to the second.
MIN_SUPPORT, FULL_SUPPORT = 5.0, 14.0
RIDGE = np.diag([1e-6, 0.02, 0.02, 0.15, 0.15, 0.15, 0.5, 0.5])


@dataclass(frozen=True)
class MeshMotion:
    """The mesh's motion for one pair of frames or, with a leading axis, for each pair in a clip."""

    motion: np.ndarray  # (rows, columns, 2)
    evidence: np.ndarray  # (rows, columns, 2): the weight of the tracks nearby, and their scatter.
    trust: np.ndarray  # From 0, for frames that could not be tracked, to 1.

    @classmethod
    def of_clip(cls, pairs: list["MeshMotion"], mesh: Mesh) -> "MeshMotion":
        motion, evidence = (
            np.array([getattr(pair, name) for pair in pairs], np.float32).reshape(-1, *mesh.shape, 2)
            for name in ("motion", "evidence")
        )
        return cls(motion, evidence, np.array([pair.trust for pair in pairs], np.float32))

    @classmethod
    def joined(cls, parts: list["MeshMotion"]) -> "MeshMotion":
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def part(self, pairs: slice | int) -> "MeshMotion":
        return MeshMotion(self.motion[pairs], self.evidence[pairs], self.trust[pairs])


def trusted_mean(values: np.ndarray, trust: np.ndarray, sigma: float, floor: float = 0.01) -> np.ndarray:
    """A Gaussian mean over time that weighs `values` by `trust`. It fades to 0 where that falls to `floor`."""
    return gaussian_filter1d(values * trust, sigma, axis=0) / (
        gaussian_filter1d(trust, sigma, axis=0) + floor
    )


class MeshFitter:
    """Fits the mesh's motion to a clip's tracks, which it must be given in order.

    `foreground` remembers which cells moved independently, so that a person who comes to fill most of the frame
    is still not taken for the background.
    """

    def __init__(self, mesh: Mesh, foreground: np.ndarray | None = None) -> None:
        self.mesh, self.rng = mesh, np.random.default_rng(0)
        self.vertices = mesh.vertices.reshape(-1, 2)
        self.vertex_terms = _terms(self.vertices)
        self.lattice = rows, columns = mesh.height // CELL, mesh.width // CELL
        centres = (
            np.indices(self.lattice).reshape(2, -1).T[:, ::-1] + 0.5 - np.array([columns, rows]) / 2
        ) * CELL
        self.near = np.linalg.norm(self.vertices[:, None] - centres, axis=2).argsort(1)[:, :NEIGHBOURS]
        self.foreground: np.ndarray = (
            np.zeros(self.lattice, np.float32) if foreground is None else foreground.copy()
        )

    def fit(self, tracks: Tracks) -> MeshMotion:
        points, moves = tracks.points.reshape(-1, 2), tracks.moves.reshape(-1, 2)
        weights = (tracks.weights * (1 - self.foreground)).ravel().astype(np.float64)
        shape, terms = (*self.mesh.shape, 2), _terms(points)
        agreed = 0.0
        if np.count_nonzero(weights) >= MIN_SUPPORT:
            model, inlier_weight = _whole_frame(
                terms, moves, weights, self._ransac_errors(points, moves, weights)
            )
            agreed = float((inlier_weight * tracks.weights.ravel()).sum())
        if agreed < max(MIN_SUPPORT, 0.2 * weights.sum()):
            self.foreground[:] = 0
            return MeshMotion(np.zeros(shape), np.zeros(shape), np.zeros(()))

        rest = moves - terms @ model
        self._update_foreground(tracks, np.abs(_complex(rest)).reshape(self.lattice))
        distance = np.abs(_complex(points)[self.near] - _complex(self.vertices)[:, None]) ** 2
        nearby = (weights * inlier_weight)[self.near] * np.exp(-distance / (2 * NEIGHBOURHOOD_PX**2))
        local, scatter = _robust_mean(_complex(rest)[self.near], nearby)
        support = nearby.sum(1)
        motion = self.vertex_terms @ model + local * (support / (support + 0.4))[:, None]
        trust = np.clip((agreed - MIN_SUPPORT) / (FULL_SUPPORT - MIN_SUPPORT), 0, 1)
        return MeshMotion(motion.reshape(shape), np.stack([support, scatter], 1).reshape(shape), trust)

    def _ransac_errors(self, points: np.ndarray, moves: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each track's distance from the similarity that most of the weight agrees with."""
        at, by = _complex(points), _complex(moves)
        first, second = self.rng.choice(len(at), (2, HYPOTHESES), p=weights / weights.sum())
        apart = at[second] - at[first]
        slope = (by[second] - by[first]) * apart.conj() / (np.abs(apart) ** 2 + 100)
        errors = np.abs(by[first, None] + slope[:, None] * (at - at[first, None]) - by)
        return errors[np.argmax(1 / (1 + (errors / TOLERANCE_PX) ** 2) @ weights)]

    def _update_foreground(self, tracks: Tracks, errors: np.ndarray) -> None:
        """Blend this frame's outliers into the foreground mask, and move the mask along the tracks."""
        own = np.clip(errors / TOLERANCE_PX - 0.5, 0, 1)
        known = self.foreground + np.where(
            tracks.weights > 0.1, 0.4 * (0.97 * own - self.foreground), -0.05 * self.foreground
        )
        y, x = np.indices(self.lattice, np.float32)
        steps = (tracks.moves / CELL).astype(np.float32)
        self.foreground = cv2.remap(
            known.astype(np.float32),
            x - steps[..., 0],
            y - steps[..., 1],
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )


def _complex(vectors: np.ndarray) -> np.ndarray:
    """(N, 2) as x + iy, without a copy. NumPy is many times faster on that than along an axis of two."""
    return np.ascontiguousarray(vectors).view(np.result_type(vectors, np.complex64))[:, 0]


def _terms(points: np.ndarray) -> np.ndarray:
    """The terms of a polynomial that models perspective, and rolling-shutter wobble in either direction."""
    x, y = (points / (PROXY_SIDE / 2)).T
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y, x * x * x, y * y * y], 1).astype(np.float64)


def _whole_frame(
    terms: np.ndarray, moves: np.ndarray, weights: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the polynomial by reweighted least squares. Return its coefficients and each track's inlier weight."""
    for _ in range(4):
        # A still scene is fitted tightly; one with parallax, more loosely.
        close = errors < 2 * TOLERANCE_PX
        typical = (weights * close) @ np.sqrt(errors) / (weights @ close + 1e-9)
        inlier_weight = (
            np.clip(1 - (errors / np.clip(8 * typical**2, 0.8, 2.5 * TOLERANCE_PX)) ** 2, 0, 1) ** 2
        )
        weighted = terms.T * (weights * inlier_weight)
        model = np.linalg.solve(weighted @ terms + 0.3 * RIDGE, weighted @ moves)
        errors = np.abs(_complex(moves - terms @ model))
    return model, inlier_weight


def _robust_mean(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Near the geometric median, (V, 2), of complex (V, K), by Weiszfeld's steps, and the mean distance from it."""
    shares = weights
    for _ in range(4):
        centre = (shares * values).sum(1) / (shares.sum(1) + 1e-9)
        distances = np.abs(values - centre[:, None])
        shares = weights / (distances + 0.1)
    return np.stack([centre.real, centre.imag], 1), (weights * distances).sum(1) / (weights.sum(1) + 1e-9)
