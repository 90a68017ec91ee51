"""Whether a shot is steady already. Sizes are in a proxy's pixels, and were set by hand."""

import numpy as np
from scipy.ndimage import uniform_filter1d

# A shot is steady if its jitter and its RMS sway are below these.
STEADY_JITTER_PX, STEADY_SWAY_PX = 0.25, 0.5
LOCKED_PX = 0.2  # With `lock`, a shot is steady only if it never needs more correction than this.


def sway(moves: np.ndarray, span: float) -> np.ndarray:
    """How far the camera strays from a path that is smooth over `span` frames. A pan has none."""

    def smoothed(values: np.ndarray) -> np.ndarray:
        for _ in range(3):
            values = uniform_filter1d(values, 2 * round(span / 2) + 1, axis=0)
        return values

    rest = moves - smoothed(moves)
    path = (rest - smoothed(rest)).cumsum(0)
    return path - np.median(path, axis=0)


def is_slight(offsets: np.ndarray, lock: bool) -> bool:
    """Whether nobody would see `offsets`, (T, MODES). The largest counts too, since a mean hides one knock."""
    distances = np.linalg.norm(offsets[:, :4], axis=1)
    if lock:
        return bool(distances.max() < LOCKED_PX)
    return bool(
        np.sqrt(np.square(distances).mean()) < STEADY_SWAY_PX and distances.max() < 4 * STEADY_SWAY_PX
    )
