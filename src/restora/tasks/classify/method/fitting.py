"""Posing, blurring and lighting references so that they explain a frame, by Gauss-Newton steps on rings."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from restora.compute.constants import constant
from restora.tasks.classify.method.polar import best_spin
from restora.tasks.classify.method.rings import Resolution, Rings, rings_at

MAX_OFFSET = 0.22  # Of a centre from its picture's middle, as a share of the side.
SCALES = (0.86, 1.16)
GAINS = (0.35, 2.8)
MAX_SHADING, MAX_TINT = (
    0.4,
    0.15,
)  # The changes of light across the disc, and of white balance, that are allowed for.
SPIN_STEP = 0.05
# A step's penalty, for each unknown at its usual size, as a share of the frame's variance.
DAMPING = 1e-3
# The share of broad shading that is left out of a misfit. It is much the same in many pictures.
BROAD_SHARE = 0.75
SPINS = np.radians([*range(0, 60, 4), *range(60, 120, 6), 130, 150, 180, 240, 300, 360])


@dataclass(frozen=True)
class Frame:
    planes: Tensor  # (1, 3, side, side) in [0, 1]
    axes: Tensor  # (3, 3), the principal axes of its colours. Poses are fitted along the first.
    centre: Tensor  # Of its spin, as it was given or as the frame alone shows it.
    centre_is_known: bool
    blurs_light: bool = True  # As a camera does. A drawing program blurs the stored values.


@dataclass(frozen=True)
class Poses:
    """Each field is (K,). Places are x + iy, in shares of the side from the middle."""

    centres: Tensor  # Of the spin, in the frame.
    pivots: Tensor  # The same point in the reference.
    rotations: Tensor  # Complex. It takes a step in the frame to one in the reference.
    spins: Tensor  # Radians.

    def __getitem__(self, which: slice | Tensor) -> "Poses":
        return Poses(self.centres[which], self.pivots[which], self.rotations[which], self.spins[which])

    def about(self, centre: Tensor) -> "Poses":
        """The same placements, with their spins about another centre."""
        pivots = self.pivots + (centre - self.centres) * self.rotations
        return Poses(centre.expand_as(pivots), pivots, self.rotations, self.spins)

    @classmethod
    def joined(cls, parts: list["Poses"]) -> "Poses":
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Fit:
    poses: Poses
    misfits: Tensor  # (K,), the share of the frame's detail that is not explained.
    observed: Tensor  # (K, 3, rings, angles), the frame along its `axes`, less its mean.
    residual: Tensor  # The same shape.
    gamma: Tensor  # (K,), 1 if stored values were blurred, and about 2 if light was.


class Fitter:
    """Fits references to one frame, at one resolution. They are passed as `reduced` makes them."""

    def __init__(self, frame: Frame, resolution: Resolution, radius: float) -> None:
        """The `radius` of the disc that is compared is a share of the side."""
        self.rings: Rings = rings_at(resolution, frame.planes.shape[-1], frame.planes.device)
        self.axes, self.radius, self.blurs_light = frame.axes, radius, frame.blurs_light
        self.frame = self._along_axes(self.reduced(frame.planes))
        # The usual size of a step in each unknown: gain, gamma, three of shading, then those of the pose.
        move = 1.5 / resolution.rings
        self.sizes = constant(
            [
                5,
                2,
                0.3,
                0.3,
                0.3,
                move,
                move,
                0.6 * move,
                move,
                5,
                *[1e-5 if frame.centre_is_known else move] * 2,
            ],
            frame.planes.device,
        )
        x, y = self.rings.points.real, self.rings.points.imag
        self.shadings = torch.stack([x, y, x * x + y * y - 0.5])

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
        tried = poses.spins.repeat(2)[:, None] if keep_spins else constant(SPINS, ours.device)
        found = torch.stack(best_spin(ours, theirs, (24 if keep_spins else 8) * orders, tried)).view(3, 2, -1)
        _, turns, spins = torch.where(found[0, 0] < found[0, 1], found[:, 0], found[:, 1])
        return replace(poses, rotations=poses.rotations * torch.exp(1j * turns), spins=spins)

    def fit(self, references: Tensor, poses: Poses, steps: int) -> Fit:
        for _ in range(steps):
            terms = self._terms(references, poses)
            weights = self._solved(terms)
            poses = self._moved(poses, weights[:, 5:10] / weights[:, :1], weights[:, 10:])
        rings, gain, mixture = self.rings, weights[:, :1, None], weights[:, 1:2, None]
        basis, plain, brighter, ours = terms.split([12, 2, 2, 3], 1)
        explained = weights[:, None] @ basis
        others = (ours[:, 1:] - gain * plain).addcmul_(mixture, brighter, value=-1)
        weighted = (explained * rings.shares).mT
        tint = ((others @ weighted) / (explained @ weighted + 1e-12)).clamp(-MAX_TINT, MAX_TINT)
        both = torch.cat([ours, ours[:, :1] - explained, others.addcmul_(tint, explained, value=-1)], 1)
        both = both.unflatten(2, rings.points.shape)
        detail = both.sub(rings.smoothed(both, 0.2, 0.35), alpha=BROAD_SHARE)
        total, left = (detail.square_().flatten(2) @ rings.shares).view(-1, 2, 3).sum(2).unbind(1)
        misfits = ((left + 1e-7) / (total + 1e-7)).clamp(max=1)
        return Fit(poses, misfits, both[:, :3], both[:, 3:], 1 + (mixture / gain).flatten())

    def frame_rings(self, poses: Poses) -> Tensor:
        """The frame along its axes, (K, 3, rings, angles)."""
        centres = poses.centres[None]
        ours = self.rings.sample(self.frame, centres, torch.full_like(centres, self.radius))
        return ours[0].unflatten(1, (len(poses.spins), -1)).transpose(0, 1)

    def as_rgb(self, colours: Tensor) -> Tensor:
        return (self.axes.T @ colours.flatten(2)).view(colours.shape)

    def _terms(self, references: Tensor, poses: Poses) -> Tensor:
        """(K, 19, samples), less their means: the effects of the twelve unknowns along the first axis, the first two
        of those along the other axes, and the frame.
        """
        rings, theirs, ours = self.rings, self._reference_rings(references, poses), self.frame_rings(poses)
        main = self._along_axes(theirs, 1)
        blur, longer = rings.spin_matrices(torch.stack([poses.spins, poses.spins + SPIN_STEP]))
        stacked = torch.cat([theirs, theirs.square(), *rings.gradient(main)], 1)
        of_values, of_light, slopes = (stacked.flatten(1, 2) @ blur).view(stacked.shape).split([3, 3, 2], 1)
        # A camera blurs light, but some pictures hold a blur of stored values. A mixture of the two covers both.
        plain, brighter = (
            self._along_axes(of_values),
            self._along_axes(of_light.clamp(min=0).sqrt() - of_values),
        )
        model = plain[:, :1] + 0.5 * brighter[:, :1]
        terms = [
            plain[:, :1],
            brighter[:, :1],
            model * self.shadings,
            slopes,
            rings.radii * (rings.outward @ model),
            model @ rings.along,
            main @ longer[:, None] - plain[:, :1],
            *rings.gradient(-ours[:, :1]),
            plain[:, 1:],
            brighter[:, 1:],
            ours,
        ]
        flat = torch.cat(terms, 1).flatten(2)
        return flat.sub_((flat @ rings.shares)[..., None])

    def _solved(self, flat: Tensor) -> Tensor:
        """The weights, (K, 12), of the first twelve terms that best give the frame, within their bounds."""
        products = (flat[:, :12] * self.rings.shares) @ flat.mT
        variance = flat[:, -3].square() @ self.rings.shares
        damping = (DAMPING * variance[:, None] + 1e-9) / self.sizes.square()
        weights = torch.linalg.solve_ex(products[..., :12] + damping.diag_embed(), products[..., -3])[0]
        gain, mixture, shading, moves = weights.split([1, 1, 3, 7], 1)
        gain = gain.clamp(*GAINS)
        too_far = (moves.abs() / (self.sizes[5:] * gain)).amax(1, keepdim=True).clamp(min=1)
        shading = shading.clamp(-MAX_SHADING * gain, MAX_SHADING * gain)
        return torch.cat([gain, mixture.clamp(-0.3 * gain, 1.8 * gain), shading, moves / too_far], 1)

    def _moved(self, poses: Poses, moves: Tensor, of_centre: Tensor) -> Poses:
        x, y, zoom, turn, spin = moves.unbind(1)
        rotations = poses.rotations * torch.complex(zoom, turn).exp()
        # Near 0, a blur changes with the square of its spin.
        squares = poses.spins.square() + spin * SPIN_STEP * (2 * poses.spins + SPIN_STEP)
        return Poses(
            _shortened(poses.centres + self.radius * torch.complex(*of_centre.unbind(1)), 0, MAX_OFFSET),
            _shortened(poses.pivots + self.radius * poses.rotations * torch.complex(x, y), 0, MAX_OFFSET),
            _shortened(rotations, *SCALES),
            squares.clamp(0, 4 * math.pi**2).sqrt(),
        )

    def _reference_rings(self, references: Tensor, poses: Poses) -> Tensor:
        return self.rings.sample(references, poses.pivots[:, None], self.radius * poses.rotations[:, None])

    def _along_axes(self, colours: Tensor, count: int = 3) -> Tensor:
        return (self.axes[:count] @ colours.flatten(2)).unflatten(2, colours.shape[2:])


def colour_axes(frame: np.ndarray) -> np.ndarray:
    """The principal axes, (3, 3), of the colours of `frame`, (H, W, 3). The first has the most variance."""
    colours = frame[::3, ::3].reshape(-1, 3).astype(np.float32)
    colours -= colours.mean(0)
    return np.ascontiguousarray(np.linalg.eigh(colours.T @ colours)[1].T[::-1])


def _shortened(points: Tensor, shortest: float, longest: float) -> Tensor:
    return points.sgn() * points.abs().clamp(shortest, longest)
