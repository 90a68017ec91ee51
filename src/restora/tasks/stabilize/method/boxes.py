"""Rectangles of pixels, and the small operations on masks that several modules share."""

from typing import NamedTuple

import cv2
import numpy as np

from restora.tasks.stabilize.method.mesh import LUMA, Sampling


class Box(NamedTuple):
    left: int
    top: int
    right: int  # The first column and row that are outside it.
    bottom: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Box":
        return cls(0, 0, shape[1], shape[0])

    @classmethod
    def around(cls, mask: np.ndarray) -> "Box":
        """The smallest box that holds the nonzero pixels."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(left, top, left + width, top + height)

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def of(self, plane: np.ndarray, sampling: Sampling = LUMA) -> np.ndarray:
        """A view of the plane's part in this box, which is in luma pixels."""
        x, y = sampling.step
        return plane[self.top // y : -(-self.bottom // y), self.left // x : -(-self.right // x)]

    def grown(self, margin: int, shape: tuple[int, ...]) -> "Box":
        return Box(
            max(self.left - margin, 0),
            max(self.top - margin, 0),
            min(self.right + margin, shape[1]),
            min(self.bottom + margin, shape[0]),
        )

    def moved(self, x: int, y: int) -> "Box":
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def rescaled(self, old: tuple[int, ...], new: tuple[int, ...]) -> "Box":
        """The box that covers this one when a picture of the `old` shape is resized. It starts at even pixels."""
        (left, right), (top, bottom) = (
            (first * after // before // 2 * 2, min(-(-last * after // before // 2) * 2, after))
            for first, last, before, after in (
                (self.left, self.right, old[1], new[1]),
                (self.top, self.bottom, old[0], new[0]),
            )
        )
        return Box(left, top, right, bottom)

    def turned(self, shape: tuple[int, ...], quarter_turns: int) -> "Box":
        """This box once its picture, of `shape`, has been turned anticlockwise."""
        box, (height, width) = self, shape[:2]
        for _ in range(quarter_turns % 4):
            box = Box(box.top, width - box.right, box.bottom, width - box.left)
            height, width = width, height
        return box


def components(mask: np.ndarray) -> list[tuple[Box, np.ndarray]]:
    """Each connected part of a mask: its box, and its pixels in that box."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    boxes = [Box(x, y, x + width, y + height) for x, y, width, height, _ in stats[1:].tolist()]
    return [(box, box.of(labels) == label) for label, box in enumerate(boxes, 1)]


def dilated(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(mask.dtype)


def eroded(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(mask.dtype)


def enlarged(
    small: np.ndarray, scale: tuple[float, float], box: Box, sampling: Sampling, shape: tuple[int, ...]
) -> np.ndarray:
    """Interpolate a reduced picture at the samples of a plane's part in `box`, which has `shape`.

    `scale` is the luma pixels to one of `small`, across and down. `box` counts from the corner of `small`.
    """
    (step_x, step_y), (x, y) = sampling
    matrix = np.array(
        [
            [step_x / scale[0], 0, (box.left + x + 0.5) / scale[0] - 0.5],
            [0, step_y / scale[1], (box.top + y + 0.5) / scale[1] - 0.5],
        ]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(small, matrix, shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def interpolated(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`values`, (h, w) or (h, w, C) in float32, continued smoothly from the `known` pixels into the others.

    This is the pull-push method: each level of a pyramid fills the gaps in the next finer one.
    """
    weights = known.astype(np.float32)
    return _pull_push(cv2.copyTo(values, known.view(np.uint8)), weights)


def _pull_push(weighted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    def each(plane: np.ndarray) -> np.ndarray:
        return plane if weighted.ndim == 2 else cv2.merge([plane] * weighted.shape[2])

    if weights.size == 1 or weights.min() >= 0.25:
        return weighted / each(np.maximum(weights, 1e-20))
    coarse = _pull_push(cv2.pyrDown(weighted), cv2.pyrDown(weights))
    missing = np.maximum(1 - 4 * weights, 0) / 4
    filled = weighted + cv2.pyrUp(coarse, dstsize=weights.shape[::-1]) * each(missing)
    return filled / each(weights + missing)
