"""How each frame of a shot is blurred, and whether that is worth repairing. Sizes are in a proxy's pixels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from restora.tasks.deblur.method.video.spectra import PairSpectra, at_windows, coarse_motion, pair_spectra
from restora.tasks.deblur.method.video.streak_fit import (
    ShotSpectra,
    best_shutter,
    fit_streaks,
    shutter_misfits,
)
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.mesh_motion import MeshMotion

# A frame is repaired more as its streaks grow from the first length to the second, so that none pops.
SHARP_PX, SOFT_PX = 1.5, 2.5
SMEARED_PX = 3.5  # A shot with no frame that is blurred this much is left alone.
ADVISED_PX, ADVISED_QUANTILE = 4.5, 0.9  # A repair is advised if a tenth of the frames are blurred this much.

# Pooled spectra and compression both make frames more alike, so the fit is this much short on generated clips.
UNDERESTIMATE = 1.06


class ShotBlur(NamedTuple):
    """In a frame, the point at a vertex drew ``s · streak + (s² - 1/12) · bend`` as s went from -1/2 to 1/2."""

    streaks: np.ndarray  # (T, rows, columns, 2)
    bends: np.ndarray
    shutter: float  # The share of a frame's time for which the shutter was open.
    misfits: np.ndarray  # The evidence for that, from `shutter_misfits`.


def measure_pair(
    earlier: np.ndarray, later: np.ndarray, tracked: MeshMotion, mesh: Mesh, fixed: np.ndarray | None = None
) -> tuple[np.ndarray, PairSpectra]:
    """The motion from one proxy to the next, even where the tracker lost it, and the pair's spectra."""
    motion = tracked.motion if tracked.trust >= 0.5 else coarse_motion(earlier, later, mesh)
    return motion, pair_spectra(earlier, later, motion, mesh, fixed)


def path_of(motion: np.ndarray, moments: np.ndarray) -> CubicSpline:
    """Each vertex's smooth path through `moments`, which count frames, from the motion between them."""
    return CubicSpline(moments, np.cumsum([0 * motion[0], *motion], 0), bc_type="natural")


def shot_blur(
    motion: np.ndarray,
    pairs: PairSpectra,
    moments: np.ndarray,
    mesh: Mesh,
    earlier_misfits: np.ndarray | float = 0.0,
    unseen: np.ndarray | float = 0.0,
) -> ShotBlur:
    """The blur of two or more consecutive frames.

    Args:
        earlier_misfits: What the shot's earlier frames said of the shutter.
        unseen: What a gyro adds to the velocity that the path gives each frame.
    """
    path, spectra = path_of(motion, moments), ShotSpectra(pairs)
    velocities, accelerations = path(moments, 1) + unseen, path(moments, 2)
    misfits = shutter_misfits(spectra, velocities, accelerations) + earlier_misfits
    shutter = best_shutter(misfits)
    streaks = fit_streaks(spectra, velocities, accelerations, shutter, mesh)
    streaks, shutter = streaks * UNDERESTIMATE, min(shutter * UNDERESTIMATE, 1)
    return ShotBlur(streaks, (shutter**2 / 2 * accelerations).astype(np.float32), shutter, misfits)


def lengths_of(streaks: np.ndarray) -> np.ndarray:
    """Each frame's typical length, (T,)."""
    return np.sqrt(np.square(at_windows(streaks), dtype=np.float32).sum(-1).mean(-1))


def strengths_for(lengths: np.ndarray) -> np.ndarray:
    """The share of its repair that each frame of a shot gets."""
    return np.clip((lengths - SHARP_PX) / (SOFT_PX - SHARP_PX), 0, 1) * (lengths.max() >= SMEARED_PX)


def run_lengths(proxies: Sequence[np.ndarray], mesh: Mesh, tracked: MeshMotion) -> np.ndarray:
    """The length of the streaks in each of a short run of one shot's proxies. Eight or more are best."""
    if len(proxies) < 2:
        return np.zeros(len(proxies))
    measured = [
        measure_pair(earlier, later, tracked.part(number), mesh)
        for number, (earlier, later) in enumerate(pairwise(proxies))
    ]
    motion, pairs = zip(*measured, strict=True)
    stacked = PairSpectra(*map(np.array, zip(*pairs, strict=True)))
    return lengths_of(shot_blur(np.array(motion), stacked, np.arange(len(proxies)), mesh).streaks)


def blur_score(lengths: np.ndarray) -> float:
    """From 0 to 1, for the frames of a clip or a sample of them. From 0.5 on, a repair is advised."""
    typical = float(np.quantile(lengths, ADVISED_QUANTILE)) if len(lengths) else 0.0
    return typical**3 / (typical**3 + ADVISED_PX**3)
