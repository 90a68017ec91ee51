"""Choosing the frame whose view becomes the result's."""

from collections.abc import Sequence

import numpy as np

# An earlier frame is preferred unless the others miss this much more of its border, on average.
MIN_IMPROVEMENT_PX = 0.1


def margins(matrices: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """How far each corner of the result lies beyond a frame's edges, (..., 2, 4), in x and y. Inside it is 0.

    `matrices`, (..., 2 or 3, 3), lead from the result's pixels to the frames'. `shape` has the height first.
    """
    last = np.array([[shape[1] - 1], [shape[0] - 1]])
    corners = np.vstack([last * np.array([[0, 1, 0, 1], [0, 0, 1, 1]]), np.ones(4)])
    return np.asarray(np.maximum(np.abs(matrices[..., :2, :] @ corners - last / 2) - last / 2, 0))


def best_covered(matrices: np.ndarray, shape: Sequence[int]) -> int:
    """The frame that the others cover best, which is the most magnified one if the lens breathes."""
    missed = np.array([margins(matrices @ inverse, shape).mean() for inverse in np.linalg.inv(matrices)])
    return int(np.argmax(missed <= missed.min() + MIN_IMPROVEMENT_PX))
