"""Aligning a neighbour with a frame, and finding where the two agree.

Two frames with different blurs do not look alike. Once each is blurred as the other was, they do, wherever they
show the same scene and the blurs are right. Both the flow and the test are taken on such a pair.
"""

from typing import NamedTuple

import cv2
import numpy as np

from restora.tasks.deblur.method.video.planes import least, local_mean, warped

# The frames may differ by this many 8-bit levels, and by what a shift of this many pixels would change.
TOLERANCE, TOLERANCE_PX = 4.0, 0.5
TOLERANCE_SHARE = 0.25  # And by this share of the contrast nearby.
# Faint textures are within that however unlike they are, so a second limit goes mostly by their contrast.
FAINT, FAINT_SHARE = 1.3, 0.5
SHADING = 0.7  # The share of a broad difference in brightness that is put down to the lighting.
MIN_SIDE = 32  # OpenCV's flow needs this many pixels.


class Match(NamedTuple):
    flow: np.ndarray  # (h, w, 2): what the mesh missed.
    agreement: np.ndarray  # (h, w), from 0 to 1.
    # (h, w): 1 where the frames are more alike as they are, so that the blurs are wrong.
    unblurred: np.ndarray


def match(own: np.ndarray, other: np.ndarray, own_plain: np.ndarray, other_plain: np.ndarray) -> Match:
    """All four are (h, w) levels from 0 to 1, and the first two are blurred by each other's blur."""
    gain = 255 * float((own.mean() + 0.01) / (abs(other.mean()) + 0.01))
    own, own_plain, other, other_plain = 255 * own, 255 * own_plain, gain * other, gain * other_plain
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(1)
    finder.setVariationalRefinementIterations(3)
    flow = finder.calc(cv2.convertScaleAbs(own), cv2.convertScaleAbs(other), None)  # type: ignore[call-overload]

    error, plain_error = (
        _local_error(mine - warped(theirs, flow)) for mine, theirs in ((own, other), (own_plain, other_plain))
    )
    across, down = (cv2.Sobel(own, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    steepness = local_mean(across * across + down * down, 2)
    contrast = local_mean(np.square(own - local_mean(own, 6)), 3)
    tolerance = TOLERANCE**2 + TOLERANCE_PX**2 * steepness + TOLERANCE_SHARE**2 * contrast
    tolerance = np.minimum(tolerance, FAINT**2 + FAINT_SHARE**2 * contrast)
    excess = np.sqrt(np.abs(error) / tolerance)
    agreement = local_mean(least(np.clip(1.5 - 0.75 * excess, 0, 1), 1), 2)
    unblurred = np.clip(local_mean(error, 5) / (local_mean(plain_error, 5) + 2) - 1, 0, 1)
    return Match(flow, agreement, unblurred)


def _local_error(difference: np.ndarray) -> np.ndarray:
    return local_mean(np.square(difference - SHADING * local_mean(difference, 10)), 1)
