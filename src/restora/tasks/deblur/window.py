"""The part of a photo in which a masked blur is estimated."""

import numpy as np

from restora.media.image.mask import weights_of
from restora.media.image.picture import Picture

Window = tuple[slice, slice]  # Rows and columns.

WHOLE: Window = slice(0, None), slice(0, None)
# The room for the streaks that leave the masked part, and the least side that shows enough edges. Both were set
# by hand.
MARGIN_PX, MIN_SIDE_PX = 16, 128


def window_around(mask: Picture, photo: Picture) -> Window:
    """The box around the mask's white, in the pixels of `photo`, which `max_side` may have reduced."""
    white = weights_of(mask) > 7  # Below this is a JPEG's noise.
    if not white.any():
        return WHOLE
    return _span(white.max(1), photo.size[1]), _span(white.max(0), photo.size[0])


def _span(white: np.ndarray, side: int) -> slice:
    places = np.flatnonzero(white)
    start, stop = places[0] * side / len(white), (places[-1] + 1) * side / len(white)
    length = min(round(max(stop - start + 2 * MARGIN_PX, MIN_SIDE_PX)), side)
    first = min(max(round((start + stop - length) / 2), 0), side - length)
    return slice(first, first + length)
