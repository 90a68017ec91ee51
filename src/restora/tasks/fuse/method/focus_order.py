"""How far apart frames are in focus, and the order of focus that follows from it."""

import cv2
import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

from restora.tasks.fuse.method.survey import StackSurvey

# The files' own order is taken to be the order of focus, unless its steps are this many times as long as those
# of the order that is found. The value was set by hand.
MAX_DETOUR = 1.15


def focus_distances(stack: StackSurvey, used: list[int]) -> np.ndarray:
    """(N, N) for the `used` frames, all positive: small between those that look alike and are sharp alike."""
    small = (
        cv2.resize(np.nan_to_num(stack.thumbnails[x]), (16, 16), interpolation=cv2.INTER_AREA) for x in used
    )
    looks, sharpness = np.array([x.ravel() for x in small]), stack.sharpness[used]
    looks = 4 * looks / (looks.mean(1, keepdims=True) + 1e-6)
    return np.array(
        [
            np.abs(sharpness - row).mean(1) + np.abs(looks - look).mean(1) + 1e-3
            for row, look in zip(sharpness, looks, strict=True)
        ]
    )


def focus_ranks(distances: np.ndarray) -> np.ndarray:
    """Each frame's place in the order of focus, counted from the end that comes first among the files."""
    along = shortest_path(minimum_spanning_tree(distances), directed=False)
    start, end = sorted(np.unravel_index(along.argmax(), along.shape))
    # Frames on a side branch of the tree tie, and their direct distances from the ends decide.
    position = along[start] - along[end] + (distances[start] - distances[end]) / 10
    given, found = np.arange(len(distances)), np.argsort(position)
    lengths = [distances[order[:-1], order[1:]].sum() for order in (given, found)]
    return given if lengths[0] <= MAX_DETOUR * lengths[1] else np.argsort(found)
