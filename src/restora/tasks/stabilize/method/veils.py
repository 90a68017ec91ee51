"""Translucent white logos, which can be taken off a frame and laid on again.

Such a veil scales each pixel's distance from white by its transmission. In the logarithm of that distance, it is
therefore added to the scene, and the median gradient of many frames is the veil's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.fft import dstn, idstn

from restora.heartbeat import heartbeat
from restora.tasks.stabilize.method.boxes import Box, dilated, eroded, interpolated
from restora.tasks.stabilize.method.mesh import Sampling
from restora.tasks.stabilize.method.render import Planes

MIN_SAMPLES, MAX_SAMPLES = 12, 48
# These were set by hand. Levels are shares of white.
MIN_DISTANCE = 0.02  # From white. Nearer than this, the logarithm is all noise.
MIN_TRANSMISSION = 0.3  # Less would amplify the noise too much.
MIN_STEP = 0.015
MAX_EDGES_LEFT = 0.12  # The share of the lasting edges' energy that may remain once the veil is taken off.


@dataclass(frozen=True)
class Veil:
    box: Box  # In the picture's stored luma pixels.
    transmission: np.ndarray  # Of each of them.
    white: float  # The luma that it is made of.
    neutral: float  # The chroma of white.

    def apply(self, planes: Planes, layout: Sequence[Sampling], power: int, largest: int) -> None:
        """Lay it on with a `power` of 1, or take it off with -1."""
        for plane, sampling, level in zip(
            planes, layout, (self.white, self.neutral, self.neutral), strict=False
        ):
            part, (x, y) = self.box.of(plane, sampling), sampling.step
            size = -(-self.box.width // x), -(-self.box.height // y)
            gain = cv2.resize(self.transmission, size, interpolation=cv2.INTER_AREA)
            gain = gain[: len(part), : part.shape[1]]
            if (x, y) != (1, 1):  # Codecs keep less detail in chroma, and a sharp gain would leave a fringe.
                gain = cv2.GaussianBlur(gain, (0, 0), 1.2)
            part[:] = np.clip(level + (part.astype(np.float32) - level) * gain**power + 0.5, 0, largest)


class VeilSamples:
    """Keeps evenly spaced frames' pixels in `box`, however many frames it is offered."""

    def __init__(self, box: Box) -> None:
        self.box, self.every, self.crops = box, 1, list[np.ndarray]()

    def wants(self, index: int) -> bool:
        return index % self.every == 0

    def add(self, planes: Planes, layout: Sequence[Sampling]) -> None:
        size = self.box.width, self.box.height
        parts = [self.box.of(plane, sampling) for plane, sampling in zip(planes[:3], layout, strict=False)]
        self.crops.append(np.array([cv2.resize(part, size) for part in parts]))
        if len(self.crops) == MAX_SAMPLES:
            self.crops, self.every = self.crops[::2], 2 * self.every

    def veil(self, white: float, neutral: float) -> Veil | None:
        """None unless a white veil of one strength explains the edges that last."""
        if len(self.crops) < MIN_SAMPLES:
            return None
        levels = np.array([white, neutral, neutral], np.float32)[:, None, None]
        distances = (levels - np.array(self.crops)) / np.float32(white)
        transmission = _transmission(np.log(np.maximum(distances[:, 0], MIN_DISTANCE)))
        if transmission is None:
            return None
        before, after = (
            sum(np.square(steps * lasting).sum() for steps, lasting in _median_steps(x, MIN_STEP))
            for x in (distances, distances / transmission)
        )
        return Veil(self.box, transmission, white, neutral) if after < MAX_EDGES_LEFT * before else None


def _transmission(logs: np.ndarray) -> np.ndarray | None:
    """From the logarithms of the distance from white, (N, h, w)."""
    steps = _median_steps(logs, MIN_STEP)
    # The lasting steps alone give the veil's shape. With the others, they give its exact edges.
    rough = -_integrated(*(step * lasting for step, lasting in steps))
    if (peak := float(np.quantile(rough, 0.98))) < 0.05:
        return None
    shape = rough > 0.5 * peak
    near, core = dilated(shape, 2), eroded(shape, 1)
    density = -_integrated(*(step for step, _ in steps))
    density -= interpolated(density, ~near)
    strength = float(
        np.median(density[core]) if core.sum() > 0.2 * shape.sum() else np.quantile(density[shape], 0.8)
    )
    if not 0 < strength < -np.log(MIN_TRANSMISSION):
        return None
    return np.exp(-np.where(core, strength, density.clip(0, strength) * near)).astype(np.float32)


def _median_steps(frames: np.ndarray, least: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Down and across: the median step to the next pixel over the first axis, and whether most frames have it."""
    found = []
    for axis in (-2, -1):
        heartbeat()
        low, median, high = np.quantile(np.diff(frames, axis=axis), [0.2, 0.5, 0.8], axis=0)
        found.append((median, (np.abs(median) > least) & ((low > 0.3 * high) | (high < 0.3 * low))))
    return found


def _integrated(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The picture, zero at its edges, whose steps are nearest to these: Poisson's equation, by sine transform."""
    laplacian = np.diff(down, axis=0)[:, 1:-1] + np.diff(across, axis=1)[1:-1]
    y, x = (2 * np.cos(np.pi * np.arange(1, side + 1) / (side + 1)) - 2 for side in laplacian.shape)
    return np.pad(idstn(dstn(laplacian, 1) / (y[:, None] + x), 1), 1).astype(np.float32)
