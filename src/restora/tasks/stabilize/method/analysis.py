"""The first pass over a clip: its motion and its cuts."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from restora.compute.parallel import MAX_PARALLEL_LIGHT, opencv_unsplit, parallel_map
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.mesh_motion import MeshFitter, MeshMotion
from restora.tasks.stabilize.method.tracking import Tracks, normalize_contrast, track

Frame = TypeVar("Frame")

# Two frames that cannot be tracked are a candidate for a cut if their thumbnails correlate less than this. This
# value and the next were set by hand and not calibrated on held-out data.
MAX_CUT_CORRELATION = 0.75
# This many frames must track on either side of a cut, since a flash or a whip pan fails several in a row.
TRACKED_AROUND_CUT = 2


class Proxies(NamedTuple):
    plain: np.ndarray
    normalized: np.ndarray


def analyse(proxies: Iterable[np.ndarray], mesh: Mesh) -> tuple[MeshMotion, list[int]]:
    """The motion from each frame to the next, and the first frame of each shot."""
    measured, unlike = measure_pairs(proxies, np.asarray, MeshFitter(mesh))
    return measured, shot_starts(measured, unlike)


def measure_pairs(
    frames: Iterable[Frame],
    proxy_of: Callable[[Frame], np.ndarray],
    fitter: MeshFitter,
    fixed_at: Callable[[int], np.ndarray | None] = lambda index: None,
    watch: Callable[[np.ndarray, np.ndarray, MeshMotion], None] = lambda earlier, later, pair: None,
) -> tuple[MeshMotion, np.ndarray]:
    """The motion from each frame to the next, and whether the two seem to be of different scenes.

    Frames are reduced and tracked on several cores. Only the fit must take them in order.

    Args:
        fixed_at: Gives the pixels of a frame's proxy that must not be tracked, by the frame's index.
        watch: Is given each pair of proxies, with its motion.
    """

    def reduced(frame: Frame) -> Proxies:
        return Proxies(proxy := proxy_of(frame), normalize_contrast(proxy))

    def tracked(numbered: tuple[int, tuple[Proxies, Proxies]]) -> tuple[Tracks, Proxies, Proxies]:
        index, (earlier, later) = numbered
        return track(earlier.normalized, later.normalized, fixed_at(index)), earlier, later

    proxies = parallel_map(reduced, frames, max_parallel=MAX_PARALLEL_LIGHT)
    pairs, unlike = [], []
    with opencv_unsplit():
        for tracks, earlier, later in parallel_map(
            tracked, enumerate(pairwise(proxies)), max_parallel=MAX_PARALLEL_LIGHT
        ):
            pairs.append(pair := fitter.fit(tracks))
            unlike.append(
                pair.trust < 0.5 and _correlation(earlier.normalized, later.normalized) < MAX_CUT_CORRELATION
            )
            watch(earlier.plain, later.plain, pair)
    return MeshMotion.of_clip(pairs, fitter.mesh), np.array(unlike, bool)


def shot_starts(measured: MeshMotion, unlike: np.ndarray) -> list[int]:
    cuts = [
        index + 1
        for index in np.flatnonzero(unlike).tolist()
        if np.count_nonzero(
            measured.trust[max(index - TRACKED_AROUND_CUT, 0) : index + TRACKED_AROUND_CUT + 1] < 0.5
        )
        == 1
    ]
    return [0, *cuts]


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    small = [cv2.resize(x, (24, 24), interpolation=cv2.INTER_AREA) for x in (first, second)]
    return float(cv2.matchTemplate(small[0], small[1], cv2.TM_CCOEFF_NORMED)[0, 0])
