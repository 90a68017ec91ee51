"""How steady a result is. It is measured on the warped frames, not read off the plan."""

from collections import defaultdict
from collections.abc import Callable

import cv2
import numpy as np

from restora.compute.metrics import psnr, ssim
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.mesh_motion import MeshFitter, MeshMotion
from restora.tasks.stabilize.method.plan import fill_gaps
from restora.tasks.stabilize.method.tracking import normalize_contrast, track

RUN, EVERY = 128, 512  # One run of `RUN` frames is measured in every `EVERY` frames.
SHORTEST_RUN = 13
COMPARE_EVERY = 16
GRID = np.stack(np.meshgrid(*[np.linspace(-0.75, 0.75, 4)] * 2), -1)


def runs_of(starts: list[int], count: int) -> list[range]:
    """The stretches to measure. None spans a cut."""
    runs: list[range] = []
    for start, end in zip(starts, [*starts[1:], count], strict=True):
        for first in range(start, end - SHORTEST_RUN + 1, EVERY):
            if sum(map(len, runs)) < RUN + first * RUN / EVERY:
                runs.append(range(first, min(first + RUN, end)))
    return runs


def steadiness(mesh: Mesh, run: MeshMotion) -> tuple[float, float]:
    """Return the stability and the RMS acceleration, both on a 4 by 4 grid.

    Stability is the share of the path's energy in its five lowest frequencies, not counting the mean.
    """
    moves = mesh.sample(fill_gaps(run), np.broadcast_to(GRID * mesh.half, (len(run.trust), 4, 4, 2)))
    energy = np.square(np.abs(np.fft.rfft(moves.cumsum(0), axis=0)[1:])).sum(3) + 1e-9
    acceleration = np.sqrt(np.square(np.diff(moves, axis=0)).sum(3).mean())
    return float((energy[:5].sum(0) / energy.sum(0)).mean()), float(acceleration)


def summarize_scores(parts: list[dict[str, np.ndarray]]) -> dict[str, float]:
    """The metrics of a clip, from the `QualityMeter.scores` of its parts."""
    found = {}
    for name in {name for part in parts for name in part}:
        values, weights = np.concatenate([part[name] for part in parts if name in part]).T
        found[name] = float(np.average(values, weights=weights)) ** (0.5 if name.endswith("jitter") else 1)
    if (
        "reference_stability" in found
        and abs(span := found["reference_stability"] - found["input_stability"]) > 1e-3
    ):
        found["effective_ratio"] = (found["stability"] - found["input_stability"]) / span
    return found


def geometry(mesh: Mesh, warps: np.ndarray) -> dict[str, float]:
    """From each warp's nearest affine map: the mean area in view, and the 5th percentile of its sides' ratio."""
    inverse = np.linalg.pinv(mesh.vertices.reshape(-1, 2)).astype(np.float32)
    affine = inverse @ warps.reshape(len(warps), -1, 2)
    longer, shorter = np.linalg.svd(affine, compute_uv=False).T
    return {
        "cropping": float((longer * shorter).mean()),
        "distortion": float(np.quantile(shorter / longer, 0.05)),
    }


class QualityMeter:
    """Takes the proxies of the frames in `runs`, in order: the input's, the result's and any reference's."""

    def __init__(self, mesh: Mesh, runs: list[range]) -> None:
        self.mesh, self.runs = mesh, runs
        self.run_of = {index: run for run in runs for index in run}
        self.last: dict[str, np.ndarray] = {}
        self.fitters: dict[str, MeshFitter] = {}
        self.pairs: dict[tuple[str, range], list[MeshMotion]] = defaultdict(list)
        self.values: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def add(
        self,
        index: int,
        source: Callable[[], np.ndarray],
        result: np.ndarray,
        reference: np.ndarray | None,
        zoom: float,
        fixed: np.ndarray | None = None,
    ) -> None:
        run, frames = self.run_of[index], {"": result}
        if index % COMPARE_EVERY < 2:
            frames["input_"] = source()
        if index % COMPARE_EVERY == 1 and index > run.start:
            for prefix, frame in frames.items():
                self._compare(f"{prefix}interframe_", frame, self.last[prefix])
                if reference is not None and (
                    registered := _register_reference(reference, frame, 1 if prefix else zoom)
                ):
                    self._compare(prefix, *registered)
        if reference is not None:
            frames["reference_"] = reference
        for prefix in frames.keys() - {"input_"}:
            if index == run.start:
                self.fitters[prefix] = MeshFitter(self.mesh)
            else:
                earlier, later = (normalize_contrast(x[prefix]) for x in (self.last, frames))
                self.pairs[prefix, run].append(self.fitters[prefix].fit(track(earlier, later, fixed)))
        self.last = frames

    def scores(self, measured: MeshMotion) -> dict[str, np.ndarray]:
        """Return each measure's values and weights, (N, 2). `measured` is the motion of the whole input."""
        motions = [
            (prefix, MeshMotion.of_clip(pairs, self.mesh)) for (prefix, _), pairs in self.pairs.items()
        ]
        motions += [("input_", measured.part(slice(run.start, run.stop - 1))) for run in self.runs]
        for prefix, motion in motions:
            stability, jitter = steadiness(self.mesh, motion)
            self.values[f"{prefix}stability"].append((stability, 1))
            self.values[f"{prefix}jitter"].append((jitter**2, len(motion.trust) - 1))
        return {name: np.array(values) for name, values in self.values.items()}

    def _compare(self, prefix: str, first: np.ndarray, second: np.ndarray) -> None:
        for name, measure in (("psnr", psnr), ("ssim", ssim)):
            self.values[prefix + name].append((measure(first[..., None], second[..., None]), 1))


def _register_reference(
    reference: np.ndarray, frame: np.ndarray, zoom: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Register the reference to the frame, and return both without their border, or None if that fails."""
    height, width = frame.shape
    centre = np.array([width - 1, height - 1]) / 2
    matrix = np.vstack([cv2.getRotationMatrix2D(centre.tolist(), 0, 1 / zoom), [0, 0, 1]])
    for _ in range(3):
        registered = cv2.warpPerspective(
            reference, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        tracks = track(normalize_contrast(registered), normalize_contrast(frame))
        points, moves = tracks.points[tracks.weights > 0.3] + centre, tracks.moves[tracks.weights > 0.3]
        if (
            len(points) < 12
            or (change := cv2.findHomography(points, points + moves, cv2.RANSAC, 2)[0]) is None
        ):
            return None
        matrix = change @ matrix
    inner = slice(height // 10, -height // 10), slice(width // 10, -width // 10)
    return registered[inner], frame[inner]
