"""EXIF's eight orientations."""

import numpy as np

# For each EXIF orientation, from the stored picture's x and y to the upright one's.
UPRIGHT = {
    1: np.array([[1, 0], [0, 1]]),
    2: np.array([[-1, 0], [0, 1]]),
    3: np.array([[-1, 0], [0, -1]]),
    4: np.array([[1, 0], [0, -1]]),
    5: np.array([[0, 1], [1, 0]]),
    6: np.array([[0, -1], [1, 0]]),
    7: np.array([[0, -1], [-1, 0]]),
    8: np.array([[0, 1], [-1, 0]]),
}
QUARTER_TURNS = (1, 8, 3, 6)  # The orientations that turn the stored picture anticlockwise 0 to 3 times.


def orientation_of(turn: np.ndarray) -> int:
    """The orientation whose matrix in `UPRIGHT` is `turn`."""
    return next(orientation for orientation, matrix in UPRIGHT.items() if (matrix == turn).all())
