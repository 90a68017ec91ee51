"""The passes over a clip: its motion, what is fixed to its screen, and a trial of plans that are in doubt.

An ordinary clip takes one pass. Bars and overlays mislead the tracker, so each takes another once it is found.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from restora.engine.clip import Clip, Findings, ScannedFrame
from restora.engine.clip_mask import stored_mask
from restora.engine.context import Progress, RunContext, part_of
from restora.errors import InputError
from restora.media.image.picture import Picture
from restora.tasks.stabilize.logos import LogoSampler, veils_of
from restora.tasks.stabilize.method.analysis import measure_pairs, shot_starts
from restora.tasks.stabilize.method.bars import MeanFrame, outside_fisheye, picture_between_bars
from restora.tasks.stabilize.method.mesh_motion import MeshFitter, MeshMotion
from restora.tasks.stabilize.method.overlays import BLOCK, OverlayFinder
from restora.tasks.stabilize.method.screen import OverlayTrack, Screen
from restora.tasks.stabilize.method.verdict import FrozenShare, warped_proxy

MEAN_EVERY = 4  # The frames that are averaged to find bars.
MIN_MASK_SIDE = 16


@dataclass(frozen=True)
class Survey:
    screen: Screen
    motion: MeshMotion  # From each frame to the next.
    shot_starts: list[int]
    frozen: np.ndarray  # The share of the pixels that keep their value from each frame to the next.

    @property
    def shots(self) -> list[range]:
        """The frames of each."""
        return [range(*ends) for ends in pairwise([*self.shot_starts, len(self.motion.trust) + 1])]


def survey_clip(clip: Clip, context: RunContext, progress: Progress) -> Survey:
    """The steps of a chain share one survey."""
    name = "masked survey" if "mask" in context.inputs else "survey"
    return clip.shared(name, context, lambda shared: _survey(clip, shared, progress))


def _survey(clip: Clip, context: RunContext, progress: Progress) -> Survey:
    width, height = clip.working_size
    screen = Screen((width, height) if clip.turns % 2 else (height, width), clip.turns, clip.upright_aspect)
    if "mask" in context.inputs:
        screen = screen.with_mask(_masked_pixels(context.inputs["mask"], clip))
        return _joined(screen, _scan(clip, context, "masked", screen, progress, search=False))

    parts = _scan(clip, context, "whole", screen, part_of(progress, 0, 0.8))
    count = sum(part["mean_count"] for part in parts)
    rows, columns, small = (
        np.divide(sum(part[f"mean_{name}"] for part in parts), count) for name in ("rows", "columns", "small")
    )
    if (rim := outside_fisheye(small, screen.shape)) is not None:
        screen = screen.with_mask(rim)
    else:
        screen = replace(screen, bars=picture_between_bars(rows, columns))
    if screen.has_bars or rim is not None:
        parts = _scan(clip, context, "picture", screen, part_of(progress, 0.8, 0.9))
    if overlays := OverlayTrack(parts):
        screen = replace(screen, overlays=overlays)
        parts = _scan(clip, context, "scene", screen, part_of(progress, 0.9, 1), search=False)
        screen = replace(screen, veils=veils_of(parts))
    return _joined(screen, parts)


def try_warps(
    clip: Clip,
    context: RunContext,
    screen: Screen,
    warps: np.ndarray,
    runs: Sequence[range],
    progress: Progress,
) -> list[MeshMotion]:
    """The motion that is really left in each of `runs`, once its frames are warped."""
    run_of = {number: index for index, run in enumerate(runs) for number in run}

    def try_segment(frames: Iterator[ScannedFrame], before: Findings | None) -> dict[str, Any]:
        last = int(before["last"]) if before else 0
        found, owners = [MeshMotion.of_clip([], screen.mesh)], list[int]()
        for index, group in groupby(enumerate(frames, last), lambda item: run_of.get(item[0])):
            proxies, unseen = [], []
            for last, frame in group:
                if index is not None:
                    proxy, hidden = warped_proxy(screen, last, frame.luma(), warps[last])
                    proxies.append(proxy)
                    unseen.append(hidden)
            if index is not None:
                found.append(
                    measure_pairs(proxies, np.asarray, MeshFitter(screen.mesh), unseen.__getitem__)[0]
                )
                owners += [index] * (len(proxies) - 1)
        return vars(MeshMotion.joined(found)) | {"last": last, "owners": np.array(owners, int)}

    parts = clip.scan(context, "trial", try_segment, progress)
    motion, owners = _motion_of(parts), _whole(parts, "owners")
    return [motion.part(slice(*np.searchsorted(owners, [index, index + 1]))) for index in range(len(runs))]


def _scan(
    clip: Clip, context: RunContext, name: str, screen: Screen, progress: Progress, search: bool = True
) -> list[Findings]:
    """Track the clip. With `search`, also look for bars and overlays."""

    def scan_segment(frames: Iterator[ScannedFrame], before: Findings | None) -> dict[str, Any]:
        first = int(before["last"]) if before else 0
        fitter = MeshFitter(screen.mesh, before["foreground"] if before else None)
        held = before["held"] if before and search else None
        finder = OverlayFinder(screen.mesh, screen.masked_proxy, held) if search else None
        mean, frozen = MeanFrame(), FrozenShare(screen.masked_proxy)
        logos = LogoSampler(screen, first)

        def sampled() -> Iterator[ScannedFrame]:
            for index, frame in enumerate(frames):
                if search and index % MEAN_EVERY == 0:
                    mean.add(frame.luma())
                logos.add(index, frame)
                yield frame

        def watch(earlier: np.ndarray, later: np.ndarray, pair: MeshMotion) -> None:
            frozen.add(earlier, later)
            if finder:
                finder.add(earlier, later, pair)

        motion, unlike = measure_pairs(
            sampled(),
            lambda frame: screen.proxy(frame.luma()),
            fitter,
            lambda at: screen.fixed_at(first + at),
            watch,
        )
        found = vars(motion) | {"unlike": unlike, "frozen": frozen.shares, "foreground": fitter.foreground}
        if finder:
            maps = {first + BLOCK * block: overlays for block, overlays in enumerate(finder.finish())}
            found |= OverlayTrack.pack(maps) | {"held": finder.held}
            found |= {f"mean_{key}": value for key, value in mean.sums.items()}
        return found | logos.findings() | {"last": first + len(unlike)}

    return clip.scan(context, name, scan_segment, progress)


def _masked_pixels(mask: Picture, clip: Clip) -> np.ndarray:
    """The stored pixels, at the working size, that are dark or transparent in the upright `mask`."""
    masked = stored_mask(mask, clip) < 0.5
    if min(np.count_nonzero((~masked).any(axis)) for axis in (0, 1)) < MIN_MASK_SIDE:
        raise InputError(
            "mask", "it has almost no white. Make the picture white, and what must stay in place black."
        )
    return masked


def _joined(screen: Screen, parts: list[Findings]) -> Survey:
    motion = _motion_of(parts)
    return Survey(screen, motion, shot_starts(motion, _whole(parts, "unlike")), _whole(parts, "frozen"))


def _motion_of(parts: list[Findings]) -> MeshMotion:
    return MeshMotion(*(_whole(parts, name) for name in ("motion", "evidence", "trust")))


def _whole(parts: Sequence[Mapping[str, np.ndarray]], name: str) -> np.ndarray:
    return np.concatenate([part[name] for part in parts])
