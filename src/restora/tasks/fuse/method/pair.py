"""Preparing two proxies (reduced grey frames) for registration: their pyramid, and a first guess at their shift."""

from dataclasses import dataclass

import cv2
import numpy as np

MIN_TOP_SIDE = 40  # The least size of the longer side at the pyramid's coarsest level.
MIN_SIDE = 16  # The shorter side below which nothing can be measured.
MIN_CONTRAST = 0.004  # Contrast, as a share of the mean level, below which a picture shows nothing.
ROUGH_LEVELS = 3  # The number of coarse levels on which large motion is found and the pictures are compared.
LARGE_SHIFT_PX = 3  # A smaller shift, on the finest of those levels, is left to the iterative fit.


@dataclass(frozen=True)
class Pair:
    """Each level is (3, h, w): the fixed picture, the moving one, and 1 where a pixel is clean in both."""

    levels: list[np.ndarray]  # From fine to coarse.
    bands: list[np.ndarray]  # The coarse levels, band-passed to the detail that survives defocus.
    # The peak of the phase correlation in the proxies' pixels, or 0 if it is close to 0.
    shift: tuple[float, float]
    # The sharper picture's contrast over its gradient, in the proxies' pixels. It is about 3 to 8 for a photo
    # with anything in focus, and grows with the blur.
    width_px: float


def prepare_pair(fixed: np.ndarray, moving: np.ndarray, clean: np.ndarray) -> Pair | None:
    """All three are (H, W). The result is None if the pictures are too small or too blank to register."""
    if min(fixed.shape) < MIN_SIDE:
        return None
    levels = [np.empty((3, *fixed.shape), np.float32)]
    for plane, picture in zip(levels[0], (fixed, moving), strict=False):
        cv2.GaussianBlur(picture, (0, 0), 1, plane)
        plane /= picture.mean() + 1e-6
    levels[0][2] = clean
    while max(levels[-1].shape[1:]) >= 2 * MIN_TOP_SIDE and min(levels[-1].shape[1:]) >= 2 * MIN_SIDE:
        levels.append(np.stack([cv2.pyrDown(plane) for plane in levels[-1]]))
    for _, _, mask in levels:
        mask[:2] = mask[-2:] = mask[:, :2] = mask[:, -2:] = 0

    rough = levels[-ROUGH_LEVELS:]
    bands = [np.stack([_band(first), _band(second), mask]) for first, second, mask in rough]
    if all(band[:2].std((1, 2)).max() < MIN_CONTRAST for band in bands):
        return None
    first, second, _ = rough[0].copy()  # OpenCV may apply the window in place.
    (x, y), _ = cv2.phaseCorrelate(first, second, cv2.createHanningWindow(first.shape[::-1], cv2.CV_32F))
    factor = 2 ** (len(levels) - len(rough)) if np.hypot(x, y) > LARGE_SHIFT_PX else 0
    return Pair(levels, bands, (factor * x, factor * y), min(map(_width, levels[0][:2])))


def _width(image: np.ndarray) -> float:
    steps = cv2.norm(image[1:], image[:-1], cv2.NORM_L2SQR) + cv2.norm(
        image[:, 1:], image[:, :-1], cv2.NORM_L2SQR
    )
    return float(cv2.meanStdDev(image)[1][0, 0] * (image.size / (steps + 1e-9)) ** 0.5)


def _band(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 2.5)
