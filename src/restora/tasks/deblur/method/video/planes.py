"""A frame's planes at the size at which it is solved, and the small operations on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from torch import Tensor

TOE = 0.05  # Keeps the slope of the curve finite at black.
# A thin line that is this bright, and this much brighter than its surroundings, after so long a blur is a lamp's.
LAMP_LEVEL, LAMP_CONTRAST, LAMP_STREAK_PX = 0.5, 0.16, 6


@dataclass(frozen=True)
class Tone:
    """What stored values mean. Levels run from 0 at black to 1 at white."""

    black: int
    white: int
    top: int  # The largest value that can be stored.
    gamma: float  # Light is about the level to this power.

    @property
    def span(self) -> int:
        return self.white - self.black

    def light(self, levels: Tensor) -> Tensor:
        return (levels + TOE).clamp_(min=0).pow_(self.gamma)

    def levels(self, light: Tensor) -> Tensor:
        return light.clamp(min=0).pow_(1 / self.gamma).sub_(TOE)

    def slope(self, levels: Tensor) -> Tensor:
        """Of light against the level."""
        return (levels + TOE).clamp_(min=TOE).pow_(self.gamma - 1).mul_(self.gamma)


@dataclass(frozen=True)
class Source:
    planes: Sequence[np.ndarray]  # Y, Cb and Cr as they are stored, without any bars.
    fixed: np.ndarray | None = None  # At any size: nonzero where a caption or a logo hides the scene.


@dataclass(frozen=True)
class Reduced:
    """In levels. All but the luma have half its size."""

    luma: np.ndarray
    guide: np.ndarray  # The luma again.
    chroma: np.ndarray  # (h, w, 2), with grey at 0.
    scene: np.ndarray  # 0 at what is fixed to the screen, and as far around it as a streak reaches. Else 1.
    unclipped: np.ndarray  # 0 on the streaks of lamps, which are brighter than their values say. Else 1.

    @classmethod
    def of(cls, source: Source, shape: tuple[int, int], tone: Tone, streak_px: float) -> "Reduced":
        half = shape[0] // 2, shape[1] // 2
        luma = (resized(source.planes[0], shape).astype(np.float32) - tone.black) / tone.span
        chroma = cv2.merge([resized(plane, half) for plane in source.planes[1:3]]).astype(np.float32)
        scene = np.ones(half, np.float32)
        if source.fixed is not None:
            scene *= resized((source.fixed > 0).astype(np.float32), half) == 0
            scene = least(scene, round(streak_px / 4) + 2)
        guide, unclipped = resized(luma, half), np.ones(half, np.float32)
        if streak_px > LAMP_STREAK_PX:
            above = cv2.morphologyEx(guide, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8))
            unclipped = least(unclipped * ((guide < LAMP_LEVEL) | (above < LAMP_CONTRAST)), 1)
        return cls(luma, guide, (chroma - (tone.top + 1) / 2) / tone.span, scene, unclipped)


def resized(plane: np.ndarray, shape: tuple[int, ...], enlarging: int = cv2.INTER_LINEAR) -> np.ndarray:
    if plane.shape[:2] == shape:
        return plane
    return cv2.resize(
        plane, shape[::-1], interpolation=cv2.INTER_AREA if plane.shape[0] > shape[0] else enlarging
    )


def warped(plane: np.ndarray, flow: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    """`plane` where `flow`, (h, w, 2), points from each pixel."""
    x_and_y = flow + grid(flow.shape[:2])
    return cv2.remap(plane, x_and_y, None, how, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(4)
def grid(shape: tuple[int, int]) -> np.ndarray:
    """Each pixel's own x and y, (h, w, 2)."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in shape[::-1])))


def local_mean(plane: np.ndarray, radius: int) -> np.ndarray:
    return cv2.blur(plane, (2 * radius + 1,) * 2)


def least(plane: np.ndarray, radius: int) -> np.ndarray:
    return cv2.erode(plane, np.ones((2 * radius + 1,) * 2, np.uint8))
