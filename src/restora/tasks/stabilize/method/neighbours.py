"""What a frame's neighbours saw: how far past its edges, and where in them its window lies."""

import cv2
import numpy as np
from scipy.ndimage import minimum_filter1d

from restora.tasks.stabilize.method.mesh import Mesh


def seen_beyond(mesh: Mesh, motion: np.ndarray, reach: int) -> np.ndarray:
    """How far past each edge of each frame, (T, rows, columns, 2), the frames within `reach` of it saw."""
    path = np.concatenate([np.zeros_like(motion[:1]), motion.cumsum(0)]) * mesh.rim.astype(np.float32)
    return path - minimum_filter1d(path, 2 * reach + 1, axis=0, mode="nearest")


def warps_into_neighbours(
    mesh: Mesh, motion: np.ndarray, warp: np.ndarray, number: int, numbers: range
) -> dict[int, np.ndarray]:
    """Follow the places that frame `number`'s warp shows into each other frame of `numbers`.

    `motion[t]` leads from frame t to t + 1.
    """
    fields = mesh.extended(motion[numbers.start : numbers.stop - 1])
    last_vertex = np.array(fields.shape[2:0:-1]) - 1
    scale, centre = (np.asarray(x, np.float32) for x in (last_vertex / 2 / mesh.outer_half, last_vertex / 2))

    def moves(frame: int, points: np.ndarray) -> np.ndarray:
        x, y = cv2.split(points * scale + centre)
        return cv2.remap(
            fields[frame - numbers.start], x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )

    warps = {number: warp.astype(np.float32)}
    for frame in range(number, numbers.stop - 1):
        warps[frame + 1] = warps[frame] + moves(frame, warps[frame])
    for frame in range(number - 1, numbers.start - 1, -1):
        later = warps[frame + 1]
        warps[frame] = later - moves(frame, later - moves(frame, later))
    del warps[number]
    return warps
