"""A frame and its chosen neighbours, reduced and aligned, with the blur of each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from restora.compute.pixels import download, upload
from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.video.align import MIN_SIDE, Match, match
from restora.tasks.deblur.method.video.path import Sighting
from restora.tasks.deblur.method.video.planes import Reduced, Source, Tone, grid, warped
from restora.tasks.deblur.method.video.windows import Windows
from restora.tasks.stabilize.method.mesh import map_factors

# A frame is solved at no more than this many pixels, and at a size where its streaks are no longer than this.
MAX_PIXELS, MAX_STREAK_PX = 960 * 540, 30
SHORT_STREAK_PX = 14  # Up to this length, smaller windows do.


@dataclass
class Member:
    """One frame of a burst. Its fields are those of the burst's windows, in the pixels of the reduced luma."""

    number: int
    reduced: Reduced
    mesh_flow: np.ndarray  # (h, w, 2), in the guide's pixels.
    streaks: Tensor  # (rows, columns, 2)
    bends: Tensor
    weight: Tensor  # (rows, columns, 1, 1)
    guide_blur: Tensor

    def flow_with(self, missed: np.ndarray) -> np.ndarray:
        return warped(self.mesh_flow, missed) + missed


class Burst:
    def __init__(
        self, sources: Sequence[Source], sightings: Sequence[Sighting], tone: Tone, device: torch.device
    ) -> None:
        self.tone, self.device = tone, device
        height, width = sources[0].planes[0].shape
        lengths = [np.linalg.norm(seen.streaks * [width / 2, height / 2], axis=-1) for seen in sightings]
        longest = max(float(np.quantile(x, 0.9)) for x in lengths) + 1e-3
        scale = min(1, math.sqrt(MAX_PIXELS / (height * width)), MAX_STREAK_PX / longest)
        self.scale = scale = max(scale, 2 * MIN_SIDE / min(height, width))
        self.shape = 2 * round(height * scale / 2), 2 * round(width * scale / 2)
        self.longest_px = min(longest * scale, MAX_STREAK_PX)
        self.windows = Windows(self.shape, 64 if self.longest_px < SHORT_STREAK_PX else 96, device)
        self.half = self.windows.halved()
        self.own, *self.others = map(self._member, sources, sightings)
        self.sharpest = int(np.argmin([x.mean() for x in lengths[1:]]))  # Its index among the others.

    def matches(self) -> list[Match]:
        own = self._guide_spectra(self.own.reduced.guide)
        return [self._match(own, other) for other in self.others]

    def tensor(self, plane: np.ndarray) -> Tensor:
        """(h, w) or (h, w, C) as (C, h, w) on the device."""
        return upload(np.atleast_3d(plane), self.device).permute(2, 0, 1).contiguous()

    def _member(self, source: Source, seen: Sighting) -> Member:
        heartbeat()
        windows, half, size = self.windows, self.half, np.array(self.shape[::-1])
        cells = np.array(seen.weights.shape[::-1]) - 1
        centres = (grid((windows.rows, windows.columns)) * windows.step * cells / size).astype(np.float32)
        streaks, bends, weight = (
            upload(warped(field.astype(np.float32), centres - grid(centres.shape[:2])), self.device)
            for field in (seen.streaks * size / 2, seen.bends * size / 2, seen.weights)
        )
        down, across = map_factors(seen.places[None], half.shape, half.shape)
        return Member(
            seen.number,
            Reduced.of(
                source, self.shape, self.tone, float(np.linalg.norm(seen.streaks * size / 2, axis=-1).mean())
            ),
            cv2.merge(list(down @ across[0])) - grid(half.shape),
            streaks,
            bends,
            weight[..., None, None],
            half.blur(streaks / 2, bends / 2, self.longest_px / 2),
        )

    def _guide_spectra(self, guide: np.ndarray) -> Tensor:
        return self.half.spectra(self.tone.light(self.tensor(guide)))

    def _match(self, own: Tensor, other: Member) -> Match:
        heartbeat()
        guide = warped(other.reduced.guide, other.mesh_flow, cv2.INTER_CUBIC)
        crossed = (own, other.guide_blur), (self._guide_spectra(guide), self.own.guide_blur)
        mine, theirs = (download(self.tone.levels(self.half.planes(*pair))[0]) for pair in crossed)
        return match(mine, theirs, self.own.reduced.guide, guide)
