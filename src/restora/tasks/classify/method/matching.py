"""Matching a spun frame against sharp references.

Descriptors shortlist a few references. Those are fitted to the frame coarsely, and the best of them finely.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from restora.compute.constants import constant
from restora.compute.parallel import torch_unsplit
from restora.compute.pixels import upload
from restora.heartbeat import heartbeat
from restora.tasks.classify.method.fitting import Fit, Fitter, Frame, Poses, colour_axes
from restora.tasks.classify.method.polar import LONG_SPIN
from restora.tasks.classify.method.rings import Resolution
from restora.tasks.classify.method.shortlist import Descriptors, Shortlist, best_pivots, describe, shortlist
from restora.tasks.deblur.method.spin.centre import find_centre

COARSE, FINE = Resolution(side=24, rings=8, angles=32), Resolution(side=48, rings=20, angles=96)
# The radius of the disc that is compared, as a share of the side. It is larger where both pictures have room.
RADIUS, MAX_RADIUS = 0.39, 0.48
MAX_SHORTLIST, RETRIED, MAX_FINALISTS, MAX_OF_ONE_LABEL = 200, 24, 20, 4
SURE_MISFIT = 0.01  # On generated frames, about three in four right references fit better than this at once.
CROWDED = 300_000  # Among this many references, a wrong one may fit twice as well.
# A retried candidate is dropped if it leaves this many times as much as the best, plus this share of the frame.
HOPELESS, MIN_CONTENDERS = (3, 0.08), 10
STARTING_SPINS = np.radians(range(2, 100, 6))
DESCRIBED_AT_ONCE = 24


@dataclass(frozen=True)
class References:
    labels: Sequence[str]
    descriptors: Descriptors
    absent: Tensor  # (N,), true for those that have been removed.
    thumbnails: Callable[[list[int]], np.ndarray]  # It gives those of some rows, (K, side, side, 3) uint8.


@dataclass(frozen=True)
class Ranking:
    frame: Frame
    rows: list[int]  # Best first.
    misfits: list[float]
    best: Tensor  # The best reference, (1, 3, side, side) in [0, 1].
    pose: Poses  # Its pose.


@torch.inference_mode()
def described(thumbnails: np.ndarray, device: torch.device) -> Descriptors:
    parts = []
    for start in range(0, len(thumbnails), DESCRIBED_AT_ONCE):
        heartbeat()
        parts.append(describe(_planes(thumbnails[start : start + DESCRIBED_AT_ONCE], device)))
    return Descriptors.joined(parts)


@torch.inference_mode()
def rank(references: References, thumbnail: np.ndarray, centre: complex | None) -> Ranking:
    """The references that best explain a frame. `centre` is in shares of its side, from its middle."""
    device = references.absent.device
    planes = _planes(thumbnail[None], device)
    with torch_unsplit():
        estimate = complex(find_centre(planes[0].mean(0))) if centre is None else centre
    frame = Frame(planes, constant(colour_axes(thumbnail), device), estimate, centre is not None)
    count = min(RETRIED + round(len(references.labels) ** 0.5), MAX_SHORTLIST)
    found = shortlist(references.descriptors, references.absent, frame, count)
    with torch_unsplit():
        likely = slice(found.likely)
        first = _best_of(
            frame, references, found.rows[likely], found.poses[likely].about(estimate), thorough=False
        )
        if first.misfits[0] < SURE_MISFIT / (1 + len(references.labels) / CROWDED):
            return first
        second = _retried(frame, references, found)
    return min(first, second, key=lambda ranking: ranking.misfits[0])


@torch.inference_mode()
def refitted(ranking: Ranking) -> Poses:
    """The best reference's best pose, from a start at each of many spins.

    A part with even teeth or holes has several poses that nearly fit, and `rank` may have ended at a wrong one.
    """
    fitter = Fitter(ranking.frame, FINE, max(room(ranking.pose), RADIUS))
    count = len(STARTING_SPINS)
    small = fitter.reduced(ranking.best).expand(count + 1, -1, -1, -1)
    poses = replace(ranking.pose.about(ranking.frame.centre)[[0] * count], spins=STARTING_SPINS)
    fit = fitter.fit(small, Poses.joined([ranking.pose, fitter.turned(small[1:], poses, keep_spins=True)]), 3)
    return fit.poses[[int((fit.misfits * (1 + (fit.poses.spins > LONG_SPIN) / 2)).argmin())]]


def room(poses: Poses) -> float:
    """The radius of the largest disc that lies within both the frame and the first pose's reference."""
    centre, pivot, rotation = poses.centres[0], poses.pivots[0], poses.rotations[0]
    ours, theirs = (MAX_RADIUS - max(abs(point.real), abs(point.imag)) for point in (centre, pivot))
    return float(min(ours, theirs / abs(rotation)))


def _retried(frame: Frame, references: References, found: Shortlist) -> Ranking:
    """Either no reference fits well, or the right one started from a wrong pose. More are tried, from other poses."""
    rows, device = found.rows, frame.planes.device
    batches = (rows[start : start + DESCRIBED_AT_ONCE] for start in range(0, len(rows), DESCRIBED_AT_ONCE))
    searched = [best_pivots(_planes(references.thumbnails(x), device), frame) for x in batches]
    count = max(RETRIED, len(rows) // 6)
    kept = np.concatenate([misfits for misfits, _ in searched]).argsort()[:count].tolist()
    tried, starts = [rows[place] for place in kept], Poses.joined([poses for _, poses in searched])[kept]
    if not frame.centre_is_known:  # Long straight edges can mislead the estimate of the centre.
        tried, starts = tried + rows[:count], Poses.joined([starts, found.poses[:count]])
    return _best_of(frame, references, tried, starts, thorough=True)


def _best_of(frame: Frame, references: References, rows: list[int], poses: Poses, thorough: bool) -> Ranking:
    device = frame.planes.device
    planes = _planes(references.thumbnails(rows), device)
    # So coarse a picture of a round part hardly shows its centre, which would drift.
    fitter = Fitter(frame if thorough else replace(frame, centre_is_known=True), COARSE, RADIUS)
    small = fitter.reduced(planes)
    if thorough:  # Most of so many are out of the running after two steps.
        fit = fitter.fit(small, poses, 2)
        close = np.count_nonzero(fit.misfits < HOPELESS[0] * fit.misfits.min() + HOPELESS[1])
        places = fit.misfits.argsort()[: max(close, MIN_CONTENDERS)].tolist()
        kept, rows, poses = constant(places, device, torch.long), [rows[x] for x in places], fit.poses[places]
        planes, small = planes[kept], small[kept]
    fit = fitter.fit(small, poses, 3 if thorough else 4)
    coarse = fit.misfits.tolist()
    places, others = _finalists(coarse, [references.labels[row] for row in rows])

    blurs_light = bool(fit.gamma[places[0]] > 1.3)
    planes, poses = planes[constant(places, device, torch.long)], fit.poses[places]
    # A coarse fit takes teeth that a spin has erased for a blur of stored values, which could hide a tie.
    kinds = {blurs_light, True} if len(places) > 1 else {blurs_light}
    frames = (replace(frame, blurs_light=kind) for kind in kinds)
    frame, fit = min(
        ((x, _finely_fitted(x, planes, poses, 1 + thorough)) for x in frames),
        key=lambda pair: float(pair[1].misfits.min()),
    )
    misfits, order = sorted(fit.misfits.tolist()), fit.misfits.argsort().tolist()
    ranked = [rows[place] for place in (*(places[x] for x in order), *others)]
    misfits += [max(coarse[place], misfits[-1]) for place in others]
    best = slice(order[0], order[0] + 1)
    return Ranking(frame, ranked, misfits, planes[best], fit.poses[best])


def _finely_fitted(frame: Frame, planes: Tensor, poses: Poses, rounds: int) -> Fit:
    fitter = Fitter(frame, FINE, max(room(poses), RADIUS))
    small = fitter.reduced(planes)
    for _ in range(rounds):
        fit = fitter.fit(small, fitter.turned(small, poses), 2)
        poses = fit.poses
    return fit


def _finalists(misfits: list[float], labels: list[str]) -> tuple[list[int], list[int]]:
    """The places of the candidates that may yet be best, and of the rest. Both are sorted, best first."""
    kept, others, counts, least = list[int](), list[int](), Counter[str](), min(misfits)
    for place in sorted(range(len(misfits)), key=misfits.__getitem__):
        counts[labels[place]] += 1
        is_close = misfits[place] < 2.5 * least + 0.02 and counts[labels[place]] <= MAX_OF_ONE_LABEL
        (kept if is_close and len(kept) < MAX_FINALISTS else others).append(place)
    return kept, others


def _planes(thumbnails: np.ndarray, device: torch.device) -> Tensor:
    pixels = upload(np.asarray(thumbnails), device).permute(0, 3, 1, 2)
    return pixels.contiguous().float().mul_(1 / 255)
