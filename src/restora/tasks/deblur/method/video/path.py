"""A clip's motion and blur: where a frame's points lie in its neighbours, and which of those are worth using."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from restora.tasks.deblur.method.video.spectra import at_windows
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.render import as_stored

REACH = 5  # Frames on either side.
NEIGHBOURS = 3  # Of those, the number that are used. Five gain 0.1 dB more, in half as much time again.
# A frame's weight halves if its streaks are this long, in a proxy's pixels, or if it is this many frames away.
DOUBTED_PX, DOUBTED_FRAMES = 8.0, 2.6


class Sighting(NamedTuple):
    """How one frame saw the points at another's vertices.

    The fields lie as the frames are stored, (rows, columns, 2), and the picture's edges are at ±1.
    """

    number: int
    places: np.ndarray
    streaks: np.ndarray
    bends: np.ndarray
    weights: np.ndarray  # (rows, columns)


@dataclass(frozen=True)
class ClipBlur:
    mesh: Mesh
    turns: int  # The quarter turns anticlockwise that make a frame upright, as the mesh is.
    motion: np.ndarray  # (T - 1, rows, columns, 2): from each frame to the next.
    streaks: np.ndarray  # (T, rows, columns, 2), as in `ShotBlur`.
    bends: np.ndarray
    shutters: np.ndarray  # (T,)
    shots: np.ndarray  # (T,): the index of each frame's shot.

    def sightings(self, number: int) -> list[Sighting]:
        """The frame's own, and then those of the neighbours in its shot that best fill the gaps in its spectrum."""
        return [self._sighting(number, other) for other in (number, *self._best_neighbours(number))]

    def _best_neighbours(self, number: int) -> list[int]:
        x, y = np.meshgrid(np.linspace(-0.25, 0.25, 12), np.linspace(0.01, 0.25, 6))
        frequencies = np.stack([x.ravel(), y.ravel()])

        def power(other: int) -> np.ndarray:
            streaks = at_windows(self.streaks[other]).astype(np.float32)
            return _weights(streaks, other - number)[:, None] * np.square(np.sinc(streaks @ frequencies))

        near = range(max(number - REACH, 0), min(number + REACH + 1, len(self.shots)))
        left = {other: power(other) for other in near if self.shots[other] == self.shots[number]}
        total = left.pop(number) + np.square(frequencies).sum(0)
        chosen = list[int]()
        while left and len(chosen) < NEIGHBOURS:
            errors = {other: (1 / (total + added)).sum() for other, added in left.items()}
            chosen.append(min(errors, key=errors.__getitem__))
            total = total + left.pop(chosen[-1])
        return chosen

    def _sighting(self, number: int, other: int) -> Sighting:
        places = self.mesh.vertices
        for pair in range(number, other):
            places = places + self._at(self.motion[pair], places)
        for pair in range(number - 1, other - 1, -1):
            places = places - self._at(self.motion[pair], places - self._at(self.motion[pair], places))
        streaks, bends = (self._at(field[other], places) for field in (self.streaks, self.bends))
        places, stored_streaks, bends = (
            as_stored(x, self.mesh, self.turns) for x in (places, streaks, bends)
        )
        weights = np.rot90(_weights(streaks, other - number), -self.turns)
        return Sighting(other, places, stored_streaks, bends, weights)

    def _at(self, field: np.ndarray, places: np.ndarray) -> np.ndarray:
        return self.mesh.sample(field[None], places[None])[0]


def _weights(streaks: np.ndarray, frames_apart: int) -> np.ndarray:
    """A longer streak is known less exactly, and a farther frame is aligned less well."""
    return 1 / (1 + np.square(streaks / DOUBTED_PX).sum(-1) + (frames_apart / DOUBTED_FRAMES) ** 2)
