"""Restoring one frame from itself and its neighbours, and keeping it as it is wherever they do not bear that out."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from restora.compute.pixels import download
from restora.tasks.deblur.method.video.align import Match
from restora.tasks.deblur.method.video.burst import Burst, Member
from restora.tasks.deblur.method.video.path import Sighting
from restora.tasks.deblur.method.video.planes import Source, Tone, grid, least, local_mean, resized, warped
from restora.tasks.deblur.method.video.solve import View, solve

EDGE = 0.02  # In levels from 0 to 1.
# A result is used more as its fine detail goes from the first share of the frame's own to the second. Both count
# detail of `GRAIN` levels as well.
SOFTER, SHARPER, GRAIN = 0.8, 1.1, 0.002
# A result stays between these shares of the darkest and the brightest level that the frames show nearby.
DARKEST, BRIGHTEST = 0.7, 1.25
# A frame that is solved smaller takes its finest detail from the sharpest neighbour.
MAX_SCALE_FOR_DETAIL = 0.8


class Aligned(NamedTuple):
    """A member of a burst, where the frame itself is. All but the luma have the guide's size."""

    member: Member
    flow: np.ndarray
    luma: np.ndarray
    chroma: np.ndarray
    valid: np.ndarray


def changes_for(
    sources: Sequence[Source], sightings: Sequence[Sighting], shutter: float, tone: Tone, device: torch.device
) -> list[np.ndarray]:
    """What to add to the stored Y, Cb and Cr of the first of `sources`, of which there are two or more."""
    burst = Burst(sources, sightings, tone, device)
    matches, reduced = burst.matches(), burst.own.reduced
    own = Aligned(
        burst.own, burst.own.mesh_flow, reduced.luma, reduced.chroma, reduced.scene * reduced.unclipped
    )
    others = [_aligned(burst, *pair) for pair in zip(burst.others, matches, strict=True)]
    own_streaks = burst.tensor(shutter * _own_velocity(burst, matches))
    luma, chroma = _solved(burst, [own, *others], burst.windows.means(own_streaks))

    luma, chroma = _without_halos(burst, [own, *others], luma, chroma)
    trust = _trust(burst, matches, others, own_streaks) * _sharper(luma, own.luma, burst.half.shape)
    luma = (luma - own.luma) * resized(trust * tone.span, burst.shape)
    chroma = (chroma - cv2.split(own.chroma)) * (trust * tone.span)

    planes = sources[0].planes
    if burst.scale < MAX_SCALE_FOR_DETAIL:
        sharpest = others[burst.sharpest]
        luma = _with_detail(burst, luma, planes[0], sources[1 + burst.sharpest].planes[0], sharpest, trust)
    return [
        resized(x, plane.shape, cv2.INTER_CUBIC) for x, plane in zip((luma, *chroma), planes, strict=True)
    ]


def _aligned(burst: Burst, member: Member, found: Match) -> Aligned:
    flow, reduced, (height, width) = member.flow_with(found.flow), member.reduced, burst.half.shape
    x, y = cv2.split(flow + grid((height, width)))
    inside = (x > 0) & (x < width - 1) & (y > 0) & (y < height - 1)
    valid = (
        found.agreement * inside * warped(reduced.scene * reduced.unclipped, flow) * burst.own.reduced.scene
    )
    luma = warped(reduced.luma, resized(2 * flow, burst.shape), cv2.INTER_CUBIC)
    return Aligned(member, flow, luma, warped(reduced.chroma, flow), valid)


def _own_velocity(burst: Burst, matches: Sequence[Match]) -> np.ndarray:
    """How each point of the guide moves against the mesh, (h, w, 2), in the reduced luma's pixels a frame."""
    total, weight = np.zeros_like(matches[0].flow), np.full(burst.half.shape, 0.1, np.float32)
    for other, found in zip(burst.others, matches, strict=True):
        total += found.flow * cv2.merge([found.agreement * (2 / (other.number - burst.own.number))] * 2)
        weight += found.agreement
    return total / cv2.merge([weight] * 2)


def _solved(burst: Burst, frames: Sequence[Aligned], own_streaks: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The sharp luma, (H, W), and chroma, (2, h, w), in levels."""
    windows, half, tone = burst.windows, burst.half, burst.tone
    lumas, chromas = [], []
    for member, _, luma, chroma, valid in frames:
        blur = windows.blur(member.streaks + own_streaks, member.bends, burst.longest_px)
        light, valid_luma = tone.light(burst.tensor(luma)), burst.tensor(resized(valid, burst.shape))
        lumas.append(View(light, blur, valid_luma, member.weight))
        chromas.append(View(burst.tensor(chroma), member.guide_blur, burst.tensor(valid), member.weight))
    edge = EDGE * tone.slope(burst.tensor(frames[0].luma) + 0.1)
    # The first step uses the frame alone. Where no neighbour is valid, the later ones would get there slowly.
    sharp = tone.levels(solve(windows, lumas, [1, len(frames), len(frames)], edge))
    return download(sharp[0]), download(solve(half, chromas, [len(frames)], EDGE))


def _without_halos(
    burst: Burst, frames: Sequence[Aligned], luma: np.ndarray, chroma: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Limit a result to about the range of what the frames show nearby. Past that, it is mostly ringing."""
    radius, own = round(burst.longest_px / 4) + 1, frames[0]

    def extremes(planes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        low, high = least(np.min(planes, 0), radius), -least(-np.max(planes, 0), radius)
        return local_mean(low, 1), local_mean(high, 1)

    low, high = extremes([resized(frame.luma, burst.half.shape) for frame in frames])
    low, high = resized(DARKEST * low, burst.shape), resized(BRIGHTEST * high, burst.shape)
    luma = np.minimum(np.maximum(luma, np.minimum(low, own.luma)), np.maximum(high, own.luma))
    low, high = (np.array(cv2.split(limit)) for limit in extremes([frame.chroma for frame in frames]))
    return luma, np.minimum(np.maximum(chroma, low), high)


def _trust(
    burst: Burst, matches: Sequence[Match], others: Sequence[Aligned], own_streaks: Tensor
) -> np.ndarray:
    """The share of the result that is used, (h, w).

    It is 0 where no neighbour confirms the scene, where the frames are more alike without the blurs, and on a
    thing that the camera follows, whose streaks are far shorter than those of its window.
    """
    confirmed = local_mean(np.minimum(2 * np.sum([other.valid for other in others], 0), 1), 2)
    unblurred = np.mean([found.unblurred for found in matches], 0)
    assumed = burst.own.streaks + burst.windows.means(own_streaks)
    lengths = (
        torch.hypot(*(burst.half.spread(burst.own.streaks) + own_streaks)),
        torch.hypot(*burst.half.spread(assumed)),
    )
    moving = download(((lengths[0] + 1) / (lengths[1] + 1) * 2.5 - 0.75).clamp(0, 1))
    return confirmed * (1 - unblurred) * local_mean(least(moving, 1), 2) * burst.own.reduced.scene


def _sharper(after: np.ndarray, before: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """0 where a result has less fine detail than the frame had, and 1 where it has more."""
    gained, had = (
        local_mean(resized(np.square(x - local_mean(x, 1)), shape), 4) + GRAIN**2 for x in (after, before)
    )
    return local_mean(np.clip((gained / had - SOFTER) / (SHARPER - SOFTER), 0, 1), 2)


def _with_detail(
    burst: Burst, change: np.ndarray, own: np.ndarray, other: np.ndarray, sharpest: Aligned, trust: np.ndarray
) -> np.ndarray:
    """`change` at the full size, with the detail that is finer than it swapped for a sharper neighbour's."""
    lengths = [member.streaks.norm(dim=-1, keepdim=True) for member in (sharpest.member, burst.own)]
    sharper = download(burst.half.spread((2.5 - 3 * lengths[0] / (lengths[1] + 0.1)).clamp(0, 1))[0])
    share = sharper * sharpest.valid * trust
    if share.max() < 0.1:
        return change
    x, y = cv2.split(sharpest.flow)
    flow = cv2.merge([x * (own.shape[1] / x.shape[1]), y * (own.shape[0] / y.shape[0])])
    swap = cv2.subtract(warped(other, resized(flow, own.shape), cv2.INTER_CUBIC), own, dtype=cv2.CV_32F)
    swap *= resized(share, own.shape)
    return resized(change - resized(swap, burst.shape), own.shape, cv2.INTER_CUBIC) + swap
