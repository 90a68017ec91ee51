"""Applying a warp to a frame's planes."""

import cv2
import numpy as np

from restora.restore.stabilize.mesh import Mesh, pixel_map


def as_stored(warp: np.ndarray, mesh: Mesh, quarter_turns: int) -> np.ndarray:
    """A warp with the frame's edges at ±1, for a picture that is shown turned anticlockwise."""
    warp = warp / mesh.half
    for _ in range(quarter_turns % 4):
        warp = np.rot90(warp, -1)[..., ::-1] * [-1, 1]
    return warp


def render(planes: list[np.ndarray], warp: np.ndarray, shapes: list[tuple[int, int]]) -> list[np.ndarray]:
    """`warp` is `as_stored`. A shape that is smaller than its plane leaves out the last rows or columns."""
    maps: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
    results = []
    for plane, shape in zip(planes, shapes, strict=True):
        if shape not in maps:
            maps[shape] = pixel_map(warp, shape, plane.shape)
        results.append(cv2.remap(plane, *maps[shape], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))
    return results
