"""Making a batch of results: lift the overlays, warp the picture, fill its holes, and put back what is fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from restora.tasks.stabilize.method.fill import Filler, View
from restora.tasks.stabilize.method.matte import COMPARED, Matte, find_mattes, hidden_by, lifted, put_back
from restora.tasks.stabilize.method.mesh import Sampling
from restora.tasks.stabilize.method.neighbours import warps_into_neighbours
from restora.tasks.stabilize.method.overlay_shapes import WHOLE
from restora.tasks.stabilize.method.render import (
    Planes,
    Shapes,
    SourceFrame,
    as_stored,
    render_batch,
    samplings,
)
from restora.tasks.stabilize.method.screen import Screen


@dataclass(frozen=True)
class Warps:
    """All that is needed to render a clip."""

    screen: Screen
    warps: np.ndarray  # (T, rows, columns, 2): the place in the picture that each vertex shows.
    moved: np.ndarray  # (T,): whether each frame is warped at all.
    # The frames on either side from which holes are filled. At 0, there are no holes.
    reach: int = 0
    motion: np.ndarray | None = None  # From each frame to the next, if there are holes.
    shot_starts: Sequence[int] = (0,)

    def neighbours_of(self, number: int) -> range:
        """The frames of its shot that are within reach."""
        shot = int(np.searchsorted(self.shot_starts, number, "right"))
        end = self.shot_starts[shot] if shot < len(self.shot_starts) else len(self.warps)
        return range(max(number - self.reach, self.shot_starts[shot - 1]), min(number + self.reach + 1, end))


class Composer:
    """Renders frames from `sources`, which has them and their neighbours by number.

    Args:
        shapes: Those of a result's planes.
        white: The largest value of a sample.
    """

    def __init__(
        self, plan: Warps, sources: Mapping[int, Planes], shapes: Shapes, chroma: Sampling, white: int
    ) -> None:
        self.plan, self.screen, self.sources = plan, plan.screen, sources
        self.shapes, self.chroma, self.white = shapes, chroma, white
        self.layout = samplings(len(shapes), chroma)
        self.hidden: dict[bytes, np.ndarray | None] = {}

    def render(self, numbers: Sequence[int], device: torch.device) -> list[Planes]:
        results = {number: self._trimmed(number) for number in numbers}
        moved = [number for number in numbers if self.plan.moved[number]]
        if not moved:
            return list(results.values())
        mattes = {number: self._mattes(number) for number in moved}
        frames = [
            SourceFrame(self._scene(number, mattes[number]), self._stored(self.plan.warps[number]))
            for number in moved
        ]
        shapes = [(plane.shape[0], plane.shape[1]) for plane in self._picture(results[moved[0]])]
        for number, frame, warped in zip(
            moved, frames, render_batch(frames, shapes, self.chroma, device), strict=True
        ):
            if self.plan.reach:
                self._fill(number, frame, warped, mattes[number])
                self._put_back(number, warped, mattes[number])
            results[number] = warped if shapes == self.shapes else self._between_bars(results[number], warped)
        return list(results.values())

    def _trimmed(self, number: int) -> Planes:
        return [plane[:h, :w] for plane, (h, w) in zip(self.sources[number], self.shapes, strict=True)]

    def _picture(self, planes: Planes) -> Planes:
        return [self.screen.picture.of(plane, own) for plane, own in zip(planes, self.layout, strict=True)]

    def _stored(self, warp: np.ndarray) -> np.ndarray:
        return as_stored(warp, self.screen.mesh, self.screen.turns)

    def _unveiled(self, number: int, overlays: np.ndarray | None) -> np.ndarray | None:
        """An upright map of overlays as it is stored, less those that are taken off as veils."""
        if overlays is None:
            return None
        stored, picture = self.screen.stored(overlays).copy(), self.screen.picture
        for veil in self.screen.veils_at(number):
            part = veil.box.rescaled((picture.height, picture.width), stored.shape).of(stored)
            part[part == WHOLE] = 0
        return stored

    def _mattes(self, number: int) -> list[Matte]:
        if (overlays := self._unveiled(number, self.screen.overlays_at(number))) is None:
            return []
        pairs = [
            [self.screen.picture.of(self.sources[number + offset][0]) for offset in pair]
            for pair in COMPARED
            if all(number + offset in self.sources for offset in pair)
        ]
        luma = self.screen.picture.of(self.sources[number][0])
        return find_mattes(luma, overlays, pairs, self.white)

    def _scene(self, number: int, mattes: Sequence[Matte]) -> Planes:
        picture = self._picture(self.sources[number])
        if not (veils := self.screen.veils_at(number)) and not mattes:
            return picture
        scene = lifted(picture, self.layout, mattes)
        for veil in veils:
            veil.apply(scene, self.layout, -1, self.white)
        return scene

    def _hidden(self, number: int) -> np.ndarray | None:
        """Where a neighbour does not show the scene. Frames with one map of overlays get the same array."""
        key = self.screen.overlays.packed_at(number) if self.screen.overlays else b""
        if key not in self.hidden:
            self.hidden[key] = (
                None if (fixed := self.screen.fixed_at(number)) is None else self.screen.stored(fixed) > 0
            )
        return self.hidden[key]

    def _fill(self, number: int, frame: SourceFrame, warped: Planes, mattes: Sequence[Matte]) -> None:
        def neighbours() -> list[View]:
            plan = self.plan
            assert plan.motion is not None
            numbers = plan.neighbours_of(number)
            warps = warps_into_neighbours(self.screen.mesh, plan.motion, plan.warps[number], number, numbers)
            return [
                View(
                    self._picture(self.sources[other]),
                    self._stored(warp),
                    self._hidden(other),
                    abs(other - number),
                )
                for other, warp in warps.items()
            ]

        hidden = covered = None
        if (fixed := self._unveiled(number, self.screen.fixed_at(number))) is not None:
            hidden, covered = hidden_by(mattes, fixed, frame.planes[0].shape), fixed == WHOLE
        own = View(frame.planes, frame.warp, hidden)
        Filler(warped, self.layout, self.white, own, covered).fill(neighbours)

    def _put_back(self, number: int, warped: Planes, mattes: Sequence[Matte]) -> None:
        picture, masked = self._picture(self.sources[number]), self.screen.masked
        for veil in self.screen.veils_at(number):
            veil.apply(warped, self.layout, 1, self.white)
        put_back(warped, picture, self.layout, mattes)
        if masked is not None:
            for result, plane, sampling in zip(warped, picture, self.layout, strict=True):
                (height, width), (x, y) = result.shape, sampling.step
                where = np.ascontiguousarray(masked[::y, ::x][:height, :width]).view(np.uint8)
                cv2.copyTo(plane[:height, :width], where, result)

    def _between_bars(self, planes: Planes, picture: Planes) -> Planes:
        results = [plane.copy() for plane in planes]
        for part, pixels in zip(self._picture(results), picture, strict=True):
            part[:] = pixels
        return results
