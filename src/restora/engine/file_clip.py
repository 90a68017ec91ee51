"""The video driver's first pass: scanning a file in segments, each of which is a checkpoint."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import av
import numpy as np

from restora.engine.checkpoints import Checkpoints, checkpointed
from restora.engine.clip import Findings, ScanSegment, Timeline
from restora.engine.context import Progress, RunContext
from restora.media.gyro.gpmf import embedded_gyro
from restora.media.gyro.log import GyroLog
from restora.media.video.seeking import FrameReader, SeekPoint, VideoFile


@dataclass(frozen=True)
class FileFrame:
    video: VideoFile
    decoded: av.VideoFrame

    @property
    def turns(self) -> int:
        return self.video.turns

    def luma(self) -> np.ndarray:
        return self.video.luma_of(self.decoded)


@dataclass(frozen=True)
class FrameIndex:
    """The times and the segments of a file's frames. Every scan finds these as a by-product."""

    times: np.ndarray  # Each frame's time in seconds.
    damaged: np.ndarray  # Whether the decoder reported each frame as corrupt.
    segments: list[SeekPoint]  # The first frame of each segment.


class FileClip:
    """A `Clip` that is decoded as it is scanned."""

    def __init__(
        self, video: VideoFile, segment_frames: int, checkpoints: Checkpoints, progress: Progress
    ) -> None:
        self.video, self.segment_frames = video, segment_frames
        self.checkpoints, self.progress = checkpoints, progress
        self.turns, self.upright_width = video.turns, video.upright_width
        self.upright_aspect = video.upright_aspect
        size = (video.first.width, video.first.height)
        self.source_size = self.working_size = size[::-1] if video.turns % 2 else size
        self.start_s, self.trimmed, self.first_frame = 0.0, False, 0
        self._index: FrameIndex | None = None

    def scan(
        self, context: RunContext, name: str, measure: ScanSegment, progress: Progress
    ) -> list[Findings]:
        return self._scan(context.checkpointed, name, measure, progress)

    def index(self) -> FrameIndex:
        if self._index is None:
            self._scan(partial(checkpointed, self.checkpoints), "index", _count, self.progress)
        assert self._index
        return self._index

    def timeline(self) -> Timeline:
        index = self.index()
        return Timeline(index.times, [start.number for start in index.segments])

    def embedded_gyro(self) -> GyroLog | None:
        return embedded_gyro(self.video.source, self.video.field, self.video.limits)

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
                segment = partial(self._segment, reader, starts[-1], measure, before, progress)
                parts.append(checkpoint(f"{name}-{starts[-1].number}", segment))
                starts += [SeekPoint(*point) for point in parts[-1]["following"].tolist()]
        if self._index is None:  # The first scan fixes the segments that are rendered.
            times, damaged = (np.concatenate([part[key] for part in parts]) for key in ("times", "damaged"))
            self._index = FrameIndex(times, damaged, starts)
        return parts

    def _segment(
        self,
        reader: FrameReader,
        start: SeekPoint,
        measure: ScanSegment,
        before: Findings | None,
        progress: Progress,
    ) -> dict[str, Any]:
        times: list[float] = []
        damaged: list[bool] = []
        following: list[SeekPoint] = []  # The next segment's first frame, unless this segment is the last.

        def frames() -> Iterator[FileFrame]:
            for frame in reader.read(start, self.segment_frames + 1):
                if len(times) == self.segment_frames:
                    following.append(SeekPoint.of(start.number + len(times), frame))
                else:
                    times.append(frame.time)
                    damaged.append(frame.is_corrupt)
                progress(min((start.number + len(times)) / max(self.video.header.frames, 1), 1))
                yield FileFrame(self.video, frame)

        found = measure(frames(), before)
        return {**found, "times": times, "damaged": damaged, "following": following}


def _count(frames: Iterator[object], before: Findings | None) -> dict[str, int]:
    return {"count": sum(1 for _ in frames)}
