"""Work on arrays of stored pixels, (H, W, C), that needs no more than a strip of temporary memory."""

import numpy as np

LOOKUP_PIXELS = 1 << 15  # `take` widens its indices to 64 bits, and this many stay in the cache.


def row_strips(pixels: np.ndarray, max_pixels: int) -> list[slice]:
    """Runs of rows with at most `max_pixels` each, but with at least one row."""
    step = max(max_pixels // pixels.shape[1], 1)
    return [slice(top, top + step) for top in range(0, len(pixels), step)]


def looked_up(table: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """``table[pixels]``, in a third less time. The table must have an entry for every value."""
    result = np.empty(pixels.shape, table.dtype)
    for rows in row_strips(pixels, LOOKUP_PIXELS):
        table.take(pixels[rows], out=result[rows], mode="clip")  # The default mode writes through a buffer.
    return result


def in_eight_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    return looked_up((np.arange(65536) / 257).round().astype(np.uint8), pixels)


def has_equal_channels(pixels: np.ndarray) -> bool:
    return all((row[:, 1:] == row[:, :1]).all() for row in pixels)
