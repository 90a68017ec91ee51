"""From the edges that stand still to the areas that overlays cover. Sizes are in a proxy's pixels."""

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from restora.tasks.stabilize.method.boxes import Box, components, dilated, eroded

# The values in a map of overlays. The exact outline of an OPAQUE one is found in each frame as it is rendered.
# A WHOLE one is translucent, or too fine for that, and all of its area stays in place.
OPAQUE, WHOLE = 1, 2
# These were set by hand.
MIN_EDGE_PIXELS = 40
MIN_PROVEN_SHARE = 0.3  # Of an overlay's lasting edges. The rest may run along the shake.
MAX_SHARE = 0.35  # If more of the picture stands still, the motion was measured wrongly.
MAX_ALIGNMENT = 0.8  # Of an overlay's edges: 1 if all are parallel, and near 0 for text.
BANNER_SHARE = 0.3  # A banner lies within this share of the height from the top or the bottom.
MIN_PURE_SHARE, MIN_INKED_SHARE = 0.65, 0.4  # An overlay is opaque if either share of its edges is.
MAX_SOLID_SHARE = 0.12  # Of the picture.
JOIN_PX = 3  # Edges that are up to twice this far apart belong together.
MIN_CHANGE = 8  # The mean change in level, unexplained by the scene's motion, in characters that do not last.
LINE_HEIGHTS = 5  # How far a line of text may go on past its last lasting character.


def convincing(
    proven: np.ndarray, lasting: np.ndarray, slope_x: np.ndarray, slope_y: np.ndarray
) -> np.ndarray:
    """The `proven` edges, less stray ones and lone lines, such as a horizon or the top of a dashboard."""
    kept = np.zeros_like(proven)
    if np.count_nonzero(proven) < MIN_EDGE_PIXELS or (near := dilated(proven, JOIN_PX)).mean() > MAX_SHARE:
        return kept
    for box, pixels in components(near):
        own = box.of(proven) & pixels
        still = box.of(lasting) & pixels
        if own.sum() < max(MIN_EDGE_PIXELS, MIN_PROVEN_SHARE * still.sum()):
            continue
        directions = np.arctan2(box.of(slope_y)[still], box.of(slope_x)[still])
        if abs(np.exp(2j * directions).mean()) < MAX_ALIGNMENT or _ruled_rows(own, proven.shape[1]).size:
            box.of(kept)[own] = True
    return kept


def overlay_map(
    fixed: np.ndarray,
    lasting: np.ndarray,
    pure: np.ndarray,
    inked: np.ndarray,
    unexplained: np.ndarray,
    permanent: bool,
) -> np.ndarray | None:
    """(h, w) uint8 with OPAQUE or WHOLE where there is an overlay. The arrays are as in `overlays`.

    With `permanent`, captions that come and go are left out.
    """
    found = np.zeros(fixed.shape, np.uint8)
    edges = fixed | lasting & dilated(fixed, JOIN_PX)
    for box, pixels in components(dilated(edges, JOIN_PX)):
        own = box.of(edges) & pixels
        if (box.of(fixed) & pixels).sum() < MIN_EDGE_PIXELS or _ruled_rows(own, fixed.shape[1]).size:
            continue
        is_pure = box.of(pure)[own].mean() > MIN_PURE_SHARE
        is_text = dilated(box.of(inked).copy(), 2)[own].mean() > MIN_INKED_SHARE
        if permanent and is_text and not is_pure:
            continue
        kind = OPAQUE if is_pure or is_text else WHOLE
        area = np.zeros(fixed.shape, bool)
        # An outline has gaps where the scene is as bright as the overlay, so its hull is taken. A frame that is
        # drawn around the scene is no solid.
        is_line = kind == OPAQUE and box.width > 2 * box.height
        hull = np.ones_like(pixels) if is_line else _convex_hull(pixels)
        box.of(area)[:] = hull if hull.sum() < MAX_SOLID_SHARE * area.size else pixels
        area = eroded(area, JOIN_PX - 1)
        for rest in _rest_of_line(Box.around(area), unexplained):
            rest.of(area)[:] = True
        np.maximum(found, area * np.uint8(kind), out=found)
    ruled = _ruled_rows(fixed, fixed.shape[1])
    for rows, depths in ((found, ruled), (found[::-1], len(found) - 1 - ruled)):
        if (depths := depths[depths < BANNER_SHARE * len(found)]).size:
            # A banner lies between two rules, or between one and the picture's edge.
            rows[depths.min() if np.ptp(depths) > 3 * JOIN_PX else 0 : depths.max() + 1] = WHOLE
    return found if found.any() else None


def _ruled_rows(edges: np.ndarray, width: int) -> np.ndarray:
    """The rows in which an edge runs exactly level across most of the picture, as only a banner's does."""
    return np.flatnonzero(edges.sum(1) > 0.6 * width)


def _convex_hull(pixels: np.ndarray) -> np.ndarray:
    hull = cv2.convexHull(cv2.findNonZero(pixels.view(np.uint8)))
    return cv2.fillConvexPoly(np.zeros(pixels.shape, np.uint8), hull, (1,)).view(bool)


def _rest_of_line(box: Box, unexplained: np.ndarray) -> list[Box]:
    """The characters on either side of `box` that change too often to last, such as a clock's last digits.

    The scene's motion explains them as little as the lasting ones, and less than what is above and below them.
    """
    if box.height > min(len(unexplained) / 5, box.width / 2):
        return []
    line = unexplained[box.top : box.bottom].mean(0)
    beside = [
        unexplained[max(box.top - 8, 0) : max(box.top - 2, 0)],
        unexplained[box.bottom + 2 : box.bottom + 8],
    ]
    background = np.max([rows.mean(0) for rows in beside if rows.size], axis=0)
    line, background = (uniform_filter1d(x, 5) for x in (line, background))
    written = line > np.maximum(
        max(0.5 * np.median(line[box.left : box.right]), MIN_CHANGE), 1.8 * background
    )

    def length(columns: np.ndarray) -> int:
        reached = 0
        for column in np.flatnonzero(columns[: LINE_HEIGHTS * box.height]).tolist():
            if column - reached > 0.7 * box.height:
                break
            reached = column + 1
        return reached + 2 if reached > 4 else 0

    before, after = length(written[: box.left][::-1]), length(written[box.right :])
    rests = (
        Box(max(box.left - before, 0), box.top, box.left + box.height // 2, box.bottom),
        Box(max(box.right - box.height // 2, 0), box.top, box.right + after, box.bottom),
    )
    return [rest for rest, reached in zip(rests, (before, after), strict=True) if reached]
