"""Finding the few references that a frame may show, from small descriptors of all of them.

A reference is described once, by ring harmonics about its middle. The frame is described at many views, one of which
lies near that middle. The search is exact, and takes a few matrix products.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from restora.compute.constants import constant
from restora.compute.pixels import download
from restora.heartbeat import heartbeat
from restora.tasks.classify.method.fitting import Frame, Poses
from restora.tasks.classify.method.polar import best_spin
from restora.tasks.classify.method.rings import Resolution, Rings, rings_at

RESOLUTION, RADIUS, ORDERS = Resolution(side=24, rings=8, angles=20), 0.38, 7
OPPONENT = ((1 / 3, 1 / 3, 1 / 3), (0.7, 0, -0.7), (-0.5, 1, -0.5))
# How far a reference's middle may lie from the frame's, or from a given centre. All are shares of the side.
REACH, PIVOT_REACH, VIEW_STEP = 0.19, 0.15, 0.04
SCALES = (1.0, 0.92, 1.08)
# A gallery that is larger than the first is first sifted down to it, by fewer harmonics at one scale.
SIFTED, SIFTING_ORDERS, FAR_BEHIND = 1200, 4, 1.0
# A mean colour or a contrast that differs by much more than these counts against a reference, but never rules it out.
EXPOSURE_CHANGE, HUE_CHANGE, CONTRAST_CHANGE, DARK = 0.5, 0.1, 0.7, 0.05
# These weights put the right reference highest on generated frames. A spin off the middle spoils the higher harmonics.
ORDER_WEIGHTS, COLOUR_WEIGHT, CONTRAST_WEIGHT = (1, 1, 1, 0.8, 0.4, 0.2, 0.1), 3.2, 1.2
# A reference is likely if its cost is within this of the best one's.
LIKELY, MIN_LIKELY, MAX_LIKELY = 2.0, 5, 32
ROWS_AT_ONCE = 256
PIVOT_ORDERS = 5
TURNS, SPINS = 40, np.radians([0, 25, 40, 55, 70, 85, 105, 135, 180, 360])


@dataclass(frozen=True)
class Descriptors:
    # (orders, N, values): each harmonic of all rings, at about unit length. Complex numbers are pairs.
    directions: Tensor
    lengths: Tensor  # (orders, N)
    tones: Tensor  # (N, 4): the disc's mean colour and contrast, in units of how much light may change them.

    def __getitem__(self, rows: slice | Tensor) -> "Descriptors":
        return Descriptors(self.directions[:, rows], self.lengths[:, rows], self.tones[rows])

    @classmethod
    def joined(cls, parts: list["Descriptors"]) -> "Descriptors":
        directions, lengths, tones = zip(*((x.directions, x.lengths, x.tones) for x in parts), strict=True)
        return cls(torch.cat(directions, 1), torch.cat(lengths, 1), torch.cat(tones))


@dataclass(frozen=True)
class Shortlist:
    """The best comes first."""

    rows: list[int]
    poses: Poses  # Each is about its reference's middle.
    likely: int  # How many of them stand out from the rest.


def describe(planes: Tensor) -> Descriptors:
    """The descriptors of references, (N, 3, side, side) in [0, 1]."""
    middles = planes.new_zeros(len(planes), 1, dtype=torch.cfloat)
    return _described(planes, middles, middles + RADIUS)


def shortlist(references: Descriptors, absent: Tensor, frame: Frame, count: int) -> Shortlist:
    """The `count` best references for a frame. `absent`, (N,), is true for those that have been removed."""
    grid, sizes = _views(absent.device)
    # Each scale has a view at the spin's centre, which is where the middle of a part usually lies.
    grid = torch.cat([grid.new_full([1], frame.centre), grid + frame.centre * frame.centre_is_known])
    places, scales = grid.repeat(len(sizes)), sizes.repeat_interleave(len(grid))
    views, rows = _described(frame.planes, places[None], RADIUS * scales[None]), (~absent).nonzero()[:, 0]
    if len(rows) > SIFTED:
        rows = _sifted(references, views[: len(grid)], absent)
    of_views = _likeness(references, rows, views, ORDERS)
    likeness, best_views = of_views.topk(2, 1)
    best_views = torch.cat([best_views, len(grid) * of_views[:, :: len(grid)].argmax(1, keepdim=True)], 1)
    likeness = likeness[:, 0] - _tone_gap(references.tones[rows], views.tones[best_views[:, 0]])
    likeness, kept = likeness.topk(min(count, len(rows)))
    rows, best_views = rows[kept].repeat_interleave(3), best_views[kept].flatten()

    theirs, ours = (_harmonics(x) for x in (references[rows], views[best_views]))
    misfits, turns, spins = best_spin(ours, theirs, TURNS, constant(SPINS, absent.device))
    misfits, view = misfits.view(-1, 3).min(1)
    costs, kept = ((misfits + 0.02).log() - 2 * likeness).sort()
    likely = min(max(int((costs < costs[0] + LIKELY).sum()), MIN_LIKELY), MAX_LIKELY)
    chosen = 3 * kept + view[kept]
    view = best_views[chosen]
    rotations = torch.polar(1 / scales.real[view], turns[chosen])
    middles = download(places[view])
    poses = Poses(middles, 0 * middles, download(rotations), download(spins[chosen]))
    return Shortlist(rows[chosen].tolist(), poses, likely)


def best_pivots(planes: Tensor, frame: Frame) -> tuple[np.ndarray, Poses]:
    """Each reference's misfit and pose, from a search for the point of it that lies at the frame's centre.

    This is slower than taking them from the shortlist, but holds however far that point is from the middle.
    """
    places = _views(planes.device)[0]
    places = places[places.abs() < PIVOT_REACH]
    arms = torch.full_like(places[None], RADIUS)
    theirs = _harmonics(_described(planes, places.expand(len(planes), -1), arms))[..., :PIVOT_ORDERS]
    ours = _harmonics(_described(frame.planes, arms.new_full([1, 1], frame.centre), arms[:, :1]))[
        ..., :PIVOT_ORDERS
    ]
    misfits, turns, spins = best_spin(ours, theirs, 24, constant(SPINS[1:-2], planes.device))
    misfits, best = misfits.view(len(planes), -1).min(1)
    chosen = best + len(places) * torch.arange(len(planes), device=planes.device)
    pivots, rotations = download(places[best]), np.exp(1j * download(turns[chosen]))
    poses = Poses(np.full_like(pivots, frame.centre), pivots, rotations, download(spins[chosen]))
    return download(misfits), poses


def _sifted(references: Descriptors, views: Descriptors, absent: Tensor) -> Tensor:
    """The rows of the `SIFTED` likeliest references. Those whose tones are far behind the rest are not compared."""
    gaps = _tone_gap(references.tones, views.tones.mean(0)).masked_fill_(absent, math.inf)
    rows = (gaps <= gaps.kthvalue(SIFTED).values + FAR_BEHIND).nonzero()[:, 0]
    likeness = _likeness(references, rows, views, SIFTING_ORDERS, best_only=True) - gaps[rows]
    return rows[likeness.topk(SIFTED, sorted=False).indices]


def _described(planes: Tensor, centres: Tensor, arms: Tensor) -> Descriptors:
    rings: Rings = rings_at(RESOLUTION, planes.shape[-1], planes.device)
    small, opponent = rings.reduced(planes), constant(OPPONENT, planes.device)
    small = (opponent @ small.flatten(2)).view(small.shape)
    values = (
        rings.sample(small, centres, arms).unflatten(2, (-1, RESOLUTION.rings)).transpose(1, 2).flatten(0, 1)
    )
    brightness, hue = (values.flatten(2) @ rings.shares).split([1, 2], 1)
    spectrum = rings.harmonics(values, ORDERS).permute(3, 0, 1, 2)
    directions = torch.view_as_real(spectrum).flatten(2)
    power = directions.square().sum(2)
    # A harmonic that holds next to nothing is not raised to unit length.
    lengths = (power + 0.01 * power.mean(0) + 1e-7).sqrt()
    level, contrast = brightness + DARK, lengths[:2].norm(dim=0)[:, None]
    tones = [
        level.log() / EXPOSURE_CHANGE,
        hue / level / HUE_CHANGE,
        (contrast / level).log() / CONTRAST_CHANGE,
    ]
    return Descriptors(directions / lengths[..., None], lengths, torch.cat(tones, 1))


def _likeness(
    references: Descriptors, rows: Tensor, views: Descriptors, orders: int, best_only: bool = False
) -> Tensor:
    """(N, views): the sum of each harmonic's correlation, which no rotation, spin or exposure changes."""
    ours = views.directions[:orders] * constant(ORDER_WEIGHTS[:orders], views.lengths.device)[:, None, None]
    turned = torch.view_as_real(torch.view_as_complex(ours[1:].unflatten(2, (-1, 2))) * 1j).flatten(2)
    first, both, parts = ours[0].T, torch.cat([ours[1:], turned], 1).mT.contiguous(), []
    for some in rows.split(ROWS_AT_ONCE):
        theirs = references.directions[:orders].index_select(1, some)
        real, imaginary = torch.bmm(theirs[1:], both).square_().chunk(2, 2)
        likeness = (real + imaginary).sqrt_().sum(0).addmm_(theirs[0], first)
        parts.append(likeness.amax(1) if best_only else likeness)
    heartbeat()
    return torch.cat(parts)


def _tone_gap(theirs: Tensor, ours: Tensor) -> Tensor:
    squares = (theirs - ours).square_()
    colour, contrast = squares[:, :3].sum(1), squares[:, 3]
    return COLOUR_WEIGHT * colour / (colour + 4) + CONTRAST_WEIGHT * contrast / (contrast + 1)


def _harmonics(descriptors: Descriptors) -> Tensor:
    """(N, values, orders), complex."""
    scaled = descriptors.directions * descriptors.lengths[..., None]
    return torch.view_as_complex(scaled.unflatten(2, (-1, 2))).permute(1, 2, 0)


@cache
def _views(device: torch.device) -> tuple[Tensor, Tensor]:
    """The places of a hexagonal grid, and the scales. Both are complex."""
    steps = np.arange(-8, 9) * VIEW_STEP
    grid = np.add.outer(steps, steps * np.exp(1j * math.pi / 3)).ravel()
    return constant(grid[np.abs(grid) <= REACH], device, torch.cfloat), constant(SCALES, device, torch.cfloat)
