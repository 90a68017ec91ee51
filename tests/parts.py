"""Machine parts for tests, and frames of them as they spin before a still background."""

import cv2
import numpy as np

from tests.pictures import spun, to_bytes

SIDE, RADIUS = 192, 72
COLUMNS, ROWS = np.meshgrid(*[np.arange(SIDE) - (SIDE - 1) / 2] * 2)
DISTANCES = np.hypot(COLUMNS, ROWS)


def gear(teeth, holes=(0, 120, 240), root=54):
    """The share of each pixel that it covers. With a small `root`, it is a fan. `holes` are in degrees."""
    turns = np.arctan2(ROWS, COLUMNS) * teeth / (2 * np.pi)
    into_tooth = (0.22 - abs(turns - turns.round())) * DISTANCES * 2 * np.pi / teeth
    depth = np.minimum(
        np.maximum(np.minimum(into_tooth, RADIUS - DISTANCES), root - DISTANCES), DISTANCES - 11
    )
    for place in 36 * np.exp(1j * np.radians(holes)):
        depth = np.minimum(depth, abs(COLUMNS + 1j * ROWS - place) - 7)
    return np.float32(np.clip(depth + 0.5, 0, 1))


def fan(blades=5):
    return gear(blades, holes=(), root=22)


def frame_of(
    cover, radians=0.0, start=0.0, background=0.15, colour=(0.7, 0.7, 0.7), shift=(0, 0), noise=0.004
):
    """The middle of the spin is at the angle `start`. Light is blurred, as in a camera."""
    share = spun(cover * 255, radians, start=start - radians / 2) / np.float32(255)
    share = cv2.warpAffine(share, np.float32([[1, 0, shift[0]], [0, 1, shift[1]]]), (SIDE, SIDE))[..., None]
    light = share * np.array(colour) ** 2.2 + (1 - share) * background**2.2
    return to_bytes(light ** (1 / 2.2) + np.random.default_rng(0).normal(0, noise, light.shape))
