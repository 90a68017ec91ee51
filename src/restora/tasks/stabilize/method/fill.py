"""Filling the holes in a warped frame from its neighbours.

Each hole is worked on in a guide, a small copy of the frame. The neighbour that saw most of it, and is nearest in
time, is aligned with the picture around the hole and matched to its colour. It is left out wherever it still
disagrees, and the next neighbour takes what remains. Only then are pixels read at full size. Holes are small, so
this runs on the host, whichever device warped the frame.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import cv2
import numpy as np

from restora.tasks.stabilize.method.boxes import Box, components, dilated, enlarged, eroded, interpolated
from restora.tasks.stabilize.method.mesh import Sampling, map_factors
from restora.tasks.stabilize.method.render import Planes
from restora.tasks.stabilize.method.seams import match_colour, residual_flow

# Sizes are in the guide's pixels. All these were set by hand.
GUIDE_SIDE = 320
EDGE_PX = 1.0  # Many cameras and codecs discolour a frame's edge, so this much of a neighbour is not used.
CONTEXT_PX = 18  # How much of the picture around a hole is used to fit a neighbour.
MAX_LAYERS = 6  # The most neighbours that are tried for one hole.
PROBES = 150  # The points of a hole at which each neighbour's view is tested.
AGE_COST = 0.15  # For each frame of distance in time, a neighbour must see this much more of the hole.


@dataclass(frozen=True)
class View:
    """A source frame, and where in it the result's pixels lie."""

    planes: Planes
    warp: np.ndarray  # From `as_stored`.
    hidden: np.ndarray | None  # Its pixels that do not show the scene, at any size.
    age: int = 0  # Its distance in frames from the one that is filled.


class Filler:
    """Fills one warped frame in place.

    Args:
        white: The largest value of a sample.
        covered: The result's pixels that need no filling because they will be covered, at any size.
    """

    def __init__(
        self, results: Planes, layout: Sequence[Sampling], white: int, own: View, covered: np.ndarray | None
    ) -> None:
        self.results, self.layout, self.white, self.source_shape = results, layout, white, own.planes[0].shape
        height, width = self.source_shape
        step = max(max(height, width) / GUIDE_SIDE, 1)
        self.shape = max(round(height / step), 1), max(round(width / step), 1)
        self.scale = width / self.shape[1], height / self.shape[0]
        self.guides: dict[int, np.ndarray] = {}
        self.hidden: dict[int, np.ndarray] = {}
        # The pixel at the very edge may be repeated for half a pixel of the guide.
        self.known = self._sees(own.hidden, *self._places(own, Box.whole(self.shape)), margin=-0.3)
        self.wanted = (
            ~self.known if covered is None else ~self.known & ~eroded(self._reduced_mask(covered), 2)
        )

    def fill(self, neighbours: Callable[[], Sequence[View]]) -> None:
        if not self.wanted.any():
            return
        views, canvas = neighbours(), self._guide(self.results)
        for box, hole in self._holes():
            hole &= ~box.of(self.known)
            for view in islice(self._best_views(views, box, hole), MAX_LAYERS):
                self._add_layer(view, canvas, box, hole)
            if hole.any():
                self._interpolate(canvas, box, hole)

    def _holes(self) -> Iterator[tuple[Box, np.ndarray]]:
        """Each hole with its context. A rim is split into its sides, so that the boxes stay small."""
        height, width = self.shape
        y, x = np.minimum(np.arange(height), np.arange(height)[::-1]), np.arange(width)
        level = y[:, None] <= np.minimum(x, x[::-1])
        for part in (self.wanted & level, self.wanted & ~level):
            for box, pixels in components(dilated(part, 8)):
                own = np.zeros_like(part)
                box.of(own)[:] = box.of(part) & pixels
                tight = Box.around(own)
                tight.of(own)[:] = tight.of(self.wanted)
                box = tight.grown(CONTEXT_PX, self.shape)
                yield box, box.of(own).copy()

    def _best_views(self, views: Sequence[View], box: Box, hole: np.ndarray) -> Iterator[View]:
        """Yield the best view of what is left of `hole`, again and again, while the caller shrinks it."""
        if not views:
            return
        down, across = map_factors(np.array([view.warp for view in views]), self.shape, self.shape)
        worth = 1 / (1 + AGE_COST * np.array([view.age for view in views]))
        y = x = seen = np.zeros(0, int)
        while hole.any():
            if np.count_nonzero(hole[y, x]) < PROBES / 10:
                y, x = (at[:: max(len(at) // PROBES, 1)] for at in np.nonzero(hole))
                xs, ys = np.einsum("pr,vcrp->cvp", down[y + box.top], across[..., x + box.left])
                seen = np.zeros(xs.shape, bool)
                for hidden in {id(view.hidden): view.hidden for view in views}.values():
                    alike = [view.hidden is hidden for view in views]
                    seen[alike] = self._sees(hidden, xs[alike], ys[alike])
            scores = np.count_nonzero(seen[:, hole[y, x]], axis=1) * worth
            if not scores.any():
                return
            worth[best := scores.argmax()] = 0
            yield views[best]

    def _add_layer(self, view: View, canvas: np.ndarray, box: Box, hole: np.ndarray) -> None:
        """Fill what `view` can of `hole`, and take that out of it."""
        if id(view) not in self.guides:
            self.guides[id(view)] = self._guide(view.planes)
        guide, picture, known = self.guides[id(view)], box.of(canvas), box.of(self.known)
        x, y = self._places(view, box)
        near = eroded(known, 1) & dilated(hole, CONTEXT_PX)
        luma = cv2.remap(
            cv2.extractChannel(guide, 0), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        flow_x, flow_y = residual_flow(picture[..., 0], luma, near & self._sees(view.hidden, x, y))
        x, y = x + flow_x, y + flow_y
        layer = cv2.remap(guide, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        seen = self._sees(view.hidden, x, y)
        gain, offsets, agrees = match_colour(picture, layer, near & seen)
        if not (taken := hole & seen & agrees).any():
            return

        # The layer fades out over the known pixels, and runs on into the hole for the next layer to fade over.
        alpha = cv2.blur((dilated(taken, 2) & seen).astype(np.float32), (3, 3))
        alpha[taken] = 1
        layer[..., 0] = layer[..., 0] * gain
        picture += alpha[..., None] * (layer + offsets - picture)
        known |= taken
        hole &= ~taken
        shift_x = (x - np.arange(box.left, box.right, dtype=np.float32)) * self.scale[0]
        shift_y = (y - np.arange(box.top, box.bottom, dtype=np.float32)[:, None]) * self.scale[1]

        def pixels(plane: int, area: Box, enlarge: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            (step_x, step_y), _ = self.layout[plane]
            xs, ys = enlarge(shift_x / step_x), enlarge(shift_y / step_y)
            xs += np.arange(xs.shape[1], dtype=np.float32) + area.left // step_x
            ys += np.arange(xs.shape[0], dtype=np.float32)[:, None] + area.top // step_y
            values = cv2.remap(view.planes[plane], xs, ys, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            return values * np.float32(1 if plane else gain) + enlarge(
                offsets[..., plane] * (self.white / 255)
            )

        self._paint(box, alpha, pixels)

    def _interpolate(self, canvas: np.ndarray, box: Box, hole: np.ndarray) -> None:
        """Continue the colours around a hole that no neighbour could fill."""
        picture, known = box.of(canvas), box.of(self.known)
        if not known.any():
            return
        smooth = interpolated(picture, known)
        picture[hole] = smooth[hole]
        known |= hole
        alpha = np.maximum(hole, cv2.blur(hole.astype(np.float32), (3, 3)))
        self._paint(box, alpha, lambda plane, _, enlarge: enlarge(smooth[..., plane] * (self.white / 255)))

    def _paint(
        self,
        box: Box,
        alpha: np.ndarray,
        pixels: Callable[[int, Box, Callable[[np.ndarray], np.ndarray]], np.ndarray],
    ) -> None:
        """Blend `pixels` into the results. They are given a plane, an area, and a way to enlarge guides to it."""
        for tight, _ in components(dilated(alpha > 0, 1)):
            area = tight.moved(box.left, box.top).rescaled(self.shape, self.source_shape)
            # Its place from the corner of `box`, which need not lie on a whole luma pixel.
            corner = box.left * self.scale[0], box.top * self.scale[1]
            for plane, (result, sampling) in enumerate(zip(self.results, self.layout, strict=True)):
                part = area.of(result, sampling)
                if not part.size:
                    continue
                placed = Sampling(
                    sampling.step, (sampling.origin[0] - corner[0], sampling.origin[1] - corner[1])
                )
                enlarge = partial(enlarged, scale=self.scale, box=area, sampling=placed, shape=part.shape)
                blended = part + enlarge(alpha) * (pixels(plane, area, enlarge) - part)
                part[:] = np.clip(blended + 0.5, 0, self.white, out=blended)

    def _guide(self, planes: Planes) -> np.ndarray:
        """(h, w, planes) in float32, on the scale of 8 bits."""
        # Sampling four places for each pixel is nearly as good as their mean, and takes no longer at any size.
        size = self.shape[::-1]
        small = [cv2.resize(cv2.resize(plane, (2 * size[0], 2 * size[1])), size) for plane in planes[:1]]
        small += [cv2.resize(plane, size) for plane in planes[1:]]
        return np.atleast_3d(cv2.merge(small)) * np.float32(255 / self.white)

    def _places(self, view: View, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """The x and y, in the view's guide, of each pixel of `box`."""
        down, across = map_factors(view.warp[None], self.shape, self.shape)
        x, y = down[box.top : box.bottom] @ across[0, ..., box.left : box.right]
        return x, y

    def _sees(
        self, hidden: np.ndarray | None, x: np.ndarray, y: np.ndarray, margin: float = EDGE_PX
    ) -> np.ndarray:
        """Whether a view shows the scene at these places of its guide."""
        height, width = self.shape
        inside = (x >= margin) & (x <= width - 1 - margin) & (y >= margin) & (y <= height - 1 - margin)
        if hidden is None:
            return inside
        if id(hidden) not in self.hidden:
            self.hidden[id(hidden)] = dilated(self._reduced_mask(hidden), 1).view(np.uint8)
        return inside & (cv2.remap(self.hidden[id(hidden)], x, y, cv2.INTER_NEAREST) == 0)

    def _reduced_mask(self, mask: np.ndarray) -> np.ndarray:
        return cv2.resize(mask * np.uint8(255), self.shape[::-1], interpolation=cv2.INTER_LINEAR) > 0
