"""The video driver's first pass: scanning a file in segments, each of which is a checkpoint."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import av
import numpy as np

from restora.engine.checkpoints import Checkpoints, checkpointed
from restora.engine.clip import Findings, Found, ScanSegment, Timeline, excerpt_starts
from restora.engine.context import Progress, RunContext
from restora.engine.frames import VideoFrame
from restora.engine.shared_passes import SharedPasses
from restora.media.gyro.gpmf import embedded_gyro
from restora.media.gyro.log import GyroLog
from restora.media.video.conversion import WorkingFormat
from restora.media.video.seeking import FrameReader, SeekPoint, VideoFile
from restora.media.video.skipping import FrameSkipper


@dataclass(frozen=True)
class FileFrame:
    video: VideoFile
    working: WorkingFormat
    number: int
    decoded: av.VideoFrame

    @property
    def turns(self) -> int:
        return self.video.turns

    def luma(self) -> np.ndarray:
        return self.working.planes(self.decoded)[0]

    def converted(self) -> VideoFrame:
        frame, working = self.decoded, self.working
        return VideoFrame(working.planes(frame), self.number, frame.time, self.turns, frame, working.colour)


@dataclass(frozen=True)
class FrameIndex:
    """The times and the segments of a file's frames. Every scan finds these as a by-product."""

    times: np.ndarray  # Each frame's time in seconds.
    damaged: np.ndarray  # Whether the decoder reported each frame as corrupt.
    segments: list[SeekPoint]  # The first frame of each segment.
    end_s: float  # The time at which the last frame ends.


class FileClip:
    """A `Clip` that is decoded as it is scanned."""

    def __init__(
        self,
        video: VideoFile,
        working: WorkingFormat,
        segment_frames: int,
        checkpoints: Checkpoints,
        progress: Progress,
    ) -> None:
        self.video, self.working, self.segment_frames = video, working, segment_frames
        self.checkpoints, self.progress = checkpoints, progress
        self.source_size, self.working_size = video.upright(video.size), video.upright(working.size)
        self.upright_width, self.upright_aspect = self.source_size[0], video.upright_aspect
        self.turns = video.turns
        self.start_s, self.trimmed = video.start_s, video.trimmed
        self.frame_rate, self.expected_frames = float(video.rate), video.expected_frames
        self._index: FrameIndex | None = None
        self._passes: SharedPasses | None = None

    @property
    def first_frame(self) -> int:
        return self.video.frames_skipped

    def scan(
        self, context: RunContext, name: str, measure: ScanSegment, progress: Progress
    ) -> list[Findings]:
        return self._scan(context.checkpointed, name, measure, progress)

    def excerpts(self, count: int, length: int) -> Iterator[Iterator[FileFrame]]:
        with closing(FrameSkipper(self.video)) as reader:
            for start in excerpt_starts(self.expected_frames, count, length):
                if (frames := reader.frames_from(start)) is None:
                    return
                numbered = enumerate(islice(frames, length), start)
                yield (FileFrame(self.video, self.working, *pair) for pair in numbered)

    def shared(self, name: str, context: RunContext, find: Callable[[RunContext], Found]) -> Found:
        # The checkpoints must have the same names whichever step comes first.
        return self._once(name, partial(find, replace(context, position=0)))

    def side_by_side(self, analyses: Sequence[Callable[[], Found]]) -> list[Found]:
        """Run analyses of this clip so that their passes share one decoding."""
        with closing(FrameReader(self.video)) as reader:
            self._passes = SharedPasses(reader)
            try:
                return self._passes.run(analyses)
            finally:
                self._passes = None

    def index(self) -> FrameIndex:
        if self._index is None:
            checkpoint = partial(checkpointed, self.checkpoints)
            self._once("index", partial(self._scan, checkpoint, "index", _count, self.progress))
        assert self._index
        return self._index

    def timeline(self) -> Timeline:
        index = self.index()
        return Timeline(index.times, [start.number for start in index.segments])

    def embedded_gyro(self) -> GyroLog | None:
        return embedded_gyro(self.video.source, self.video.field, self.video.limits)

    def _once(self, name: str, find: Callable[[], Found]) -> Found:
        return self._passes.once(name, find) if self._passes else find()

    def _scan(
        self,
        checkpoint: Callable[[str, Callable[[], Mapping[str, Any]]], Findings],
        name: str,
        measure: ScanSegment,
        progress: Progress,
    ) -> list[Findings]:
        parts: list[Findings] = []
        starts = [SeekPoint(0)]
        with closing(FrameReader(self.video)) as reader:
            while len(parts) < len(starts):
                before = parts[-1] if parts else None
                segment = partial(
                    self._segment, self._passes or reader, starts[-1], measure, before, progress
                )
                parts.append(checkpoint(f"{name}-{starts[-1].number}", segment))
                starts += [SeekPoint(*point) for point in parts[-1]["following"].tolist()]
        if self._index is None:  # The first scan fixes the segments that are rendered.
            times, damaged = (np.concatenate([part[key] for part in parts]) for key in ("times", "damaged"))
            self._index = FrameIndex(times, damaged, starts, float(parts[-1]["ends"][-1]))
        return parts

    def _segment(
        self,
        reader: FrameReader | SharedPasses,
        start: SeekPoint,
        measure: ScanSegment,
        before: Findings | None,
        progress: Progress,
    ) -> dict[str, Any]:
        times: list[float] = []
        ends: list[float] = []
        damaged: list[bool] = []
        following: list[SeekPoint] = []  # The next segment's first frame, unless this segment is the last.

        def frames() -> Iterator[FileFrame]:
            for number, frame in enumerate(decoded, start.number):
                if len(times) == self.segment_frames:
                    following.append(SeekPoint.of(number, frame))
                else:
                    times.append(frame.time)
                    ends.append(frame.time + float(frame.duration * self.video.time_base))
                    damaged.append(frame.is_corrupt)
                progress(min((start.number + len(times)) / max(self.video.expected_frames, 1), 1))
                yield FileFrame(self.video, self.working, number, frame)

        with closing(reader.read(start, self.segment_frames + 1)) as decoded:
            found = measure(frames(), before)
        return {**found, "times": times, "ends": ends[-1:], "damaged": damaged, "following": following}


def _count(frames: Iterator[object], before: Findings | None) -> dict[str, int]:
    return {"count": sum(1 for _ in frames)}
