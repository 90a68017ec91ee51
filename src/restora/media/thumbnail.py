"""Small square copies, which are all that recognition looks at."""

import numpy as np
from PIL import Image

from restora.media.image import Picture

GALLERY_SIDE = 96

Square = tuple[float, float, float]  # The x and y of its centre, and its side, in the picture's pixels.


def largest_square(picture: Picture, center: tuple[float, float] | None = None) -> Square:
    """About `center`, or else the middle."""
    height, width, _ = picture.pixels.shape
    x, y = center or ((width - 1) / 2, (height - 1) / 2)
    return x, y, 2 * min(x + 0.5, y + 0.5, width - 0.5 - x, height - 0.5 - y)


def thumbnail(picture: Picture, side: int, square: Square | None = None) -> np.ndarray:
    """(side, side, 3) uint8. What is transparent is black."""
    x, y, extent = square or largest_square(picture)
    left, top = max(x + 0.5 - extent / 2, 0), max(y + 0.5 - extent / 2, 0)
    height, width, channels = picture.pixels.shape
    box = left, top, min(left + extent, width), min(top + extent, height)
    planes = []
    for channel in range(channels):
        plane = picture.pixels[..., channel] * np.float32(255 / picture.white)
        if picture.alpha is not None:
            plane *= picture.alpha[..., 0] / np.float32(picture.white)
        planes.append(np.asarray(Image.fromarray(plane).resize((side, side), Image.Resampling.BILINEAR, box)))
    return np.dstack(planes * (3 // channels)).round().astype(np.uint8)
