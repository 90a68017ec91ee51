"""The quadratic programme behind a camera path: the cost of its roughness, and a solver for linear constraints."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded

ORDER = 3  # The highest difference in the cost.
MAX_ITERATIONS = 80
TOLERANCE = 1e-3  # The solver stops once the cost is within this share of its minimum.
TO_BOUNDARY = 0.99  # The share of the way to the nearest constraint that a step may go.


class Smoothing:
    """The cost of a correction, (T, M): its own square, plus the weighted roughness of the path that it leaves.

    Args:
        steps: (T - 1,), the time from each sample to the next, where 1 is usual.
        weights: (ORDER, M), of the squared velocity, acceleration and jerk.
    """

    def __init__(self, steps: np.ndarray, weights: np.ndarray) -> None:
        self.count, self.weights, modes = len(steps) + 1, weights, weights.shape[1]
        # These turn each step's displacement into a velocity, an acceleration and a jerk.
        self.rates = [sparse.diags_array(1 / steps)]
        for _ in range(ORDER - 1):
            self.rates.append(difference(self.rates[-1].shape[0]) @ self.rates[-1])
        to_steps = difference(self.count)
        gradient_maps = [to_steps.T @ rate.T @ rate for rate in self.rates]
        self.gradient_maps = sparse.vstack(gradient_maps, "csr")  # From the moves to each term's gradient.
        # The Hessian's bands, each a (T, M) at a lag of that many samples.
        self.hessian = np.zeros((ORDER + 1, self.count, modes))
        self.hessian[0] = 1
        for gradient_map, weight in zip(gradient_maps, weights, strict=True):
            curvature = gradient_map @ to_steps
            for lag in range(min(ORDER + 1, self.count)):
                self.hessian[lag, : self.count - lag] += curvature.diagonal(lag)[:, None] * weight

    def roughness(self, moves: np.ndarray) -> float:
        """The root of the mean cost of a path that makes these `moves`, (T - 1, M)."""
        total = sum(
            float(np.square(rate @ moves).sum(0) @ weight)
            for rate, weight in zip(self.rates, self.weights, strict=True)
        )
        return float(np.sqrt(total / self.count))

    def jitter(self, moves: np.ndarray) -> float:
        """The RMS acceleration of a path that makes these `moves`."""
        return float(np.sqrt(np.square(self.rates[1] @ moves).sum(1).mean()))

    def minimize(
        self, moves: np.ndarray, normals: np.ndarray, limits: np.ndarray, tick: Callable[[], None]
    ) -> np.ndarray:
        """The cheapest correction with ``correction @ normals.T < limits``, where `limits`, (T, K), are positive.

        This is Mehrotra's predictor-corrector method, started from no correction, so every iterate is feasible.
        `tick` is called at each iteration.
        """
        modes = normals.shape[1]
        products = np.zeros((modes, len(normals), modes))  # Each constraint's share of each band.
        for lag in range(modes):
            products[lag, :, : modes - lag] = normals[:, lag:] * normals[:, : modes - lag]
        correction, slack = np.zeros((self.count, modes)), limits.astype(np.float64)
        # The first duality gap is the first cost. From a smaller one, the steps stay short for a long time.
        dual = (1 + self.roughness(moves) ** 2) / len(normals) / slack
        for _ in range(MAX_ITERATIONS):
            tick()
            after = moves - np.diff(correction, axis=0)
            gap = float(np.vdot(dual, slack)) / self.count
            cost = self.roughness(after) ** 2 + np.square(correction).sum() / self.count
            if 2 * gap < TOLERANCE * (cost + 1):
                break
            gradients = (self.gradient_maps @ after).reshape(ORDER, -1, modes)
            descent = (gradients * self.weights[:, None]).sum(0) - correction
            curvature = dual / slack
            factor = self._factor(curvature @ products)

            used = _solved(factor, descent) @ normals.T
            change = curvature * used - dual
            share = _longest_step(slack, used, dual, change)
            predicted = np.vdot(dual + share * change, slack - share * used) / self.count
            centring = max(min(predicted / gap, 1) ** 2, 0.02) * gap / len(normals)
            target = (centring + share * change * used) / slack

            step = _solved(factor, descent - target @ normals)
            used = step @ normals.T
            change = target - dual + curvature * used
            share = _longest_step(slack, used, dual, change)
            correction += share * step
            slack -= share * used
            dual += share * change
        return correction

    def _factor(self, barrier: np.ndarray) -> np.ndarray:
        """The Cholesky factor of the Hessian plus the constraints' bands, (M, T, M)."""
        modes = len(barrier)
        bands = np.zeros((self.count, modes, ORDER * modes + 1))  # In LAPACK's order, which saves a copy.
        bands[..., ::modes] = self.hessian.transpose(1, 2, 0)
        bands[..., :modes] += barrier.transpose(1, 2, 0)
        bands[..., 0] *= 1 + 1e-14  # Rounding must not make the matrix indefinite.
        stored = bands.reshape(-1, bands.shape[2]).T
        return cholesky_banded(stored, overwrite_ab=True, lower=True, check_finite=False)


def difference(count: int) -> sparse.csr_array:
    eye = sparse.eye_array(count, format="csr")
    return eye[1:] - eye[:-1]


def _solved(factor: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    return cho_solve_banded((factor, True), rhs.ravel(), check_finite=False).reshape(rhs.shape)


def _longest_step(slack: np.ndarray, used: np.ndarray, dual: np.ndarray, change: np.ndarray) -> float:
    return 1 / max(1, (used / slack).max() / TO_BOUNDARY, (change / dual).min() / -TO_BOUNDARY)
