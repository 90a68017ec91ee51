"""Makes a gain map fit the restored picture.

A camera's gain mostly follows the picture's brightness. So a map that was left as it is would put the old blur
back as a glow around highlights, and would brighten dark things that only the haze had made pale. The map is
therefore modelled as a curve of the input's brightness, with a slope that varies from place to place, and is
moved by what that model gives for the change. Where no pixel changed, the map does not either.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyvips

from restora.media.image.gain_map.model import GainMap
from restora.media.image.resizing import from_array, resize, to_array

LUMA = [[0.2126, 0.7152, 0.0722]]
MAX_SAMPLES = 500_000
MODEL_SIDE = 512  # The local slope is found at about this size.
WINDOW_SIGMA = 6.0  # In pixels at that size.
MIN_VARIANCE = (
    25.0  # In squared 8-bit levels. Where the picture is flatter than this, the curve alone decides.
)


def refitted(gain_map: GainMap, before: np.ndarray, after: np.ndarray) -> GainMap:
    """`gain_map` fits the pixels `before`. The result fits the pixels `after`."""
    height, width, channels = gain_map.pixels.shape
    old, new = (_brightness(pixels, width, height, channels) for pixels in (before, after))
    planes = [_moved(gain_map.pixels[..., [c]], old[..., [c]], new[..., [c]]) for c in range(channels)]
    return replace(gain_map, pixels=np.dstack(planes))


def _brightness(pixels: np.ndarray, width: int, height: int, channels: int) -> np.ndarray:
    """(height, width, channels), uint8."""
    image = resize(from_array(pixels), width, height) * (255 / np.iinfo(pixels.dtype).max)
    if image.bands != channels:
        image = image.recomb(LUMA) if channels == 1 else image.bandjoin([image, image])
    return to_array((image + 0.5).cast("uchar"))


def _moved(gain: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """One channel of the map. All three arrays are (h, w, 1), uint8."""
    curve = from_array(_curve(gain, old).astype(np.float32)[None, :, None])
    gains, before, after = map(from_array, (gain, old, new))
    expected = before.maplut(curve)
    slope = _local_slope(before.cast("float"), gains - expected)
    return to_array((gains + (after.maplut(curve) - expected) + slope * (after - before) + 0.5).cast("uchar"))


def _curve(gain: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    """The mean gain at each of the 256 levels of brightness. It is flat beyond the levels that occur."""
    step = 1 + int((gain.size / MAX_SAMPLES) ** 0.5)
    levels, gains = brightness[::step, ::step].ravel(), gain[::step, ::step].ravel()
    window = np.bartlett(11)
    counts, sums = (
        np.convolve(np.bincount(levels, weights, 256), window, "same") for weights in (None, gains)
    )
    (seen,) = np.nonzero(counts > 1e-4 * counts.sum())
    return np.interp(np.arange(256), seen, sums[seen] / counts[seen])


def _local_slope(guide: Any, values: Any) -> Any:
    """The slope of a guided filter (He, Sun and Tang, 2013): of `values` against `guide`, around each pixel."""
    factor = max(min(max(guide.width, guide.height) // MODEL_SIDE, guide.width, guide.height), 1)
    moments = pyvips.Image.bandjoin(guide, [values, guide * values, guide * guide]).shrink(factor, factor)
    x, y, xy, xx = moments.copy_memory().gaussblur(WINDOW_SIGMA, precision="float").bandsplit()
    slope = ((xy - x * y) / (xx - x * x + MIN_VARIANCE)).copy_memory()
    return resize(slope, guide.width, guide.height)
