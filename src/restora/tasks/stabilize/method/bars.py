"""Finding the picture within the frame: between black bars, or inside a fisheye's rim.

Both are read from the mean of many frames. Dark scenery is black there too, but its outline moves and so is
blurred, whereas the picture's own edge is abrupt, and is a straight line or an ellipse.
"""

import cv2
import numpy as np

from restora.tasks.stabilize.method.boxes import Box, components, dilated, eroded

LINES = 64  # The rows and the columns that are averaged at full size.
MEAN_SIDE = 320
# The levels are of 8-bit luma. They and the shares below were set by hand.
BLACK = 26  # Bars are at most this bright, in either range.
LIT = 5  # The picture is at least this much brighter than its bars.
MIN_EDGE_SHARE = 0.4  # This share of the lines that cross the picture must show a bar's edge.
MIN_PICTURE_SHARE = 0.2  # Of each side.
MAX_RIM_STRETCH = 1.5  # Pixels that are not square make the rim an ellipse.
MAX_RIM_ERROR = 0.012  # The median distance of a fisheye's outline from an ellipse, as a share of its radius.


class MeanFrame:
    """Sums of a clip's stored luma planes: a few rows and columns at full size, and the whole at a small one."""

    def __init__(self) -> None:
        self.sums: dict[str, np.ndarray] = {}

    def add(self, luma: np.ndarray) -> None:
        """`luma` has 8 or 10 bits."""
        height, width = luma.shape
        rows, columns = (((np.arange(LINES) + 0.5) * side / LINES).astype(int) for side in luma.shape)
        step = max(max(height, width) // MEAN_SIDE, 1)
        parts = {
            "rows": luma[rows],
            "columns": luma[:, columns],
            "small": luma[step // 2 :: step, step // 2 :: step],
        }
        to_eight_bits = np.float32(1 if luma.dtype == np.uint8 else 0.25)
        for name, part in parts.items():
            self.sums[name] = self.sums.get(name, 0) + part * to_eight_bits
        self.sums["count"] = self.sums.get("count", 0) + np.ones(())


def picture_between_bars(rows: np.ndarray, columns: np.ndarray) -> Box:
    """From the means of `LINES` whole rows and as many whole columns. A bar's edge is moved in to an even pixel."""
    (top, bottom), (left, right) = (_between_bars(lines) for lines in (columns, rows.T))
    return Box(left, top, right, bottom)


def _between_bars(lines: np.ndarray) -> tuple[int, int]:
    first, last = _bar_depth(lines), len(lines) - _bar_depth(lines[::-1])
    first, last = first + first % 2, last - (last % 2 if last < len(lines) else 0)
    return (first, last) if last - first >= max(MIN_PICTURE_SHARE * len(lines), 16) else (0, len(lines))


def _bar_depth(lines: np.ndarray) -> int:
    """How many of the first rows of `lines`, (side, LINES), are a bar. Subtitles in it do no harm."""
    black, count = float(np.median(lines[0])), (len(lines) - 8) // 2
    above = lines - black
    above = above[:, (above > LIT).mean(0) > MIN_PICTURE_SHARE / 2]
    if black > BLACK or not above.size or count < 1:
        return 0
    outside, inside, deep = above[:count], above[2 : count + 2], above[8 : count + 8]
    # One row may lie between the two, where the picture was scaled.
    abrupt = (outside < LIT + 0.04 * inside) & (inside > 2 * LIT) & (inside > 0.7 * deep)
    dark_so_far = (np.abs(outside) < LIT).mean(1).cumsum() / np.arange(1, count + 1)
    shares = abrupt.mean(1) * (dark_so_far > 0.6)
    if shares.max() < MIN_EDGE_SHARE:
        return 0
    row = int(np.flatnonzero(shares >= 0.9 * shares.max())[0])
    edge = above[row + 1 : row + 5, abrupt[row]].mean(1)
    return row + 1 + int(np.argmax(edge >= 0.85 * edge[-1]))


def outside_fisheye(small: np.ndarray, shape: tuple[int, int]) -> np.ndarray | None:
    """The pixels, of `shape`, that lie outside a fisheye's image circle. `small` is the mean frame."""
    black = float(np.median(small[[0, 0, -1, -1], [0, -1, 0, -1]]))
    if black > BLACK:
        return None
    lit = dilated(eroded(small > black + 2 * LIT, 1), 1)
    parts = components(lit)
    if not parts:
        return None
    box, pixels = max(parts, key=lambda part: int(part[1].sum()))
    lit = np.zeros_like(lit)
    box.of(lit)[:] = pixels
    contours = cv2.findContours(lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    outline = contours[0][:, 0]
    outline = outline[((outline > 0) & (outline < np.array(small.shape[::-1]) - 1)).all(1)]
    if len(outline) < min(small.shape):
        return None

    # Dark scenery dents the outline, so the ellipse is fitted again to the points that are nearest to it.
    scale = np.array(small.shape[::-1]) / 2
    x, y = ((outline + 0.5) / scale - 1).T
    terms, near = np.stack([x * x, y * y, x, y], 1), np.ones(len(x), bool)
    for _ in range(5):
        conic = np.linalg.lstsq(terms[near], np.ones(near.sum()))[0]
        errors = np.abs(terms @ conic - 1) / 2
        near = errors <= np.quantile(errors, 0.7)
    quadrants = {(right, low) for right, low in zip(x[near] > 0, y[near] > 0, strict=True)}
    curvatures = conic[:2] / scale**2
    is_round = curvatures.max() < MAX_RIM_STRETCH**2 * curvatures.min()
    if not is_round or np.median(errors) > MAX_RIM_ERROR or len(quadrants) < 4:
        return None

    radii = np.sqrt(np.maximum(_conic_values(conic, small.shape), 0))
    rings = [small[(radii <= edge) & (radii > edge - 0.02)] - black for edge in np.arange(1, 0.83, -0.02)]
    if not all(ring.size for ring in rings):
        return None
    levels = np.array([ring.mean() for ring in rings])
    # The rim ends where its shading does. A lamp's pool of light fades all the way, and has no such end.
    ends = np.flatnonzero(levels[:4] > 0.85 * levels[4:8])
    return _conic_values(conic, shape) > (0.99 - 0.02 * ends[0]) ** 2 if len(ends) else None


def _conic_values(conic: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    y, x = ((np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1 for side in shape)
    xx, yy, along_x, along_y = conic.tolist()
    return (xx * x * x + along_x * x) + (yy * y * y + along_y * y)[:, None]
