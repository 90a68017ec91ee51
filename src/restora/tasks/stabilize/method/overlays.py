"""Finding logos, clocks and captions: edges that stay where they are while the camera shakes.

An edge of the scene that is shaken by d changes its pixels by about ``gradient · d``. So its variance over time
is at least what the gradient of the mean frame and the shake predict. An overlay's is far less. A blank sky has
no edges, a tripod predicts nothing, and a followed subject shakes with the rest, so none of them is taken.
"""

from collections import deque
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from restora.heartbeat import heartbeat
from restora.tasks.stabilize.method.boxes import dilated
from restora.tasks.stabilize.method.mesh import Mesh, map_factors
from restora.tasks.stabilize.method.mesh_motion import MeshMotion
from restora.tasks.stabilize.method.overlay_shapes import convincing, overlay_map

BLOCK = 6  # Frames that share one map of overlays.
WINDOW = 3  # Blocks that are tested together. An overlay must last this long.
# These were set by hand, so that none of the shaky and steady clips of docs/development.md has an overlay.
MIN_SLOPE, MIN_LASTING_SLOPE = 9.0, 3.5  # Levels a pixel, in a window and over a whole segment.
MIN_SHAKE_PX = 0.6  # The RMS shake across an edge, below which its stillness proves nothing.
MAX_VARIANCE_SHARE = 0.2  # Of the variance that an edge of the scene would have.
PURE_SHARE = 0.03  # Of an edge's squared slope: the variance that compression gives an opaque overlay.
INK_LEVEL, INK_SLOPE = 195, 12.0  # A translucent logo is never both this bright and this distinct.
# Larger shake counts as this much, since the prediction is linear. A long mean is blurred, and allows more.
SHAKE_CAP_PX, LASTING_SHAKE_CAP_PX = 1.5, 3.0


@dataclass(frozen=True)
class Sums:
    """Of some frames: their fine detail and its square, and their levels and its square, (4, h, w)."""

    planes: np.ndarray
    # The change from each to the next that the scene's motion leaves, at half the size.
    unexplained: np.ndarray
    count: int

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.planes + other.planes, self.unexplained + other.unexplained, self.count + other.count
        )


@dataclass(frozen=True)
class Edges:
    """What a stretch of frames shows. The masks are packed into bits, since every window's are kept."""

    proven: np.ndarray  # Edges that stood still against shake.
    lasting: np.ndarray  # Edges that stood still, with or without shake.
    pure: np.ndarray  # Pixels at or beside one whose level did not change, so that no scene shows through.
    unexplained: np.ndarray  # The mean of `Sums.unexplained`, in uint8.


class OverlayFinder:
    """Is given one segment's proxies in order. `held` has the edges that were fixed as the segment before ended."""

    def __init__(self, mesh: Mesh, ignored: np.ndarray | None = None, held: np.ndarray | None = None) -> None:
        self.mesh, self.shape = mesh, (mesh.height, mesh.width)
        self.held = np.packbits(np.zeros(self.shape, bool)) if held is None else held
        # Next to the picture's edge, the filters see less than they need.
        edge = np.pad(np.zeros(self.shape, bool)[1:-1, 1:-1], 1, constant_values=True)
        self.examined = ~dilated(edge if ignored is None else edge | ignored, 3)
        self.moves: list[np.ndarray] = []
        self.open, self.total = self._empty(), self._empty()
        self.blocks: deque[Sums] = deque(maxlen=WINDOW)
        self.windows: list[Edges] = []
        self.inked = np.zeros(self.shape, bool)  # Where an opaque, bright stroke has been at any time.

    def add(self, proxy: np.ndarray, following: np.ndarray, pair: MeshMotion) -> None:
        detail = cv2.subtract(proxy, cv2.blur(proxy, (7, 7)), dtype=cv2.CV_32F)
        for index, plane in ((0, detail), (2, proxy)):
            cv2.accumulate(plane, self.open.planes[index])
            cv2.accumulateSquare(plane, self.open.planes[index + 1])
        self.moves.append(moves := pair.motion * pair.trust)
        unexplained = self.open.unexplained
        earlier, later = (cv2.resize(x, unexplained.shape[::-1]) for x in (proxy, following))
        down, across = map_factors(
            (self.mesh.vertices + moves)[None] / self.mesh.half, later.shape, later.shape
        )
        x, y = down @ across[0]
        followed = cv2.remap(later, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        cv2.accumulate(cv2.absdiff(earlier, followed), unexplained)
        if len(self.moves) % BLOCK == 0:
            self.blocks.append(block := replace(self.open, count=BLOCK))
            self.open, self.total = self._empty(), self.total + block
            if len(self.blocks) == WINDOW:
                path = _path(self.moves[-BLOCK * WINDOW :])
                shake = _capped(_without_trend(path), SHAKE_CAP_PX)
                sums = sum(list(self.blocks)[1:], self.blocks[0])
                self.windows.append(self._edges(sums, shake, MIN_SLOPE))

    def finish(self) -> list[np.ndarray | None]:
        """The map of overlays of each block of frames, or None where there are none. See `overlay_map`.

        A last segment that is shorter than a window has no maps, so the one before it goes on.
        """
        blocks = len(self.moves) // BLOCK + 1
        maps: list[np.ndarray | None] = [None] * blocks
        if not self.windows:
            return []
        # An overlay that stood still against shake stays one for as long as its edges last, in both directions.
        fixed, held = [], self.held
        for window in self.windows:
            fixed.append(held := window.proven | held & window.lasting)
        self.held = held
        for index in reversed(range(len(fixed) - 1)):
            fixed[index] = fixed[index] | fixed[index + 1] & self.windows[index].lasting

        permanent = self._map(whole := self._whole_segment(), whole.proven, permanent=True)
        for first, (window, edges) in enumerate(zip(self.windows, fixed, strict=True)):
            heartbeat()
            if (found := self._map(window, edges)) is not None:
                # It may have come, or gone, in the middle of the block on either side.
                for block in range(max(first - 1, 0), min(first + WINDOW + 1, blocks)):
                    earlier = maps[block]
                    maps[block] = found if earlier is None else np.maximum(earlier, found)
        if permanent is None:
            return maps
        return [permanent if found is None else np.where(permanent, permanent, found) for found in maps]

    def _empty(self) -> Sums:
        height, width = self.shape
        return Sums(
            np.zeros((4, height, width), np.float32), np.zeros((height // 2, width // 2), np.float32), 0
        )

    def _whole_segment(self) -> Edges:
        """A faint logo shows only in the mean of many frames."""
        path = _path(self.moves[: self.total.count])
        shake, excursion = path - gaussian_filter1d(path, 6, axis=0), path - np.median(path, axis=0)
        # The filter spreads one knock over frames in which the camera stood still.
        shake = np.where(np.abs(shake) < np.abs(excursion), shake, excursion)
        cap = np.clip(np.sqrt(self.total.count / 12), SHAKE_CAP_PX, LASTING_SHAKE_CAP_PX)
        return self._edges(self.total, _capped(shake, cap), MIN_LASTING_SLOPE)

    def _edges(self, sums: Sums, shake: np.ndarray, min_slope: float) -> Edges:
        detail, energy, level, level_square = sums.planes / np.float32(sums.count)
        slope_x, slope_y = (cv2.Sobel(detail, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        steepness, variance = slope_x * slope_x + slope_y * slope_y, energy - detail * detail
        lasting = (steepness > min_slope**2) & (variance < 2 * steepness) & self.examined

        at = np.flatnonzero(lasting)
        rows, columns = self.mesh.shape
        y, x = np.divmod(at, self.shape[1])
        vertex = np.rint(y * (rows - 1) / self.shape[0]) * columns + np.rint(
            x * (columns - 1) / self.shape[1]
        )
        dx, dy = np.moveaxis(shake.reshape(len(shake), -1, 2), 2, 0)
        xx, xy, yy = (product.mean(0)[vertex.astype(int)] for product in (dx * dx, dx * dy, dy * dy))
        gx, gy = slope_x.ravel()[at], slope_y.ravel()[at]
        predicted = gx * gx * xx + 2 * gx * gy * xy + gy * gy * yy
        shaken = predicted > MIN_SHAKE_PX**2 * steepness.ravel()[at]
        proven = np.zeros_like(lasting)
        proven.ravel()[at] = shaken & (variance.ravel()[at] < MAX_VARIANCE_SHARE * predicted)

        square = np.ones((3, 3), np.uint8)
        pure = cv2.erode(level_square - level * level, square) < 4 + PURE_SHARE * cv2.dilate(
            steepness, square
        )
        unexplained = cv2.convertScaleAbs(sums.unexplained, alpha=1 / sums.count)
        proven = convincing(proven, lasting, slope_x, slope_y)
        self.inked |= proven & pure & (cv2.dilate(level, square) > INK_LEVEL) & (steepness > INK_SLOPE**2)
        return Edges(np.packbits(proven), np.packbits(lasting), np.packbits(pure), unexplained)

    def _map(self, edges: Edges, fixed: np.ndarray, permanent: bool = False) -> np.ndarray | None:
        if not fixed.any():
            return None
        size = self.shape[0] * self.shape[1]
        still, lasting, pure = (
            np.unpackbits(x, count=size).reshape(self.shape).view(bool)
            for x in (fixed, edges.lasting, edges.pure)
        )
        return overlay_map(
            still, lasting, pure, self.inked, cv2.resize(edges.unexplained, self.shape[::-1]), permanent
        )


def _path(moves: list[np.ndarray]) -> np.ndarray:
    steps = np.array(moves)
    return steps.cumsum(0) - steps


def _without_trend(path: np.ndarray) -> np.ndarray:
    """What is left after a parabola. A subject that the camera follows may share that much with the screen."""
    terms = np.vander(np.linspace(-1, 1, len(path)), 3)
    flat = path.reshape(len(path), -1)
    return (flat - terms @ (np.linalg.pinv(terms) @ flat)).reshape(path.shape)


def _capped(shake: np.ndarray, cap: float) -> np.ndarray:
    return shake * (cap / np.maximum(np.linalg.norm(shake, axis=-1, keepdims=True), cap))
