"""Finding the frames that would spoil a stack, such as one whose flash failed."""

from collections.abc import Sequence

import numpy as np

# These were set by hand. Levels are stored values, so a third is about three and a half stops.
MIN_LEVEL = 1 / 3  # Of the usual frame's. Matching a darker frame would amplify mostly noise.
BLACK_LEVEL = 1 / 8  # Of the brightest frame's. Darker frames have no say in what is usual, however many.
CLIPPED = 0.98
MAX_MORE_CLIPPED = 0.4  # The share of a frame that may be clipped, beyond the usual frame's.
WHITE_SHARE = 0.9  # A frame with more of it clipped does not count as the brightest.


def unusable_frames(thumbnails: Sequence[np.ndarray]) -> dict[int, str]:
    """The frames to leave out, by index, each with the reason. At least one frame stays."""
    visible = {index: x[~np.isnan(x[..., 0])] for index, x in enumerate(thumbnails)}
    levels = {index: float(pixels.mean()) for index, pixels in visible.items() if len(pixels)}
    if not levels:
        return {}
    clipped = {index: float((visible[index] > CLIPPED).mean()) for index in levels}
    brightest = max((levels[index] for index in levels if clipped[index] < WHITE_SHARE), default=0)
    lit = sorted(
        (index for index in levels if levels[index] >= BLACK_LEVEL * brightest), key=levels.__getitem__
    )
    # Of two middle frames the brighter is the usual one, unless it is the overexposed one.
    darker, brighter = lit[(len(lit) - 1) // 2], lit[len(lit) // 2]
    overexposed = clipped[brighter] > max(WHITE_SHARE, clipped[darker] + MAX_MORE_CLIPPED)
    usual = darker if overexposed else brighter

    reasons = {}
    for index in visible:
        if index not in levels:
            reasons[index] = "is transparent throughout"
        elif levels[index] < MIN_LEVEL * levels[usual]:
            reasons[index] = f"is too dark, at {levels[index] / levels[usual]:.0%} of the others' level"
        elif clipped[index] > clipped[usual] + MAX_MORE_CLIPPED:
            reasons[index] = f"is overexposed, with {clipped[index]:.0%} of it clipped"
    return reasons
