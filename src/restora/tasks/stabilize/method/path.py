"""The smoothest camera path that keeps the window on what the camera saw."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import minimum_filter1d, uniform_filter1d
from scipy.sparse.linalg import splu

from restora.tasks.stabilize.method.mesh import PROXY_SIDE, Mesh
from restora.tasks.stabilize.method.smoothing import Smoothing, difference

# How long each of the `modes` is smoothed for, as a share of the requested time. Slow change in the later modes
# is parallax, and undoing that would bend the picture. These shares and the bounds were set by hand.
SPANS = np.array([1, 1, 1, 0.5, 0.3, 0.3, 0.4, 0.4])
# The bounds on the later modes. Without them, the path would gain room by zooming in or by squeezing the
# picture.
BOUNDS = {3: (-0.01, 40.0), 4: (-2.0, 2.0), 5: (-2.0, 2.0), 6: (-6.0, 6.0), 7: (-6.0, 6.0)}
WHOLE_VIEW_BOUNDS = BOUNDS | {3: (-0.01, 6.0), 4: (-1.0, 1.0)}
LOCK_FRAMES = 3000.0
MODES = len(SPANS)
# The cost's weights grow as the fourth power of the span, and beyond this one they exhaust double precision.
MAX_SPAN = 160
MAX_KNOT_RATE = 60.0  # Knots a second. A smooth path needs no more, however many frames there are.
FAST_SHARE = 0.8  # The share of the margin that shake which is faster than the knots may take.


def modes(points: np.ndarray) -> np.ndarray:
    """A homography's displacement fields, (..., 2, MODES): shifts, turn, zoom, stretch, shear and keystones."""
    x, y = np.moveaxis(points / (0.3 * PROXY_SIDE), -1, 0)
    one, zero = np.ones_like(x), np.zeros_like(x)
    fields = [
        [one, zero],
        [zero, one],
        [-y, x],
        [x, y],
        [x, -y],
        [y, x],
        [x * x / 2, x * y / 2],
        [x * y / 2, y * y / 2],
    ]
    return np.moveaxis(np.array(fields), (0, 1), (-1, -2))


@dataclass(frozen=True)
class Window:
    """The part of the frame that the result shows, before it is moved."""

    zoom: float  # Its side, as a share of the frame's.
    # How far it may reach past the frame's edges, (T, rows, columns, 2), if those parts will be filled.
    beyond: np.ndarray | None = None


class PathProblem:
    """The problem of finding a shot's correction, (T, MODES), which is added to the window.

    At a high frame rate, the path is a cubic B-spline with a knot every few frames, and only its coefficients
    are solved for. The spline stays within their bounds, so the window is safe between the knots too.

    Args:
        span: The smoothing time in frames. None holds the view still.
        rate: Frames a second.
        tick: Is called often while the problem is solved.
    """

    def __init__(
        self,
        mesh: Mesh,
        times: np.ndarray,
        span: float | None,
        rate: float = 30.0,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.mesh, self.count, self.tick = mesh, len(times), tick
        steps = np.maximum(np.diff(times) / usual_step(times), 0.2)
        self.stride = max(math.ceil(rate / MAX_KNOT_RATE - 0.05), math.ceil((span or 0) / MAX_SPAN), 1)
        self.knots = Knots(steps, self.stride) if self.stride > 1 else None
        if span is None:
            weights = np.tile([[LOCK_FRAMES**2 / 100], [LOCK_FRAMES**2 / 10], [0]], MODES)
        else:
            spans = span / self.stride * SPANS
            weights = np.stack([0.15 * spans**2, spans**4, spans**4 * np.minimum(spans, 5) ** 2])
        self.smoothing = Smoothing(np.ones(self.knots.count - 1) if self.knots else steps, weights)

    def roughness(self, moves: np.ndarray) -> float:
        """The root of the mean cost of a path that makes these `moves`, (T - 1, MODES)."""
        return self.smoothing.roughness(self.knots.split(moves)[0] if self.knots else moves)

    def jitter(self, moves: np.ndarray) -> float:
        """The RMS acceleration of a path that makes these `moves`, with any shake between the knots."""
        if not self.knots:
            return self.smoothing.jitter(moves)
        slow, fast = self.knots.split(moves)
        return self.smoothing.jitter(slow) + float(np.sqrt(np.square(fast).sum(1).mean()))

    def solve(self, moves: np.ndarray, window: Window, taken: np.ndarray | float = 0.0) -> np.ndarray:
        """The best correction of the camera's `moves`.

        `taken`, (T, rows, columns, 2), is a displacement that will be added, and must itself fit the margin.
        """
        mesh, on_rim = self.mesh, self.mesh.rim != 0
        outward = (modes(window.zoom * mesh.vertices) * mesh.rim[..., None])[on_rim]
        margins = (1 - window.zoom) * mesh.half - taken * mesh.rim
        margins = margins if window.beyond is None else margins + window.beyond
        slack = np.broadcast_to(margins, (self.count, *on_rim.shape))[:, on_rim]
        bounds = BOUNDS if window.beyond is None else WHOLE_VIEW_BOUNDS
        if not self.knots:
            return self._bounded(moves, outward, slack, bounds)
        slow, fast = self.knots.split(moves)
        room = FAST_SHARE / np.maximum((fast @ outward.T / slack).max(1), 1e-9)
        fast *= soft_limit(room, self.stride)[:, None]
        slack = self.knots.least_near(slack - fast @ outward.T)
        return fast + self.knots.basis @ self._bounded(slow, outward, slack, bounds)

    def _bounded(
        self,
        moves: np.ndarray,
        outward: np.ndarray,
        slack: np.ndarray,
        bounds: dict[int, tuple[float, float]],
    ) -> np.ndarray:
        axes, (least, most) = np.eye(MODES)[list(bounds)], np.array(list(bounds.values())).T
        limits = np.hstack([slack, np.tile(np.concatenate([-least, most]), (len(slack), 1))])
        return self.smoothing.minimize(moves, np.vstack([outward, -axes, axes]), limits, self.tick)


class Knots:
    """A cubic B-spline over a shot's frames, which are `steps` apart, with a knot every `stride`."""

    def __init__(self, steps: np.ndarray, stride: int) -> None:
        at = np.concatenate([[0], np.minimum(steps / stride, 1).cumsum()])
        self.intervals = at.astype(int)
        self.count = int(self.intervals[-1]) + 4
        self.basis = BSpline.design_matrix(at, np.arange(-3.0, self.count + 1), 3)
        # A slight penalty on bending settles the coefficients that have few frames, such as those at the ends.
        bending = difference(self.count - 1) @ difference(self.count)
        self.fit = splu((self.basis.T @ self.basis + 0.01 * bending.T @ bending).tocsc(), "NATURAL")

    def split(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The moves of the nearest spline's coefficients, and each frame's distance from that spline."""
        path = np.vstack([np.zeros(MODES), moves.cumsum(0)])
        coefficients = self.fit.solve(self.basis.T @ path)
        return np.diff(coefficients, axis=0), path - self.basis @ coefficients

    def least_near(self, values: np.ndarray) -> np.ndarray:
        """For each coefficient, the least of `values`, (T, K), over the frames that it affects."""
        least = np.full((self.count, values.shape[1]), np.inf)
        intervals, firsts = np.unique(self.intervals, return_index=True)
        in_interval = np.minimum.reduceat(values, firsts)
        for offset in range(4):
            least[intervals + offset] = np.minimum(least[intervals + offset], in_interval)
        return least


def usual_step(times: np.ndarray) -> float:
    """The median time from one frame to the next. It is positive even if most times repeat."""
    steps = np.diff(times)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 1 / 30


def soft_limit(shares: np.ndarray, radius: int) -> np.ndarray:
    """Shares that are at most these and at most 1, and that change slowly from frame to frame."""
    size = 2 * radius + 1
    return uniform_filter1d(minimum_filter1d(np.minimum(shares, 1), size), size)
