"""Frames whose missing parts are filled from other frames.

A coarse band reaches far, so whatever lay in a missing part, such as the black under a transparent border,
would otherwise tint the picture beside it.
"""

from threading import Lock

import torch
from torch import Tensor

from restora.compute.pixels import normalized, quantized
from restora.tasks.fuse.method.placed import PlacedFrames


class FilledFrames:
    def __init__(self, frames: PlacedFrames) -> None:
        self.frames, self.lock = frames, Lock()
        self.backdrop: Tensor | None = None  # (H, W, C), as integers to save memory.

    def planes(self, index: int) -> tuple[Tensor, Tensor | None]:
        """What `PlacedFrames.planes` gives, with the colours filled in where the coverage is 0."""
        planes, coverage = self.frames.planes(index)
        if coverage is not None:
            with self.lock:
                if self.backdrop is None:
                    self.backdrop = self._make_backdrop()
            planes, missing = planes.contiguous(), coverage.sign().neg_().add_(1)
            for plane, stored in zip(planes, self.backdrop.split(1, 2), strict=False):
                plane.lerp_(normalized(stored)[0], missing)
        return planes, coverage

    def _make_backdrop(self) -> Tensor:
        """The frame that sets the framing, with any holes of its own filled from the next frames."""
        frames = self.frames
        first, *others = sorted(frames.used, key=lambda index: frames.placements[index].offset_px)
        planes, coverage = frames.planes(first)
        for index in others:
            if coverage is None or coverage.all():
                break
            more, covered = frames.planes(index)
            if covered is None:
                covered = torch.ones_like(coverage)
            planes = planes.where(coverage.sign() >= covered.sign(), more)
            coverage = coverage.maximum(covered)
        return quantized(planes[: frames.stack.colours], frames.stack.dtype)
