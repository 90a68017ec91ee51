"""A stack's frames in the result's coordinates: aligned, matched in exposure, and as floats in [0, 1]."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from restora.compute.pixels import normalized, upload
from restora.compute.sizes import sizes_for
from restora.compute.tiling import TILE_SHARE
from restora.tasks.fuse.method.framing import margins
from restora.tasks.fuse.method.placement import Placement
from restora.tasks.fuse.method.survey import StackSurvey, split_alpha
from restora.tasks.fuse.method.warp import warped

FADE_PX = 16  # The widest fade from what a frame covers to what it does not.
SMALL_PIXELS = 26_000_000  # Frames up to this size are processed several at a time.
CLIPPED = 0.975  # JPEG's ringing lowers white by up to a few levels.
# A frame that is darkened less than this keeps its clipped highlights white. In one that is darkened more, they
# may have been of any brightness, and the areas that hold this square count as missing. Both were set by hand.
SLIGHT_GAIN, CLIPPED_AREA = 0.85, np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class PlacedFrames:
    frames: Sequence[np.ndarray]  # May read a frame from the disk each time that it is asked for one.
    placements: list[Placement]
    stack: StackSurvey
    device: torch.device

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def used(self) -> list[int]:
        return [index for index, placement in enumerate(self.placements) if not placement.left_out]

    @property
    def allows_parallel(self) -> bool:
        """Whether several frames may be worked on at once, each in memory as floats."""
        return self.device.type == "cpu" and math.prod(self.stack.shape) <= SMALL_PIXELS

    @property
    def allows_caching(self) -> bool:
        """Whether the stack is small enough for its frames' bands and cues to be cached between passes."""
        most = sizes_for(self.device).kept_stack_pixels
        return len(self) * math.prod(self.stack.shape) <= most * TILE_SHARE.get()

    def planes(self, index: int) -> tuple[Tensor, Tensor | None]:
        """Return the aligned frame, (C, H, W), and its coverage, which fades from 1 to 0 at its edge.

        The coverage is None if the frame covers the whole result.
        """
        (colours, alpha), placement = split_alpha(self.frames[index]), self.placements[index]
        planes = warped(
            upload(colours, self.device),
            placement.matrix,
            lambda rows: _exposed(normalized(rows), placement.gain),
        ).expand(self.stack.colours, -1, -1)
        if alpha is not None:
            opacity = upload(alpha[..., None], self.device)
            planes = torch.cat([planes, warped(opacity, placement.matrix, normalized)])
        elif self.stack.has_alpha:
            planes = torch.cat([planes, torch.ones_like(planes[:1])])
        return planes, self._coverage(_present(colours, alpha, placement.gain), placement.matrix)

    def _coverage(self, present: np.ndarray | None, matrix: np.ndarray | None) -> Tensor | None:
        height, width = self.stack.shape
        coverage = None
        if present is not None:
            fade = upload(cv2.distanceTransform(present.view(np.uint8), cv2.DIST_C, 3), self.device)
            fade = warped(fade.clamp_(max=2 * FADE_PX)[..., None], matrix, lambda rows: rows.movedim(2, 0))[0]
            coverage = fade.sub_(0.5).div_(FADE_PX).clamp_(0, 1)
        if matrix is None:
            return coverage
        x, y = (torch.arange(side, device=self.device) for side in (width, height))
        missed = margins(matrix, self.stack.shape).max(1).tolist()
        for (by_x, by_y, shift), side, margin in zip(matrix.tolist(), (width, height), missed, strict=True):
            if margin > 0.5:
                # A narrow strip gets a narrow fade, which would otherwise blur more than it hides.
                from_middle = (by_x * x + (by_y * y[:, None] + (shift - (side - 1) / 2))).abs_()
                inside = from_middle.sub_(side / 2).div_(-min(2 * margin, FADE_PX)).clamp_(0, 1)
                coverage = inside if coverage is None else inside.clamp_(max=coverage)
        return coverage


def _exposed(planes: Tensor, gain: np.ndarray) -> Tensor:
    for plane, (dark, bright) in zip(planes, gain.tolist(), strict=False):
        factor = dark if dark == bright else plane.mul(bright - dark).add_(dark)
        if SLIGHT_GAIN <= bright < 1:
            whiteness = plane.sub(CLIPPED).clamp_(min=0)
            plane.mul_(factor).add_(whiteness, alpha=(1 - bright) / (1 - CLIPPED))
        elif (dark, bright) != (1, 1):
            plane.mul_(factor).clamp_(max=1)
    return planes


def _present(colours: np.ndarray, alpha: np.ndarray | None, gain: np.ndarray) -> np.ndarray | None:
    """Where a frame shows the scene, or None if it does everywhere.

    Tools that align a stack mark what a frame does not cover as transparent.
    """
    present = np.True_ if alpha is None else alpha > 0
    if darkened := np.flatnonzero(gain[: colours.shape[2], 1] < SLIGHT_GAIN).tolist():
        level = int(CLIPPED * np.iinfo(colours.dtype).max)
        clipped = np.logical_or.reduce([colours[..., channel] > level for channel in darkened])
        present = present & (cv2.morphologyEx(clipped.view(np.uint8), cv2.MORPH_OPEN, CLIPPED_AREA) == 0)
    return None if present.all() else np.asarray(present)
