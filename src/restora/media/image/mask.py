"""What a mask's pixels mean, for photos and clips alike."""

import numpy as np

from restora.heartbeat import heartbeat
from restora.media.image.arrays import row_strips
from restora.media.image.picture import Picture

STRIP_PIXELS = 1 << 20


def weights_of(mask: Picture) -> np.ndarray:
    """How white each pixel is, as (H, W) uint8. Transparent pixels count as black."""
    weights = np.empty(mask.pixels.shape[:2], np.uint8)
    for rows in row_strips(weights, STRIP_PIXELS):
        share = mask.pixels[rows].mean(2, np.float32) / mask.white
        if mask.alpha is not None:
            share *= mask.alpha[rows, :, 0] / np.float32(mask.white)
        weights[rows] = (share * 255).round()
    return weights


def blended(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`after` where the `weights` are white, and `before` where they are black."""
    result = np.empty_like(before)
    for rows in row_strips(before, STRIP_PIXELS):
        old = before[rows].astype(np.float32)
        result[rows] = (old + (after[rows] - old) * (weights[rows, :, None] / np.float32(255))).round()
        heartbeat()
    return result
