"""Each frame's warp: a window on a smooth path, and the cascade's correction of what is left."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from restora.compute.pixels import download, upload
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.mesh_motion import MeshMotion, trusted_mean
from restora.tasks.stabilize.method.neighbours import seen_beyond
from restora.tasks.stabilize.method.path import MODES, PathProblem, Window, modes, soft_limit, usual_step
from restora.tasks.stabilize.method.sway import STEADY_JITTER_PX, is_slight, sway

CHUNK = 512
# A roughness below this is not worth any crop. The thresholds here and in `_choose_crop` were set by hand and
# not calibrated on held-out data.
NEGLIGIBLE_ROUGHNESS_PX = 2.0
BISECTIONS = 5
USUAL_ITERATIONS = 250  # Of the solver, over a whole shot. This only scales the progress.
RESERVE = 0.02  # This share of `max_crop` is reserved for the area that the cascade and the keystone take.
CASCADE_SHARE = 0.5  # The cascade may use at most this share of the crop's margin.
MAX_FILL = 0.3  # How far the window may leave the frame, as a share of the way from its centre to its edge.
UNSEEN_PX = 4.0  # How far it may reach into what no neighbouring frame saw.


@dataclass(frozen=True)
class StabilizeOptions:
    smoothness_s: float
    max_crop: float
    lock: bool
    # The frames on either side that fill the borders. With none, the borders are cropped.
    fill_reach: int = 0


@dataclass(frozen=True)
class Shot:
    warps: np.ndarray  # (T, rows, columns, 2): the place in the source that each vertex shows.
    zoom: float  # The window's side, as a share of the frame's.
    before: np.ndarray  # (T - 1, MODES): the camera's moves.
    after: np.ndarray
    unchanged: str | None = None  # Why the shot is left as it is: a key of `verdict.REASONS`.

    def left_alone(self, mesh: Mesh, why: str) -> "Shot":
        return Shot(_untouched(mesh, len(self.warps)), 1.0, self.before, self.before, why)


def fill_gaps(measured: MeshMotion) -> np.ndarray:
    """Return the motion with untracked frames interpolated from their neighbours, so that the warp does not jump."""
    trust = measured.trust[:, None, None, None]
    if trust.min() == 1:
        return measured.motion
    guess = trusted_mean(measured.motion, trust, 6)
    return guess + trust * (measured.motion - guess)


def plan_shot(
    network: Any,
    mesh: Mesh,
    measured: MeshMotion,
    times: np.ndarray,
    options: StabilizeOptions,
    device: torch.device,
    progress: Callable[[float], None] = lambda done: None,
) -> Shot:
    """Plan the warps of one shot, whose frames are at `times`. With no `network`, only the path is planned."""
    count, inner, done = len(times), 0.9, 0.0
    motion = fill_gaps(measured) if count > 1 else measured.motion
    before = as_modes(mesh, mesh.sample(motion, inner * _untouched(mesh, count - 1)), inner)
    as_it_is = Shot(_untouched(mesh, count), 1.0, before, before)
    if not (options.smoothness_s or options.lock) or (options.max_crop < 1e-4 and not options.fill_reach):
        return as_it_is.left_alone(mesh, "nothing_asked")
    if count < 4:
        return as_it_is.left_alone(mesh, "too_short")
    if measured.trust.max() < 0.5:
        return as_it_is.left_alone(mesh, "untracked")

    def tick() -> None:
        nonlocal done
        progress(done := min(done + 1 / USUAL_ITERATIONS, 1))

    rate = 1 / usual_step(times)
    span = None if options.lock else options.smoothness_s / 4 * rate
    problem = PathProblem(mesh, times, span, rate, tick)
    most = options.max_crop * (1 - RESERVE)
    is_calm = problem.jitter(before) < STEADY_JITTER_PX
    if is_calm and span and is_slight(sway(before, span), lock=False):
        return as_it_is.left_alone(mesh, "steady")
    if options.fill_reach:
        # A smaller margin would save no view, and the path would bend the picture to stay within it.
        seen = seen_beyond(mesh, motion, options.fill_reach) + UNSEEN_PX
        window = Window(1.0, np.minimum(seen, MAX_FILL * mesh.half))
        correction = problem.solve(before, window)
    else:
        window, correction = _choose_crop(problem, before, most)
    if is_calm and is_slight(correction - np.median(correction, axis=0), options.lock):
        return as_it_is.left_alone(mesh, "steady")
    zoom = window.zoom

    # Corrections do not simply add to the motion, so measure what they leave, and solve again.
    for _ in range(2):
        residual = residual_motion(mesh, motion, correction, zoom, tick)
        moves = as_modes(mesh, residual, zoom) + np.diff(correction, axis=0)
        correction = problem.solve(moves, window)
    after = moves - np.diff(correction, axis=0)
    extra: np.ndarray | float = 0.0
    if network is not None:
        residual = residual_motion(mesh, motion, correction, zoom, tick) - field_of(mesh, after, zoom)
        extra = _cascade(network, residual, measured, device, tick)
        if not options.fill_reach:  # Otherwise, whatever the cascade uncovers is filled.
            reach = (np.abs(extra * mesh.rim) / mesh.half).max((1, 2, 3)) / CASCADE_SHARE
            zoom = max(min(zoom, 1 - float(np.quantile(reach, 0.98))), np.sqrt(1 - most))
            extra *= soft_limit((1 - zoom) / (reach + 1e-9), 7)[:, None, None, None]
            correction = problem.solve(moves, Window(zoom), extra)
    warps = (zoom * mesh.vertices).astype(np.float32) + field_of(mesh, correction, zoom) + extra
    if not np.isfinite(warps).all():
        raise FloatingPointError("The plan is not finite.")
    return Shot(warps.astype(np.float32), float(zoom), before, moves - np.diff(correction, axis=0))


def field_of(mesh: Mesh, amounts: np.ndarray, zoom: float) -> np.ndarray:
    """(T, MODES) as displacements of the window's vertices."""
    return np.tensordot(amounts.astype(np.float32), modes(zoom * mesh.vertices).astype(np.float32), (1, 3))


def residual_motion(
    mesh: Mesh,
    motion: np.ndarray,
    correction: np.ndarray,
    zoom: float,
    tick: Callable[[], None] = lambda: None,
) -> np.ndarray:
    """Return the mesh motion that is left after `correction` and `zoom` have been applied."""
    residual = np.empty_like(motion)
    for first in range(0, len(motion), CHUNK):
        tick()
        warps = zoom * mesh.vertices + field_of(mesh, correction[first : first + CHUNK + 1], zoom)
        residual[first : first + CHUNK] = mesh.motion_after(motion[first : first + CHUNK], warps, zoom)
    return residual


def as_modes(mesh: Mesh, fields: np.ndarray, zoom: float) -> np.ndarray:
    """Return the least-squares amounts of the `modes`, (T, MODES), in each of the displacement `fields`."""
    inverse = np.linalg.pinv(modes(zoom * mesh.vertices).reshape(-1, MODES)).astype(np.float32)
    return (fields.reshape(-1, inverse.shape[1]) @ inverse.T).astype(np.float64)


def _untouched(mesh: Mesh, count: int) -> np.ndarray:
    return np.broadcast_to(mesh.vertices.astype(np.float32), (count, *mesh.shape, 2))


def _choose_crop(problem: PathProblem, moves: np.ndarray, most: float) -> tuple[Window, np.ndarray]:
    """Find, by bisection, the smallest crop that is nearly as smooth as the largest allowed, `most`.

    Return its window and its correction.
    """

    def attempt(crop: float) -> tuple[np.ndarray, float, float]:
        correction = problem.solve(moves, Window(np.sqrt(1 - crop)))
        after = moves - np.diff(correction, axis=0)
        return correction, problem.roughness(after), problem.jitter(after)

    correction, roughness, jitter = attempt(most)
    allowed = 1.8 * roughness + NEGLIGIBLE_ROUGHNESS_PX, jitter + 0.03 * problem.jitter(moves) + 0.01
    least = 0.0
    for _ in range(BISECTIONS):
        tried, roughness, jitter = attempt(crop := (least + most) / 2)
        if roughness < allowed[0] and jitter < allowed[1]:
            most, correction = crop, tried
        else:
            least = crop
    return Window(float(np.sqrt(1 - most))), correction


@torch.inference_mode()
def _cascade(
    network: Any, residual: np.ndarray, measured: MeshMotion, device: torch.device, tick: Callable[[], None]
) -> np.ndarray:
    """The network's warp for a whole shot, faded from one window of frames into the next."""
    extra = np.zeros((len(residual) + 1, *residual.shape[1:]), np.float32)
    total = np.zeros(len(extra), np.float32)
    halo = network.interface.halo
    for first in range(0, max(len(residual) - 2 * halo, 1), CHUNK - 2 * halo):
        tick()
        parts = (x[first : first + CHUNK] for x in (residual, measured.evidence, measured.trust))
        window = [upload(part, device).float()[None] for part in parts]
        warp = download(network(*window)[0])
        from_end = np.minimum(np.arange(len(warp)), np.arange(len(warp))[::-1])
        weights = np.clip(from_end / halo - 0.5, 1e-6, 1)
        extra[first : first + len(warp)] += warp * weights[:, None, None, None]
        total[first : first + len(warp)] += weights
    return extra / total[:, None, None, None]
