"""Clips with known shake or with none: steady footage, shaken by a real hand's trace or panned on purpose."""

from collections.abc import Sequence

import cv2
import numpy as np

from recipes.stabilize.shake import draw_shake
from restora.engine.clip import MemoryClip
from restora.engine.frames import VideoFrame
from restora.media.video.colour import VideoColour
from restora.tasks.stabilize.method.mesh import Mesh

FAULTLESS = ("Steady", "Pan")
KINDS = (*FAULTLESS, "Shaken", "Shaken in part")
FRAMES, RATE = 132, 30
MESH = Mesh.for_aspect(16 / 9)
ZOOM = 0.7  # The share of the footage's width that a frame shows, which leaves room to move.
SHAKES_PX = (0.03, 6)  # The RMS distance from the steady view.


def draw_clip(
    footage: Sequence[np.ndarray], trace: np.ndarray, kind: str, rng: np.random.Generator
) -> tuple[MemoryClip, float]:
    """A clip from grey `footage` and a gyro's `trace`, and the size of its shake."""
    path, size = np.zeros((FRAMES, 3)), 0.0  # The shifts, and the turn in pixels at the frame's side.
    if kind == "Pan":
        start, length = rng.uniform(0, FRAMES / 2), rng.uniform(RATE, FRAMES / 2)
        share = ((np.arange(FRAMES) - start) / length).clip(0, 1)
        eased = share if rng.random() < 0.3 else share**2 * (3 - 2 * share)
        path[:, :2] = (eased[:, None] - 0.5) * rng.uniform(-1, 1, 2) * 2 * MESH.half * (1 / ZOOM - 1)
    elif kind not in FAULTLESS:
        shake, size = draw_shake(trace, MESH, FRAMES, False, rng), np.exp(rng.uniform(*np.log(SHAKES_PX)))
        path = np.stack([np.interp(range(FRAMES), shake.ticks, angle) for angle in shake.angles.T], 1)
        path = (path - path.mean(0)) * size / np.sqrt(path.var(0).sum())
        if kind == "Shaken in part":
            middle = rng.uniform(0, FRAMES)
            path *= np.clip(3 - np.abs(np.arange(FRAMES) - middle) / (RATE / 3), 0, 1)[:, None]
    first = int(rng.integers(len(footage) - FRAMES + 1))
    chroma, colour = np.full((MESH.height, MESH.width), 128, np.uint8), VideoColour(subsampling=(1, 1))
    frames = [
        VideoFrame([_view(footage[first + at], *path[at]), chroma, chroma], at, at / RATE, colour=colour)
        for at in range(FRAMES)
    ]
    return MemoryClip(frames), float(size)


def _view(picture: np.ndarray, x: float, y: float, turn: float) -> np.ndarray:
    scale = ZOOM * picture.shape[1] / MESH.width
    matrix = cv2.getRotationMatrix2D((0, 0), np.degrees(turn / MESH.half[0]), scale)
    matrix[:, 2] = np.array(picture.shape[::-1]) / 2 + matrix[:, :2] @ ([x, y] - MESH.half)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, matrix, (MESH.width, MESH.height), None, flags, cv2.BORDER_REFLECT)
