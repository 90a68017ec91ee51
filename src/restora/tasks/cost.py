"""How much work a job is, estimated from its fields and its files' headers.

Work is counted in seconds on the two cores of docs/speed.md. It decides a job's queue and its turn there, so
the ratios between jobs matter more than the seconds do.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

JOB_S = 0.02  # What the smallest job takes.
# Networks and codecs work on blocks, so a thinner frame costs as much as one with a side of this length.
SHORTEST_SIDE = 64


@dataclass(frozen=True)
class Extent:
    """The size of a job's first input."""

    width: int
    height: int
    frames: int = 1
    seconds: float = 0.0  # A video's duration, if its header states one.

    @property
    def megapixels(self) -> float:
        return self.width * self.height * self.frames / 1e6


@dataclass(frozen=True)
class Cost:
    """A task's rates. A task whose work depends on its fields overrides `frame_work_s`."""

    megapixel_s: float = 0.04
    frame_s: float = 0.01  # What each frame takes, however small it is.
    quick_s: float = 5.0  # A job with more work than this goes to the long queue.

    def work_s(self, params: Any, files: Collection[str], extent: Extent) -> float:
        """The work of a job with these fields, the file fields named in `files`, and this input."""
        frame = replace(extent, frames=1)
        return JOB_S + extent.frames * (self.frame_s + self.frame_work_s(params, files, frame))

    def frame_work_s(self, params: Any, files: Collection[str], frame: Extent) -> float:
        return self.megapixel_s * max(frame.width, SHORTEST_SIDE) * max(frame.height, SHORTEST_SIDE) / 1e6
