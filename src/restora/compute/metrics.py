"""PSNR and SSIM of integer images, (H, W, 1 or 3), worked out in strips that stay in the cache."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from restora.compute.parallel import parallel_map
from restora.compute.tiling import strips

SSIM_WINDOW = 11
STRIP_ROWS = 96


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    """In decibels over RGB at full range; 100 for identical images."""
    error = _mean_over_strips(lambda a, b: cv2.norm(a, b, cv2.NORM_L2SQR), image, truth, 0)
    return -10 * math.log10(max(error, 1e-10))


def ssim(image: np.ndarray, truth: np.ndarray) -> float:
    """The mean over RGB, as in Wang et al. 2004. Both sides must be at least `SSIM_WINDOW`."""
    rim = SSIM_WINDOW // 2

    def mean(x: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(x, (SSIM_WINDOW, SSIM_WINDOW), 1.5)

    def total(a: np.ndarray, b: np.ndarray) -> float:
        mean_a, mean_b = mean(a), mean(b)
        product, apart = mean_a * mean_b, np.square(mean_a - mean_b)
        covariance = mean(a * b) - product
        spread = mean(np.square(a - b)) - apart  # The variance of the difference.
        # Each of SSIM's two factors has the form 2 p + c over 2 p + c + d.
        product += 0.01**2 / 2
        covariance += 0.03**2 / 2
        above = cv2.multiply(product, covariance, scale=4)
        above /= cv2.scaleAdd(product, 2, apart) * cv2.scaleAdd(covariance, 2, spread)
        return float(cv2.sumElems(above[rim:-rim, rim:-rim])[0])

    return _mean_over_strips(total, image, truth, 2 * rim)


def _mean_over_strips(
    total: Callable[[np.ndarray, np.ndarray], float], image: np.ndarray, truth: np.ndarray, overlap: int
) -> float:
    """`total` sums a measure over two planes in [0, 1], without a rim of half the `overlap`."""
    height, width = image.shape[:2]
    channels = max(image.shape[2], truth.shape[2])

    def of_strip(rows: slice) -> float:
        a, b = (_unit_planes(pixels[rows]) for pixels in (image, truth))
        return sum(total(a[index % len(a)], b[index % len(b)]) for index in range(channels))

    totals = parallel_map(of_strip, strips(height, STRIP_ROWS, overlap), height * width > 500_000)
    return sum(totals) / (channels * (height - overlap) * (width - overlap))


def _unit_planes(pixels: np.ndarray) -> list[np.ndarray]:
    white = np.float32(np.iinfo(pixels.dtype).max)
    return [plane / white for plane in cv2.split(np.ascontiguousarray(pixels))]
