"""Clips from a simulated hand-held camera, with the sharp frame at the middle of each exposure."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

RATE = 30


@dataclass(frozen=True)
class Camera:
    speed_px: float = 8.0  # The RMS speed of the shake, in pixels a frame at a width of 640.
    fastest_hz: float = 7.0
    shutter: float = 0.7  # The share of a frame's time.
    readout: float = 0.5  # The same, from the first row to the last.
    parallax: float = 0.25  # How much faster the bottom of the picture moves than its top.
    subject_px: float = 5.0  # The speed of a thing that crosses the scene. With 0 there is none.
    noise: float = 0.006


class ShakenClip:
    """`scene` is RGB in [0, 1], and is enlarged to cover the frames if it is too small."""

    def __init__(self, scene: np.ndarray, size: tuple[int, int], camera: Camera, seed: int) -> None:
        self.camera, self.size, self.unit = camera, size, size[0] / 640
        self.rng = np.random.default_rng(seed)
        scale = 1.3 * max(size[0] / scene.shape[1], size[1] / scene.shape[0])
        how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        self.light = (
            cv2.resize(scene.astype(np.float32), None, fx=scale, fy=scale, interpolation=how).clip(0, 1)
            ** 2.2
        )
        self.turns = 2 * np.pi / RATE * self.rng.uniform(1.2, camera.fastest_hz, (3, 5))
        self.phases = self.rng.uniform(0, 2 * np.pi, (3, 5))

    def frames(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each blurred frame and its sharp one, in 8 bits."""
        for number in range(count):
            steps = 2 + int(2.5 * self.camera.speed_px * self.camera.shutter * self.unit)
            moments = number + self.camera.shutter * ((np.arange(steps) + 0.5) / steps - 0.5)
            blurred = reduce(np.add, map(self._view, moments)) / steps
            noise = self.camera.noise * self.rng.standard_normal(blurred.shape, np.float32)
            yield _stored(blurred, noise), _stored(self._view(number), 0)

    def _view(self, moment: float) -> np.ndarray:
        camera, (width, height) = self.camera, self.size
        x, y = (np.arange(side, dtype=np.float32) - side / 2 for side in self.size)
        times = moment + camera.readout * y[:, None, None] / height
        sway = (np.sin(self.turns * times + self.phases) / self.turns).sum(2).T[..., None]
        across, down, roll = (sway * camera.speed_px * self.unit / np.sqrt(5)).astype(np.float32)
        y, roll = y[:, None], roll / width
        near = 1 + camera.parallax * y / height
        x, y = x + near * across - roll * y, y + near * down + roll * x
        view = self._sampled(x, y)
        if camera.subject_px:
            x = x + np.float32(0.2 * width - camera.subject_px * self.unit * moment % (0.6 * width))
            cover = np.clip(0.2 * height - cv2.magnitude(1.5 * x, y), 0, 1)
            view = cv2.blendLinear(self._sampled(y - 0.2 * width, x), view, cover, 1 - cover)
        return view

    def _sampled(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        height, width = self.light.shape[:2]
        return cv2.remap(
            self.light, x + width / 2, y + height / 2, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )


def _stored(light: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    return np.round(255 * np.clip(light.clip(0, 1) ** (1 / 2.2) + noise, 0, 1)).astype(np.uint8)
