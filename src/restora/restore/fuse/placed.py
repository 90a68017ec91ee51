"""Frames as they lie in the result: moved, matched in exposure, and as floats in [0, 1]."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from restora.restore.fuse.placement import Placement
from restora.restore.fuse.survey import Survey, split_alpha

FADE_PX = 16
STRIP_ROWS = 256
HALFWAY = np.sinc(np.arange(-6, 6) + 0.5) * np.kaiser(12, 3.5)  # Interpolates midway between two pixels.
EVEN, LUMA = (1 / 3,) * 3, (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class PlacedFrames:
    frames: Sequence[np.ndarray]  # May decode a frame each time that it is asked for one.
    placements: list[Placement]
    stack: Survey

    def __len__(self) -> int:
        return len(self.frames)

    def grey(self, index: int, shares: tuple[float, ...] = EVEN) -> tuple[np.ndarray, np.ndarray | None]:
        """The frame's channels mixed by `shares`, (H, W), and its coverage, as `planes` gives it."""
        colours, alpha = split_alpha(self.frames[index])
        return self._moved(mix(self._exposed(colours, index), shares), index), self._coverage(alpha, index)

    def planes(self, index: int) -> tuple[list[np.ndarray], np.ndarray | None]:
        """The result's channels, each (H, W), and where the frame is: 1, fading to 0 at its edge.

        The coverage is None if the frame is everywhere.
        """
        colours, alpha = split_alpha(self.frames[index])
        planes = self._exposed(colours, index)
        for channel in range(len(planes)):  # In place, so that only one plane is ever held twice.
            planes[channel] = self._moved(planes[channel], index)
        planes *= self.stack.colours // len(planes)
        if alpha is not None:
            planes.append(self._moved(alpha / np.float32(np.iinfo(alpha.dtype).max), index))
        elif self.stack.has_alpha:
            planes.append(np.ones_like(planes[0]))
        return planes, self._coverage(alpha, index)

    def _exposed(self, colours: np.ndarray, index: int) -> list[np.ndarray]:
        levels = np.linspace(0, 1, np.iinfo(colours.dtype).max + 1)
        planes = []
        for channel, (dark, bright) in enumerate(self.placements[index].gain[: colours.shape[2]]):
            # A clipped highlight must stay white when its frame is darkened.
            shoulder = np.maximum(1 - bright - (1 - levels) / 5, 0) * (bright < 1)
            curve = levels * (dark + (bright - dark) * levels + shoulder)
            planes.append(
                cv2.LUT(cv2.extractChannel(colours, channel), np.minimum(curve, 1).astype(np.float32))
            )
        return planes

    def _moved(self, plane: np.ndarray, index: int) -> np.ndarray:
        matrix = self.placements[index].matrix
        if matrix is None:
            return plane
        height, width = plane.shape
        moved, flags = np.empty_like(plane), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        for top in range(0, height, STRIP_ROWS):
            strip = moved[top : top + STRIP_ROWS]
            sources = matrix[1] @ np.array([[0, width] * 2, [top] * 2 + [top + len(strip)] * 2, [1] * 4])
            first = int(np.clip(sources.min() - len(HALFWAY), 0, height - 1))
            part = plane[first : max(int(sources.max()) + len(HALFWAY), first + 1)]
            local = np.column_stack([matrix[:, :2], matrix @ [0, top, 1] - [0, first]])
            # Doubling first keeps more detail than OpenCV's Lanczos, in less time.
            strip[:] = cv2.warpAffine(
                _doubled(part), 2 * local, strip.shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT
            )
        return moved

    def _coverage(self, alpha: np.ndarray | None, index: int) -> np.ndarray | None:
        """Tools that align a stack mark what a frame does not cover as transparent."""
        matrix, (height, width) = self.placements[index].matrix, self.stack.shape
        coverage = None
        if alpha is not None and not alpha.all():
            inside = cv2.distanceTransform((alpha > 0).astype(np.uint8), cv2.DIST_C, 3)
            coverage = self._moved(np.minimum(inside / np.float32(FADE_PX), 1), index).clip(0, 1)
        if matrix is not None:
            x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
            for (by_x, by_y, shift), side in zip(matrix.tolist(), (width, height), strict=True):
                from_middle = np.abs(by_x / FADE_PX * x + (by_y * y + shift - (side - 1) / 2) / FADE_PX)
                inside = np.subtract(side / 2 / FADE_PX, from_middle, out=from_middle).clip(
                    0, 1, out=from_middle
                )
                coverage = inside if coverage is None else np.minimum(inside, coverage, out=inside)
        return coverage


def mix(planes: list[np.ndarray], shares: tuple[float, ...]) -> np.ndarray:
    if len(planes) == 1:
        return planes[0]
    return cv2.scaleAdd(planes[2], shares[2], cv2.addWeighted(planes[0], shares[0], planes[1], shares[1], 0))


def _doubled(plane: np.ndarray) -> np.ndarray:
    """Twice the size, with pixel (x, y) at (2x, 2y)."""
    halfway, before = (HALFWAY / HALFWAY.sum()).astype(np.float32), len(HALFWAY) // 2 - 1
    height, width = plane.shape
    doubled = np.empty((2 * height, 2 * width), np.float32)
    between = cv2.filter2D(plane, -1, halfway[None], anchor=(before, 0))
    cv2.merge([plane, between], doubled[::2].reshape(height, width, 2))
    doubled[1::2] = cv2.filter2D(doubled[::2], -1, halfway[:, None], anchor=(0, before))
    return doubled
