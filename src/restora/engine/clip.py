"""A clip, as a step sees it while it makes its plan."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from restora.engine.context import Progress, RunContext
from restora.engine.frames import VideoFrame
from restora.media.gyro.log import GyroLog


class ScannedFrame(Protocol):
    """A decoded frame. It is converted only when asked, which may be on another thread."""

    @property
    def turns(self) -> int:
        """The quarter turns anticlockwise that make it upright."""

    def luma(self) -> np.ndarray:
        """At the working size, as uint8, or as uint16 on a scale of 10 bits."""

    def converted(self) -> VideoFrame: ...


Found = TypeVar("Found")
Findings = dict[str, np.ndarray]
# A function that measures one segment. It is given the segment's frames followed by the next segment's first
# frame, and its own findings for the previous segment.
ScanSegment = Callable[[Iterator[ScannedFrame], Findings | None], Mapping[str, Any]]


@dataclass(frozen=True)
class Timeline:
    times: np.ndarray  # Each frame's time in seconds.
    segment_starts: list[int]  # The number of each segment's first frame.


class Clip(Protocol):
    turns: int  # The quarter turns anticlockwise that make a frame upright.
    # Upright (width, height) in stored pixels. The caller's coordinates refer to the source's, and frames have
    # the working size, which `max_side` may make smaller.
    source_size: tuple[int, int]
    working_size: tuple[int, int]
    upright_width: int  # The source's.
    upright_aspect: float  # Width over height, as it is shown.
    start_s: float  # The time from the source's first frame to this clip's, which is 0 without a trim.
    trimmed: bool  # Whether the source may have frames before or after this clip's.
    frame_rate: float  # The average.
    expected_frames: int  # From the header, so perhaps an estimate.

    @property
    def first_frame(self) -> int:
        """The number in the source of this clip's frame 0. In a trimmed clip, finding it may cost a pass."""

    def scan(
        self, context: RunContext, name: str, measure: ScanSegment, progress: Progress
    ) -> list[Findings]:
        """Pass over the clip, and return what `measure` finds in each segment. Each is a checkpoint."""

    def excerpts(self, count: int, length: int) -> Iterator[Iterator[ScannedFrame]]:
        """Up to `count` runs of up to `length` consecutive frames, spread evenly over the clip by seeking.

        They do not overlap, and each must be used before the next is taken. Their frames' numbers are estimates.
        """

    def shared(self, name: str, context: RunContext, find: Callable[[RunContext], Found]) -> Found:
        """What `find` gives. In a chain it runs once, for whichever step asks for `name` first."""

    def timeline(self) -> Timeline:
        """Return the frames' times. This costs a pass over the clip, unless it has already been scanned."""

    def embedded_gyro(self) -> GyroLog | None: ...


def excerpt_starts(frame_count: int, count: int, length: int) -> list[int]:
    """Each excerpt lies in the middle of its share of the clip. Those of a short clip follow each other."""
    if frame_count <= count * length:
        return list(range(0, max(frame_count, 1), length))
    return [int((index + 0.5) * frame_count / count - length / 2) for index in range(count)]


class MemoryClip:
    """A `Clip` of upright frames with square pixels, held in memory as one segment."""

    start_s, trimmed, first_frame = 0.0, False, 0

    def __init__(self, frames: Sequence[VideoFrame]) -> None:
        height, width = frames[0].luma().shape
        self.frames, self.turns, self.upright_width, self.upright_aspect = frames, 0, width, width / height
        self.source_size = self.working_size = (width, height)
        self.expected_frames, span_s = len(frames), frames[-1].time - frames[0].time
        self.frame_rate = (len(frames) - 1) / span_s if span_s > 0 else 30.0

    def scan(
        self, context: RunContext, name: str, measure: ScanSegment, progress: Progress
    ) -> list[Findings]:
        return [context.checkpointed(f"{name}-0", lambda: measure(iter(self.frames), None))]

    def excerpts(self, count: int, length: int) -> Iterator[Iterator[ScannedFrame]]:
        for start in excerpt_starts(len(self.frames), count, length):
            yield iter(self.frames[start : start + length])

    def shared(self, name: str, context: RunContext, find: Callable[[RunContext], Found]) -> Found:
        return find(context)

    def timeline(self) -> Timeline:
        return Timeline(np.array([frame.time for frame in self.frames]), [0])

    def embedded_gyro(self) -> GyroLog | None:
        return None
