"""Where each frame of a stack lies, and how bright it is, beside the first."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from restora.restore.fuse.register import reach, register
from restora.restore.fuse.survey import Survey
from restora.restore.parallel import side_by_side

SAME_SCENE = 0.55  # The least likeness of neighbours in focus.
STILL_PX = 0.12
SAME_EXPOSURE = 0.003


class OddFrameError(ValueError):
    def __init__(self, odd: int, other: int) -> None:
        super().__init__(f"Frame {odd} does not show the scene of frame {other}.")
        self.odd, self.other = odd, other


@dataclass(frozen=True)
class Placement:
    matrix: np.ndarray | None  # (2, 3): from the result's pixels to the frame's. None if it lies in place.
    gain: np.ndarray  # (3, 2): the factor on red, green and blue, at black and at white.
    offset_px: float  # The farthest that the frame was found to lie out of place, corrected or not.


def place(
    stack: Survey, align: bool, match_exposure: bool, progress: Callable[[float], None]
) -> list[Placement]:
    """Each frame is compared with a neighbour in focus: the ends of a deep stack share nothing sharp."""
    count = len(stack.thumbnails)
    order, parents = breadth_first_order(minimum_spanning_tree(_distances(stack)), 0, directed=False)
    matrices, gains = np.tile(np.eye(3), (count, 1, 1)), np.ones((count, 3, 2))
    alike, broken = np.zeros((count, count), bool), []
    to_frame = _enlargement(stack.factor)
    to_thumbnail = np.linalg.inv(_enlargement(stack.shape[1] // stack.thumbnails[0].shape[1])) @ to_frame
    links = side_by_side(lambda x: register(stack.proxy(parents[x]), stack.proxy(x), stack.clean), order[1:])
    for done, (index, link) in enumerate(zip(order[1:], links, strict=True), 1):
        parent = parents[index]
        alike[parent, index] = link.likeness >= SAME_SCENE
        if not alike[parent, index]:
            broken.append((int(index), int(parent)))
        matrices[index] = to_frame @ link.matrix @ np.linalg.inv(to_frame) @ matrices[parent]
        small = to_thumbnail @ link.matrix @ np.linalg.inv(to_thumbnail)
        gains[index] = gains[parent] * _gain(stack.thumbnails[parent], stack.thumbnails[index], small)
        progress(done / (count - 1))
    if broken:  # The smallest group that the others do not join is the odd one.
        _, groups = connected_components(alike, directed=False)
        sizes = np.bincount(groups)[groups]
        raise OddFrameError(
            *min([*broken, *(pair[::-1] for pair in broken)], key=lambda pair: sizes[pair[0]])
        )
    placements = []
    for matrix, gain in zip(matrices, gains, strict=True):
        offset = reach(matrix, stack.shape)
        differs = match_exposure and np.abs(gain.mean(1) - 1).max() > SAME_EXPOSURE
        placements.append(
            Placement(
                matrix[:2] if align and offset > STILL_PX else None,
                gain if differs else np.ones((3, 2)),
                offset,
            )
        )
    return placements


def _distances(stack: Survey) -> np.ndarray:
    """(N, N), all positive: small between frames that look alike and are sharp in the same places."""
    looks = np.array(
        [
            cv2.resize(np.nan_to_num(x), (16, 16), interpolation=cv2.INTER_AREA).ravel()
            for x in stack.thumbnails
        ]
    )
    looks = 4 * looks / (looks.mean(1, keepdims=True) + 1e-6)
    return np.array(
        [
            np.abs(stack.sharpness - row).mean(1) + np.abs(looks - look).mean(1) + 1e-3
            for row, look in zip(stack.sharpness, looks, strict=True)
        ]
    )


def _gain(fixed: np.ndarray, moving: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The ratio of each channel, where the scene is smooth. A camera's tone curve makes it vary with level."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(moving, matrix[:2], fixed.shape[1::-1], flags=flags, borderValue=(np.nan,) * 3)
    gains = np.ones((3, 2))
    for channel in range(3):
        first, second = fixed[..., channel], moved[..., channel]
        usable = (np.maximum(first, second) < 0.93) & (np.minimum(first, second) > 1e-3)
        if usable.sum() >= 50:
            ratio = np.log(np.where(usable, first / np.maximum(second, 1e-3), 1))
            # Defocus makes the ratio vary from pixel to pixel, and noise does so in the dark.
            spread = cv2.morphologyEx(ratio, cv2.MORPH_GRADIENT, np.ones((3, 3)))[usable]
            weights = 1 / (spread + 0.3 * np.median(spread) + 3e-4 / first[usable]) ** 2
            gains[channel] = np.exp(_robust_line((first + second)[usable] / 2, ratio[usable], weights))
    return gains


def _robust_line(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The line of least absolute error, at 0 and 1. It slopes only where that clearly helps."""
    level = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
    slope, errors = 0.0, np.abs(y - level)
    flat_error = weights @ errors
    for _ in range(12):
        shares = weights / (errors + 5e-4)
        middle, mean = (np.average(z, weights=shares) for z in (x, y))
        slope = (shares * (x - middle)) @ (y - mean) / (shares @ (np.square(x - middle) + 1e-3))
        errors = np.abs(y - mean - slope * (x - middle))
    if weights @ errors > 0.85 * flat_error:
        return np.full(2, level)
    return mean + np.clip(slope, -0.5, 0.5) * (np.array([0, 1]) - middle)


def _enlargement(factor: int) -> np.ndarray:
    """From a reduced picture's pixels to the frame's."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
