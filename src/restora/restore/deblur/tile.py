"""One tile of a photo, posed as the solver needs it."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.restore.deblur.motion import Motion, centroids, grid, probes
from restora.restore.deblur.network import STRIDE
from restora.restore.deblur.solver import Observation, streak_channels, streak_length
from restora.restore.deblur.varying import VaryingBlur

STILL_PX, MOVING_PX = 0.5, 1.0  # Below the first a pixel is left alone; above the second, replaced.
SPARE_PX = 6
TOLERANCE = (0.003, 0.01)  # The operator need be no more exact than the noise, within these bounds.


class TileProblem:
    """`blurred`, (3, h, w), has its top-left pixel at `origin`, (x, y), in the photo.

    Light comes in from beyond the tile, so a margin holds that part of the scene, as unknown. And
    the network knows only centred kernels, so we solve for the scene moved by the mean offset.
    """

    def __init__(self, blurred: Tensor, origin: tuple[int, int], motion: Motion) -> None:
        self.blurred, self.motion = blurred, motion
        _, tall, wide = blurred.shape
        self.first = blurred.new_tensor(origin)
        self.last = self.first + blurred.new_tensor([wide - 1, tall - 1])
        offsets, weights = motion.paths(probes(tall, wide, blurred.device).flatten(0, 1) + self.first)
        self.still = float(offsets.abs().max()) < STILL_PX / 4

        self.moved = centroids(offsets, weights).mean(0).round()
        self.before = (self.moved - offsets.amin((0, 1)).clamp(max=0)).ceil() + SPARE_PX
        after = (offsets.amax((0, 1)).clamp(min=0) - self.moved).ceil() + SPARE_PX
        (left, top), (right, bottom) = self.before.long().tolist(), after.long().tolist()
        self.shape = height, width = _round_up(top + tall + bottom), _round_up(left + wide + right)
        self.margins = [left, width - left - wide, top, height - top - tall]

        points = probes(height, width, blurred.device)
        offsets, weights = self.paths(points.flatten(0, 1))
        maps = torch.cat([streak_channels(offsets, weights), centroids(offsets, weights)], 1)
        maps = maps.expand(points[..., 0].numel(), -1).T.reshape(1, 5, *points.shape[:2])
        maps = F.interpolate(maps, self.shape, mode="bilinear", align_corners=True)
        self.streak, self.drift = maps[:, :3], maps[:, 3:]
        self.lengths = streak_length(self.streak[0].permute(1, 2, 0))

    def paths(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """As `Motion.paths`, in the solver's frame. The margin has the paths of the nearest pixel."""
        offsets, weights = self.motion.paths((points - self.before + self.first).clamp(self.first, self.last))
        return offsets - self.moved, weights

    def observation(self, network: Any, bands: Tensor, gamma: float) -> Observation:
        padded = F.pad(self.blurred[None], self.margins, mode="replicate")
        length = self.lengths.mean()[None]
        tolerance = float(network.noise(bands[None], length).clamp(*TOLERANCE))
        return Observation(
            image=padded,
            start=_warp(padded, -self.drift),
            inside=F.pad(torch.ones_like(self.blurred[None, :1]), self.margins),
            blur=VaryingBlur(self.paths, *self.shape, tolerance, padded.device),
            streak=F.avg_pool2d(self.streak, 2),
            length=length,
            bands=bands[None],
            gamma=bands.new_tensor([gamma]),
        )

    def change(self, estimate: Tensor) -> Tensor:
        """What the solver's `estimate` adds to the tile, (3, h, w)."""
        _, tall, wide = self.blurred.shape
        (left, top), (x, y) = self.before.long().tolist(), (self.before - self.moved).long().tolist()
        reach = self.lengths + (self.drift[0] + self.moved[:, None, None]).abs().sum(0)
        share = ((reach[top : top + tall, left : left + wide] - STILL_PX) / (MOVING_PX - STILL_PX)).clamp(
            0, 1
        )
        return share * (estimate[0, :, y : y + tall, x : x + wide].clamp(0, 1) - self.blurred)


def _round_up(side: int) -> int:
    return STRIDE * math.ceil(side / STRIDE)


def _warp(image: Tensor, offsets: Tensor) -> Tensor:
    if float(offsets.abs().max()) < 0.1:
        return image
    _, _, height, width = image.shape
    points = grid(torch.arange(height, device=image.device), torch.arange(width, device=image.device))
    at = (points.view(1, height, width, 2) + offsets.permute(0, 2, 3, 1) + 0.5) / points.new_tensor(
        [width, height]
    )
    return F.grid_sample(image, 2 * at - 1, padding_mode="border", align_corners=False)
