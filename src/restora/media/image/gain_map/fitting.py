"""Makes a gain map fit the restored picture.

A gain map is as blurred and as hazy as the photo that it came with. Left as it is, it would put the blur back as
a glow around highlights, and brighten dark things that only the haze had hidden. So the map gains the detail that
the picture gained, as strongly as its own detail followed the picture's at that place. Its overall level stays,
so a sky is as much brighter than white as it was.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from restora.media.image.gain_map.model import GainMap
from restora.media.image.resizing import from_array, resize, to_array

LUMA = [[0.2126, 0.7152, 0.0722]]
# Detail is what is finer than about this share of the longer side, and its slope is found in a window as large.
# It did best of 1/20, 1/40 and 1/80 at restoring five real maps that had been blurred with their pictures.
DETAIL_SHARE = 1 / 80
MIN_VARIANCE = 16.0  # In squared 8-bit levels. Weaker detail is mostly noise, and says little of the slope.


def refitted(gain_map: GainMap, before: np.ndarray, after: np.ndarray) -> GainMap:
    """`gain_map` fits the pixels `before`. The result fits the pixels `after`."""
    gain = from_array(gain_map.pixels)
    old, new = (_brightness(pixels, gain.width, gain.height) for pixels in (before, after))
    detail, change = _detail(old), new - old
    slope = _smoothed(_detail(gain) * detail) / (_smoothed(detail * detail) + MIN_VARIANCE)
    moved = (gain + slope * _detail(change) + 0.5).cast("uchar")
    return replace(gain_map, pixels=to_array((change == 0).ifthenelse(gain, moved)))


def _brightness(pixels: np.ndarray, width: int, height: int) -> Any:
    """One channel of floats from 0 to 255."""
    image = resize(from_array(pixels), width, height) * (255 / np.iinfo(pixels.dtype).max)
    return (image.recomb(LUMA) if image.bands == 3 else image).copy_memory()


def _detail(image: Any) -> Any:
    return image - _smoothed(image)


def _smoothed(image: Any) -> Any:
    """A wide Gaussian blur, computed on a small copy."""
    sigma = max(max(image.width, image.height) * DETAIL_SHARE, 2)
    factor = max(int(sigma / 4), 1)
    small = resize(image.cast("float"), max(image.width // factor, 1), max(image.height // factor, 1))
    blurred = small.copy_memory().gaussblur(sigma / factor, min_ampl=0.05, precision="float").copy_memory()
    return blurred.resize(image.width / small.width, vscale=image.height / small.height, kernel="linear")
