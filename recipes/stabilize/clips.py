"""Training clips: the measured motion of a shaken scene, which is the cascade's input, and its true motion.

The shake moves tracks, not pixels. They come from steady footage, with its moving subjects and
tracking errors, or from the corners of a photo with depth.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from recipes.photos import read_folder, split
from recipes.stabilize.footage import grey_frames
from recipes.stabilize.shake import draw_shake
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.mesh_motion import MeshFitter, MeshMotion
from restora.tasks.stabilize.method.path import PathProblem, Window
from restora.tasks.stabilize.method.plan import as_modes, field_of, fill_gaps, residual_motion
from restora.tasks.stabilize.method.tracking import Tracks, best_corners, normalize_contrast, track

FRAMES = 81
MESH = Mesh.for_aspect(16 / 9)
ZOOM = 0.87
MIN_TRACE_S = 45  # Its last fifth is held out, and a clip plays up to 9 s of it.


@dataclass(frozen=True)
class Sources:
    trace: np.ndarray
    footage: list[list[Tracks]]
    rooms: list[tuple[np.ndarray, np.ndarray]]  # Grey photos and their inverse depths.

    @classmethod
    def read(cls, trace: Path, rooms: Path, videos: list[Path]) -> tuple["Sources", "Sources"]:
        """Return the training sources and the held-out sources. A single video is used only for training."""
        rows = np.loadtxt(trace, delimiter=",", skiprows=1)
        if (seconds := rows[-1, 0] - rows[0, 0]) < MIN_TRACE_S:
            raise SystemExit(f"{trace} lasts {seconds:.0f} s, and training needs {MIN_TRACE_S} s.")
        traces = np.split(rows, [np.searchsorted(rows[:, 0], rows[0, 0] + 0.8 * seconds)])
        tracks = {video: _tracks_of(video) for video in videos}
        footage = split(tracks) if len(tracks) > 1 else (list(tracks.values()), [])
        images = {
            path.with_suffix(""): cv2.resize(x[..., 1], (MESH.width, MESH.height))
            for path, x in read_folder(rooms).items()
        }
        with_depth = {
            path: (normalize_contrast(x), depth)
            for path, x in images.items()
            if (depth := images.get(Path(f"{path}.depth"))) is not None
        }
        training, held_out = map(cls, traces, footage, split(with_depth))
        return training, held_out

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """(FRAMES - 1, rows, columns, 7): the motion left as measured, its evidence, its trust, and as it truly is."""
        filmed = rng.random() < 0.35 and bool(self.footage)
        shake, fitter = draw_shake(self.trace, MESH, FRAMES, not filmed, rng), MeshFitter(MESH)
        if filmed:
            footage = self.footage[rng.integers(len(self.footage))]
            first = rng.integers(len(footage) - FRAMES)
            scene = footage[first : first + FRAMES - 1]
            inverse_depth = np.zeros((MESH.height, MESH.width), np.float32)
        else:
            photo, depth = self.rooms[rng.integers(len(self.rooms))]
            scene, inverse_depth = _still_scene(photo, rng), np.minimum(40 / (depth + np.float32(8)), 1)
        at_vertices = cv2.resize(cv2.GaussianBlur(inverse_depth[::4, ::4], (0, 0), 8), MESH.shape[::-1])
        pairs, truth = [], []
        for frame, own in enumerate(scene):
            x, y = np.moveaxis(own.points + MESH.half, -1, 0).astype(int)
            moves = shake.moves(frame, own.points, inverse_depth[y, x])
            smear = 1 + np.linalg.norm(moves, axis=2, keepdims=True) / 5  # Fast frames are blurred.
            errors = own.moves if filmed else own.moves + _errors(own, smear, rng)
            pairs.append(fitter.fit(Tracks(own.points, moves + errors, own.weights)))
            truth.append(shake.moves(frame, MESH.vertices, at_vertices))
        measured = MeshMotion.of_clip(pairs, MESH)
        motion = fill_gaps(measured)
        moves = as_modes(MESH, motion, 1)
        correction = PathProblem(MESH, np.arange(FRAMES, dtype=float), rng.uniform(6, 20)).solve(
            moves, Window(ZOOM)
        )
        residual, true_residual = (
            residual_motion(MESH, x, correction, ZOOM) for x in (motion, np.array(truth, np.float32))
        )
        planned = field_of(MESH, moves - np.diff(correction, axis=0), ZOOM)
        trust = np.broadcast_to(measured.trust[:, None, None, None], residual[..., :1].shape)
        return np.concatenate([residual - planned, measured.evidence, trust, true_residual - planned], -1)


def _tracks_of(video: Path) -> list[Tracks]:
    tracks = [
        track(*pair) for pair in pairwise(normalize_contrast(proxy) for _, proxy in grey_frames(video, MESH))
    ]
    if len(tracks) <= FRAMES:
        raise SystemExit(f"{video} is too short: training needs at least {FRAMES + 2} frames.")
    return tracks


def _still_scene(photo: np.ndarray, rng: np.random.Generator) -> list[Tracks]:
    """A photo's corners, with people walking across them."""
    corners, strength = best_corners(photo)
    weights = strength / (strength + np.exp(rng.uniform(-12, -7))) * (strength > 4e-6)
    people = [
        (
            rng.uniform(-1, 1, 2) * MESH.half,
            rng.normal(0, [2.5, 0.3]),
            rng.uniform([25, 60], [90, 180]),
            rng.uniform(0.2, 0.6),
        )
        for _ in range(rng.integers(4))
    ]
    scene = []
    for frame in range(FRAMES - 1):
        points = (corners - MESH.half + rng.uniform(-5, 5, corners.shape)).clip(-MESH.half, MESH.half - 1)
        moves = np.zeros_like(points)
        for place, velocity, size, pace in people:
            inside = np.square((points - place - velocity * (frame - FRAMES / 2)) / size).sum(2) < 1
            stride = 1 + 0.5 * np.sin(pace * frame + points[inside][:, 1:] / 60)
            moves[inside] = velocity * stride + [0, np.sin(2 * pace * frame)]
        scene.append(Tracks(points, moves, weights * (rng.random(weights.shape) < 0.9)))
    return scene


def _errors(tracks: Tracks, smear: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_t(2.5, tracks.moves.shape) * smear * 0.02 / (tracks.weights[..., None] + 0.1)
