"""The first pass over a clip: its motion and its cuts."""

from collections.abc import Iterable
from itertools import pairwise

import cv2
import numpy as np

from restora.restore.stabilize.mesh import Mesh
from restora.restore.stabilize.mesh_motion import MeshFitter, MeshMotion
from restora.restore.stabilize.tracking import levelled, track

OTHER_SCENE = 0.75  # The correlation of two thumbnails, below which they may be of different scenes.
SETTLED = 2  # Frames that must track on either side of a cut; a flash or a whip pan fails several in a row.


def analyse(proxies: Iterable[np.ndarray], mesh: Mesh) -> tuple[MeshMotion, list[int]]:
    """The motion from each frame to the next, and the first frame of each shot."""
    measured, unlike = measure_pairs(proxies, MeshFitter(mesh))
    return measured, shot_starts(measured, unlike)


def measure_pairs(proxies: Iterable[np.ndarray], fitter: MeshFitter) -> tuple[MeshMotion, np.ndarray]:
    """The motion from each frame to the next, and whether the two seem to be of different scenes."""
    pairs, unlike = [], []
    for earlier, later in pairwise(map(levelled, proxies)):
        pairs.append(pair := fitter.fit(track(earlier, later)))
        unlike.append(pair.trust < 0.5 and _correlation(earlier, later) < OTHER_SCENE)
    return MeshMotion.of_clip(pairs, fitter.mesh), np.array(unlike, bool)


def shot_starts(measured: MeshMotion, unlike: np.ndarray) -> list[int]:
    cuts = [
        index + 1
        for index in np.flatnonzero(unlike).tolist()
        if np.count_nonzero(measured.trust[max(index - SETTLED, 0) : index + SETTLED + 1] < 0.5) == 1
    ]
    return [0, *cuts]


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    small = [cv2.resize(x, (24, 24), interpolation=cv2.INTER_AREA) for x in (first, second)]
    return float(cv2.matchTemplate(small[0], small[1], cv2.TM_CCOEFF_NORMED)[0, 0])
