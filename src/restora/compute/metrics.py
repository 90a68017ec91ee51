"""PSNR and SSIM of integer images, (H, W, 1 or 3), worked out in strips to bound memory."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from restora.compute.tiling import strips
from restora.heartbeat import heartbeat

SSIM_WINDOW = 11
STRIP_ROWS = 256


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    """In decibels over RGB at full range; 100 for identical images."""
    total = sum(float(np.square(a - b).sum(dtype=np.float64)) for a, b in _strips(image, truth, 0))
    return -10 * math.log10(max(total / (3 * image.shape[0] * image.shape[1]), 1e-10))


def ssim(image: np.ndarray, truth: np.ndarray) -> float:
    """The mean over RGB, as in Wang et al. 2004. Both sides must be at least `SSIM_WINDOW`."""
    rim = SSIM_WINDOW // 2

    def mean(x: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(x, (SSIM_WINDOW, SSIM_WINDOW), 1.5)[rim:-rim, rim:-rim]

    total, count = 0.0, 0
    for a, b in _strips(image, truth, 2 * rim):
        mean_a, mean_b = mean(a), mean(b)
        product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
        luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
        structure = (2 * (mean(a * b) - product) + 0.03**2) / (mean(a * a + b * b) - squares + 0.03**2)
        total, count = total + float((luminance * structure).sum(dtype=np.float64)), count + product.size
    return total / count


def _strips(image: np.ndarray, truth: np.ndarray, overlap: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for rows in strips(len(image), STRIP_ROWS, overlap):
        heartbeat()
        yield _unit_rgb(image[rows]), _unit_rgb(truth[rows])


def _unit_rgb(pixels: np.ndarray) -> np.ndarray:
    rgb = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    return np.ascontiguousarray(rgb, np.float32) / np.float32(np.iinfo(pixels.dtype).max)
