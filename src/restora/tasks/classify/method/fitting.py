"""Posing, blurring and lighting references so that they explain a frame, by Gauss-Newton steps on rings.

The samples are on the device. The poses and each step's equations are a few numbers, on which NumPy is quicker.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from restora.compute.constants import constant
from restora.compute.pixels import download
from restora.tasks.classify.method.polar import best_spin
from restora.tasks.classify.method.rings import Resolution, Rings, rings_at

MAX_OFFSET = 0.22  # Of a centre from its picture's middle, as a share of the side.
SCALES = (0.86, 1.16)
GAINS = (0.35, 2.8)
# The changes of light across the disc, and of white balance, that are allowed for.
MAX_SHADING, MAX_TINT = 0.4, 0.15
SPIN_STEP = 0.05
# A step's penalty, for each unknown at its usual size, as a share of the frame's variance.
DAMPING = 1e-3
# A fit has settled once a step changes it by less than this share of what it leaves unexplained.
SETTLED = 0.5
# A candidate that leaves this many times as much as the best, plus this share of the frame, will not win.
FAR_BEHIND = 3, 0.03
# The share of broad shading that is left out of a misfit. It is much the same in many pictures.
BROAD_SHARE = 0.75
SPINS = np.radians([*range(0, 60, 4), *range(60, 120, 6), 130, 150, 180, 240, 300, 360])


@dataclass(frozen=True)
class Frame:
    planes: Tensor  # (1, 3, side, side) in [0, 1]
    axes: Tensor  # (3, 3), the principal axes of its colours. Poses are fitted along the first.
    centre: complex  # Of its spin, as it was given or as the frame alone shows it.
    centre_is_known: bool
    blurs_light: bool = True  # As a camera does. A drawing program blurs the stored values.
    # What fitters have reduced it to, by side and by `blurs_light`.
    copies: dict[tuple[int, bool], Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Poses:
    """Each field is (K,). Places are x + iy, in shares of the side from the middle."""

    centres: np.ndarray  # Of the spin, in the frame.
    pivots: np.ndarray  # The same point in the reference.
    rotations: np.ndarray  # Complex. It takes a step in the frame to one in the reference.
    spins: np.ndarray  # Radians.

    def __getitem__(self, which: slice | list[int]) -> "Poses":
        return Poses(self.centres[which], self.pivots[which], self.rotations[which], self.spins[which])

    def about(self, centre: complex) -> "Poses":
        """The same placements, with their spins about another centre."""
        pivots = self.pivots + (centre - self.centres) * self.rotations
        return Poses(np.full_like(pivots, centre), pivots, self.rotations, self.spins)

    @classmethod
    def joined(cls, parts: list["Poses"]) -> "Poses":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Fit:
    poses: Poses
    misfits: np.ndarray  # (K,), the share of the frame's detail that is not explained.
    observed: Tensor  # (K, 3, rings, angles), the frame along its `axes`, less its mean.
    residual: Tensor  # The same shape.
    gamma: np.ndarray  # (K,), 1 if stored values were blurred, and about 2 if light was.


class Fitter:
    """Fits references to one frame, at one resolution. They are passed as `reduced` makes them."""

    def __init__(self, frame: Frame, resolution: Resolution, radius: float) -> None:
        """The `radius` of the disc that is compared is a share of the side."""
        self.rings: Rings = rings_at(resolution, frame.planes.shape[-1], frame.planes.device)
        self.axes, self.radius, self.blurs_light = frame.axes, radius, frame.blurs_light
        key = resolution.side, frame.blurs_light
        if key not in frame.copies:
            frame.copies[key] = self._along_axes(self.reduced(frame.planes))
        self.frame = frame.copies[key]
        self.centre_is_known = frame.centre_is_known
        # The usual size of a step in each unknown: gain, gamma, three of shading, two of shift, zoom, turn, spin,
        # and two of the centre, unless that is known.
        move = 1.5 / resolution.rings
        of_centre = [] if frame.centre_is_known else [move, move]
        self.sizes = np.array([5, 2, 0.3, 0.3, 0.3, move, move, 0.6 * move, move, 5, *of_centre])

    def reduced(self, planes: Tensor) -> Tensor:
        """What was blurred is also what is smoothed, because only then do the two commute."""
        return self.rings.reduced(planes.square()).sqrt_() if self.blurs_light else self.rings.reduced(planes)

    def turned(self, references: Tensor, poses: Poses, keep_spins: bool = False) -> Poses:
        """`poses` with the best of all rotations and, unless they are kept, of all spins."""
        theirs, ours = self._reference_rings(references, poses), self.as_rgb(self.frame_rings(poses))
        orders = len(self.rings.cos) // 3
        # Both a blur of stored values and one of light are tried.
        theirs, ours = (
            self.rings.harmonics(self._along_axes(torch.cat([x, x.square()]), 1)[:, 0], orders)
            for x in (theirs, ours)
        )
        tried = constant(np.tile(poses.spins, 2)[:, None] if keep_spins else SPINS, ours.device)
        found = download(torch.stack(best_spin(ours, theirs, (24 if keep_spins else 8) * orders, tried)))
        of_values, of_light = found.reshape(3, 2, -1).swapaxes(0, 1)
        _, turns, spins = np.where(of_values[0] < of_light[0], of_values, of_light)
        return replace(poses, rotations=poses.rotations * np.exp(1j * turns), spins=spins)

    def fit(self, references: Tensor, poses: Poses, steps: int, may_stop: bool = True) -> Fit:
        """Take up to `steps` steps. With `may_stop`, stop once a clear leader has settled."""
        ours = self.frame_rings(poses)
        for done in range(steps):
            if done and not self.centre_is_known:
                ours = self.frame_rings(poses)
            terms, colours = self._terms(references, poses, ours)
            solved, has_settled = self._solved(terms)
            poses = self._moved(poses, solved)
            if has_settled and may_stop:
                break
        rings, weights = self.rings, constant(solved, terms.device)
        gain, mixture = weights[:, :1, None], weights[:, 1:2, None]
        plain, brighter, ours = self._centred([*colours, ours]).split([2, 2, 3], 1)
        explained = weights[:, None] @ terms[:, :-1]
        others = (ours[:, 1:] - gain * plain).addcmul_(mixture, brighter, value=-1)
        weighted = (explained * rings.shares).mT
        tint = ((others @ weighted) / (explained @ weighted + 1e-12)).clamp(-MAX_TINT, MAX_TINT)
        both = torch.cat([ours, ours[:, :1] - explained, others.addcmul_(tint, explained, value=-1)], 1)
        both = both.unflatten(2, rings.points.shape)
        detail = both.sub(rings.smoothed(both, 0.2, 0.35), alpha=BROAD_SHARE)
        total, left = (detail.square_().flatten(2) @ rings.shares).view(-1, 2, 3).sum(2).unbind(1)
        misfits = ((left + 1e-7) / (total + 1e-7)).clamp(max=1)
        return Fit(poses, download(misfits), both[:, :3], both[:, 3:], 1 + solved[:, 1] / solved[:, 0])

    def frame_rings(self, poses: Poses) -> Tensor:
        """The frame along its axes, (K, 3, rings, angles)."""
        is_shared = (poses.centres == poses.centres[0]).all()
        centres = poses.centres[None, : 1 if is_shared else None]
        ours = self._sampled(self.frame, centres, np.full_like(centres, self.radius))
        return ours[0].unflatten(1, (centres.size, -1)).transpose(0, 1).expand(len(poses.spins), -1, -1, -1)

    def as_rgb(self, colours: Tensor) -> Tensor:
        return (self.axes.T @ colours.flatten(2)).view(colours.shape)

    def _terms(self, references: Tensor, poses: Poses, ours: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The effect of each unknown and then the frame, along the first axis, (K, unknowns + 1, samples).

        Also return the effects of gain and of gamma along the other two axes.
        """
        rings, theirs = self.rings, self._reference_rings(references, poses)
        main = self._along_axes(theirs, 1)
        blur, longer = rings.spin_matrices(constant(poses.spins + np.array([[0], [SPIN_STEP]]), ours.device))
        stacked = torch.cat([theirs, theirs.square(), *rings.gradient(main)], 1)
        of_values, of_light, slopes = (stacked.flatten(1, 2) @ blur).view(stacked.shape).split([3, 3, 2], 1)
        # A camera blurs light, but some pictures hold a blur of stored values. A mixture of the two covers both.
        plain = self._along_axes(of_values)
        brighter = self._along_axes(of_light.clamp(min=0).sqrt_().sub_(of_values))
        main_plain, main_brighter, main_ours = plain[:, :1], brighter[:, :1], ours[:, :1]
        model = main_plain.add(main_brighter, alpha=0.5)
        terms = [
            main_plain,
            main_brighter,
            model * rings.shadings,
            slopes,
            rings.radii * (rings.outward @ model),
            model @ rings.along,
            main @ longer[:, None] - main_plain,
            *(() if self.centre_is_known else rings.gradient(-main_ours)),
            main_ours,
        ]
        return self._centred(terms), [plain[:, 1:], brighter[:, 1:]]

    def _centred(self, values: list[Tensor]) -> Tensor:
        """`values` side by side, (K, count, samples), less their means."""
        flat = torch.cat(values, 1).flatten(2)
        return flat.sub_((flat @ self.rings.shares)[..., None])

    def _solved(self, terms: Tensor) -> tuple[np.ndarray, bool]:
        """The weights, (K, unknowns), that best give the frame within their bounds, and whether to stop there."""
        products = download((terms * self.rings.shares) @ terms.mT).astype(float)
        normal, wanted, variance = products[:, :-1, :-1], products[:, :-1, -1:], products[:, -1, -1]
        damping = (DAMPING * variance[:, None, None] + 1e-9) * np.diag(self.sizes**-2)
        weights = np.linalg.solve(normal + damping, wanted)[..., 0]
        gain = weights[:, :1].clip(*GAINS)
        mixture = weights[:, 1:2].clip(-0.3 * gain, 1.8 * gain)
        shading = weights[:, 2:5].clip(-MAX_SHADING * gain, MAX_SHADING * gain)
        too_far = (np.abs(weights[:, 5:]) / (self.sizes[5:] * gain)).max(1, keepdims=True, initial=1)
        moves = weights[:, 5:] / too_far
        weights = np.concatenate([gain, mixture, shading, moves], 1)

        left = variance + (weights[:, None] @ (normal @ weights[..., None] - 2 * wanted)).ravel()
        best = left.argmin()
        change = moves[best] @ normal[best, 5:, 5:] @ moves[best]
        # Close candidates take every step, because a tie turns on small differences between their misfits.
        contenders = np.count_nonzero(left <= FAR_BEHIND[0] * left[best] + FAR_BEHIND[1] * variance)
        return weights, bool(contenders == 1 and change < SETTLED * left[best])

    def _moved(self, poses: Poses, weights: np.ndarray) -> Poses:
        x, y, zoom, turn, spin = (weights[:, 5:10] / weights[:, :1]).T
        of_centre = 0 if self.centre_is_known else weights[:, 10] + 1j * weights[:, 11]
        # Near 0, a blur changes with the square of its spin.
        squares = poses.spins**2 + spin * SPIN_STEP * (2 * poses.spins + SPIN_STEP)
        return Poses(
            _shortened(poses.centres + self.radius * of_centre, 0, MAX_OFFSET),
            _shortened(poses.pivots + self.radius * poses.rotations * (x + 1j * y), 0, MAX_OFFSET),
            _shortened(poses.rotations * np.exp(zoom + 1j * turn), *SCALES),
            np.sqrt(squares.clip(0, 4 * math.pi**2)),
        )

    def _reference_rings(self, references: Tensor, poses: Poses) -> Tensor:
        return self._sampled(references, poses.pivots[:, None], self.radius * poses.rotations[:, None])

    def _sampled(self, images: Tensor, centres: np.ndarray, arms: np.ndarray) -> Tensor:
        return self.rings.sample(images, *constant(np.array([centres, arms]), images.device, torch.cfloat))

    def _along_axes(self, colours: Tensor, count: int = 3) -> Tensor:
        return (self.axes[:count] @ colours.flatten(2)).unflatten(2, colours.shape[2:])


def colour_axes(frame: np.ndarray) -> np.ndarray:
    """The principal axes, (3, 3), of the colours of `frame`, (H, W, 3). The first has the most variance."""
    colours = frame[::3, ::3].reshape(-1, 3).astype(np.float32)
    colours -= colours.mean(0)
    return np.ascontiguousarray(np.linalg.eigh(colours.T @ colours)[1].T[::-1])


def _shortened(points: np.ndarray, shortest: float, longest: float) -> np.ndarray:
    lengths = np.abs(points) + 1e-12
    return np.asarray(points * (lengths.clip(shortest, longest) / lengths))
