"""The minimum of a smooth function of a few numbers, from a few batches of evaluations."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from restora.heartbeat import heartbeat

MIN_ROUNDS, MAX_ROUNDS = 3, 6
MIN_IMPROVEMENT = 1.0  # The search ends when a round expects to lower the cost by less than this.
FIRST_STEP = 0.25  # Between the stencil's points.
LONGEST_MOVE = 2.0  # The longest move in one round, in units of the stencil's step.
RESIZE = (0.5, 1.5)  # A step follows the size of the last move along its axis, within these factors.


def minimise(costs: Callable[[np.ndarray], np.ndarray], starts: np.ndarray, bound: float) -> np.ndarray:
    """The point, (D,), near the best of `starts`, (M, D), at which `costs` is least within `bound` of 0.

    `costs` takes a batch of points. Each round fits a quadratic to a stencil of points, and moves to
    its minimum. Unlike the steps of a simplex, which follow comparisons, these moves change smoothly with
    the costs, so rounding errors do not steer them.
    """
    best = centre = starts[costs(starts).argmin()]
    stencil, axes, least = _stencil(len(centre)), FIRST_STEP * np.eye(len(centre)), np.inf
    for done in range(1, MAX_ROUNDS + 1):
        heartbeat()
        points = centre + stencil @ axes
        values = costs(points)
        if values.min() < least:
            best, least = points[values.argmin()], values.min()
        gradient, hessian = _derivatives(values, len(centre))
        curvatures, directions = np.linalg.eigh(hessian)
        slopes = gradient @ directions
        moves = -slopes / np.maximum(curvatures, np.abs(slopes) / LONGEST_MOVE + 1e-9)
        axes = directions.T @ axes
        centre = np.clip(centre + moves @ axes, -bound, bound)
        if (
            done >= MIN_ROUNDS
            and -slopes @ moves / 2 < MIN_IMPROVEMENT
            and values[0] < least + MIN_IMPROVEMENT
        ):
            return centre
        axes *= np.clip(np.abs(moves), *RESIZE)[:, None]
    return np.clip(best, -bound, bound)


def _stencil(size: int) -> np.ndarray:
    """The origin, a step each way along each axis, and a step along each pair of axes at once."""
    units = np.eye(size)
    return np.vstack([np.zeros(size), units, -units, *(a + b for a, b in combinations(units, 2))])


def _derivatives(values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the Hessian of the quadratic that has `values` on the `_stencil`."""
    ahead, behind, paired = np.split(values[1:] - values[0], [size, 2 * size])
    hessian = np.diag(ahead + behind)
    first, second = np.triu_indices(size, 1)
    hessian[first, second] = hessian[second, first] = paired - ahead[first] - ahead[second]
    return (ahead - behind) / 2, hessian
