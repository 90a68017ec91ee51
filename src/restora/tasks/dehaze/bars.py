"""Black bars around a clip's picture. They would pass for clear air, and must stay black."""

from dataclasses import replace

import numpy as np

from restora.engine.frames import VideoFrame

BLACK = 5 / 255  # A bar is no brighter than this, with its compression noise.
LINES = 32
MIN_SIDE = 16


def between_bars(frame: VideoFrame) -> VideoFrame:
    """The picture alone. Its planes are views of the frame's."""
    luma, colour = frame.luma(), frame.colour
    height, limit = len(luma), colour.black + BLACK * colour.white
    across, down = colour.subsampling
    left, right = _span((luma[:: max(height // LINES, 1)] <= limit).mean(0) > 0.9, across)
    # Subtitles may cover part of the lower bar.
    top, bottom = _span(
        (luma[:, left : right : max((right - left) // LINES, 1)] <= limit).mean(1) > 0.5, down
    )
    whole = np.s_[top:bottom, left:right]
    chroma = np.s_[top // down : -(-bottom // down), left // across : -(-right // across)]
    return replace(
        frame, planes=[x[at] for x, at in zip(frame.planes[:3], (whole, chroma, chroma), strict=True)]
    )


def with_picture(frame: VideoFrame, picture: list[np.ndarray]) -> VideoFrame:
    """`frame` with other planes between its bars."""
    if picture[0].shape == frame.luma().shape:
        return replace(frame, planes=[*picture, *frame.planes[3:]])
    result = replace(frame, planes=[plane.copy() for plane in frame.planes])
    for target, plane in zip(between_bars(result).planes, picture, strict=True):
        target[:] = plane
    return result


def _span(is_bar: np.ndarray, step: int) -> tuple[int, int]:
    """The lines between two bars of like depth, widened to whole chroma samples. Without bars, all lines."""
    count, before, after = len(is_bar), int(is_bar.argmin()), int(is_bar[::-1].argmin())
    if abs(before - after) > 0.05 * count or count - before - after < MIN_SIDE:
        return 0, count
    return before // step * step, min(-((after - count) // step) * step, count)
