"""The maps of where each part of the result came from, at the result's size."""

import cv2
import numpy as np

from restora.tasks.fuse.method.softmax import FOCUS_LEVEL, Fused

# Depth counts half where its standard deviation is both this share of the stack's range, and this many times
# the picture's median. Both were set by hand.
DOUBT, RELATIVE_DOUBT = 0.08, 2.0
# An island stands out by the second figure from all that lies within the first share of the longer side.
ISLAND_SHARE, ISLAND_HEIGHT = 0.025, 0.15
MAX_JOINED = 0.1  # The share of its shore that may stand out too.
BLANK_LEAD = 0.6  # Depth counts half where the sharpest frame's lead is this share of the picture's median.
# Terraces are smoothed over about this share of the longer side. A short stack's higher steps may be edges.
TERRACE_SHARE, MAX_TERRACE = 0.025, 0.25
MIN_SUPPORT = 0.25  # Where the confidence round a pixel is lower, its depth comes partly from further away.


def frame_indices(fused: Fused) -> np.ndarray:
    """(H, W) uint16: the frame with the most weight in the finest band."""
    height, width = fused.pixels.shape[:2]
    return cv2.resize(fused.decision, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)[:height, :width]


def depth_map(fused: Fused) -> np.ndarray:
    """(H, W) uint16, from 0 at one end of the stack's focus to 65535 at the other.

    Small islands, and the blank or clipped areas where the network doubts, are filled in from around.
    """
    (height, width), (mean, variance, lead) = fused.pixels.shape[:2], fused.depth
    doubtful = max(DOUBT**2, RELATIVE_DOUBT**2 * float(np.median(variance[::4, ::4])))
    confidence = 1 / (1 + np.square(variance / doubtful))
    # Amid doubt, a speck is sure only by chance.
    confidence *= np.square(np.square((2 * cv2.blur(confidence, (7, 7))).clip(max=1)))
    blank = BLANK_LEAD * float(np.median(lead[::4, ::4])) + 1e-3
    confidence *= 1 - 1 / (1 + 1e-6 + np.square(np.square(np.square(cv2.blur(lead, (3, 3)) / blank))))
    confidence[_islands(_filled(mean * confidence, confidence))] = 1e-6
    depth = cv2.medianBlur(_filled(mean * confidence, confidence), 5)
    depth = cv2.GaussianBlur(_without_terraces(depth, 1 / max(fused.count - 1, 1)), (0, 0), 1)
    stored = (65535 * depth.clip(0, 1)).round().astype(np.uint16)
    return cv2.resize(stored, None, fx=2**FOCUS_LEVEL, fy=2**FOCUS_LEVEL)[:height, :width]


def _without_terraces(depth: np.ndarray, step: float) -> np.ndarray:
    """Turn the steps from one frame to the next into slopes. Higher steps are the edges of objects, and stay."""
    spacing = max(round(TERRACE_SHARE * max(depth.shape)), 1)
    step = min(step, MAX_TERRACE)
    while spacing:
        for _ in range(2):  # Down, and then across.
            rise = depth[spacing:] - depth[:-spacing]
            flow = rise * np.clip((1.6 - np.abs(rise) / step) / 1.5, 0, 1 / 3)
            depth = depth.copy()
            depth[:-spacing] += flow
            depth[spacing:] -= flow
            depth = cv2.transpose(depth)
        spacing //= 2
    return depth


def _islands(depth: np.ndarray) -> np.ndarray:
    """Small patches that stand out from all around them, as a glint or a mirrored object does.

    A hair stands out too, but is long, and an object's corner is joined to its body.
    """
    window = min(2 * round(ISLAND_SHARE * max(depth.shape)) + 3, 255)
    levels = cv2.convertScaleAbs(depth, alpha=255)
    usual = cv2.medianBlur(levels, window)
    odd = cv2.absdiff(levels, usual) > 255 * ISLAND_HEIGHT
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(odd.view(np.uint8))
    sea = np.bincount(labels[odd], usual[odd], count) / np.maximum(boxes[:, cv2.CC_STAT_AREA], 1)
    grown = cv2.dilate(labels.astype(np.float32), np.ones((5, 5))).astype(np.int32)
    shore = (grown > 0) & ~odd
    joined = np.abs(levels[shore] - sea[grown[shore]]) > 255 * 1.5 * ISLAND_HEIGHT
    alone = np.bincount(grown[shore], joined - MAX_JOINED, count) < 0
    small = boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1) < 2 * window
    return np.asarray((grown > 0) & (alone & small)[grown])


def _filled(weighted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weighted` / `weights`, with the values of low weight interpolated from a pyramid (push-pull)."""
    if max(weights.shape) <= 2:
        return np.asarray(weighted / weights)
    around = cv2.pyrUp(_filled(cv2.pyrDown(weighted), cv2.pyrDown(weights)), dstsize=weights.shape[::-1])
    lacking = np.maximum(MIN_SUPPORT - weights, 0)
    return np.asarray((weighted + lacking * around) / (weights + lacking))
