"""Reads the frames of a video, or of a part of it, starting from any frame."""

import math
import zlib
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, suppress
from copy import copy
from fractions import Fraction
from functools import cached_property
from itertools import chain, dropwhile, islice, takewhile
from typing import Any, NamedTuple

import av
import numpy as np

from restora.errors import InputError
from restora.limits import Limits
from restora.media.upload import Readable
from restora.media.video.conversion import WorkingFormat, chroma_siting
from restora.media.video.decoding import decode
from restora.media.video.deinterlacing import deinterlaced
from restora.media.video.demuxing import demux
from restora.media.video.reading import (
    MIN_SIDE,
    is_mp4_or_mov,
    open_container,
    picture_stream,
    quarter_turns,
    video_header,
)

# A frame this close before a trim's time counts as at it. Matroska and people round times to milliseconds.
TRIM_TOLERANCE_S = 0.00051


class SeekPoint(NamedTuple):
    """A frame's position. With its timestamp and checksum, it can be found by seeking."""

    number: int
    pts: int | None = None
    checksum: int = 0

    @classmethod
    def of(cls, number: int, frame: av.VideoFrame) -> "SeekPoint":
        plane = frame.planes[0]
        rows = np.ndarray((plane.height, plane.line_size), np.uint8, plane)  # type: ignore[arg-type]
        return cls(number, frame.pts, zlib.crc32(rows[:, : plane.width].tobytes()))


class VideoFile:
    """A whole video, or the part of it that `part` chose. Frames are numbered from the part's first."""

    def __init__(self, source: Readable, field: str, limits: Limits) -> None:
        self.source, self.field, self.limits = source, field, limits
        self.header = video_header(source, field, limits)
        with self.open() as container, closing(decode(container, field, limits)) as frames:
            stream = picture_stream(container, field)
            self.first: Any = next(frames)  # The source's, whatever the part.
            self.time_base: Fraction = stream.time_base
            self.rate = Fraction(stream.average_rate or stream.guessed_rate or 30).limit_denominator(100_000)
            self.pixel_aspect: Fraction | None = stream.sample_aspect_ratio
            self.is_indexed = is_mp4_or_mov(container)  # If so, its stated length can be trusted.
            self.profile: str | None = stream.codec_context.profile
            self.siting, self.interlaced = chroma_siting(stream), bool(self.first.interlaced_frame)
        self.turns, self.size = quarter_turns(self.first), (self.first.width, self.first.height)
        aspect = float(self.pixel_aspect or 1) * self.first.width / self.first.height
        self.upright_aspect = 1 / aspect if self.turns % 2 else aspect
        self.start_pts: int = self.first.pts
        self.end_pts: float = math.inf
        self.expected_frames = self.header.frames

    def open(self) -> AbstractContextManager[Any]:
        return open_container(self.source, self.field, self.limits)

    def part(self, start_s: float, end_s: float | None) -> "VideoFile":
        """The frames from `start_s` until before `end_s`, both counted from the source's first frame."""

        def pts_at(seconds: float) -> int:
            return int(self.first.pts + math.ceil(max(seconds - TRIM_TOLERANCE_S, 0) / self.time_base))

        part = copy(self)
        part.expected_frames = self.header.frames_between(start_s, end_s)
        if start_s:
            with closing(part._frames_from(pts_at(start_s))) as frames:
                if (found := next(frames, None)) is None:
                    raise InputError("start_s", f"the {self.field} has no frame at or after {start_s:g} s.")
            part.start_pts = found.pts
        if end_s is not None and not (self.is_indexed and end_s >= self.header.seconds > 0):
            part.end_pts = pts_at(end_s)
            if part.end_pts <= part.start_pts:
                raise InputError("end_s", f"the {self.field} has no frame from {start_s:g} s to {end_s:g} s.")
        return part

    @property
    def start_s(self) -> float:
        return float((self.start_pts - self.first.pts) * self.time_base)

    @property
    def trimmed(self) -> bool:
        return self.start_s > 0 or self.end_pts < math.inf

    @cached_property
    def frames_skipped(self) -> int:
        """The number of the source's frames before the part, which are counted without decoding them."""
        if not self.start_s or self.interlaced:  # A packet may hold only one field, but the rate is constant.
            return round(self.start_s * self.rate)
        with self.open() as container:
            stream, count = picture_stream(container, self.field), 0
            start_s = float(self.start_pts * self.time_base) if self.is_indexed else None
            packets = (x for x in demux(container, stream, start_s) if x.stream is stream)
            for index, packet in enumerate(packets):
                # The index lists the packets that the seek has skipped.
                if not index and start_s is not None:
                    earlier = takewhile(lambda entry, at=packet.pos: entry.pos != at, stream.index_entries)  # type: ignore[misc]
                    count = sum(not entry.is_discard for entry in earlier)
                if packet.dts is not None and packet.dts >= self.start_pts:
                    break
                pts = packet.dts if packet.pts is None else packet.pts
                count += pts is not None and self.first.pts <= pts < self.start_pts
        return count

    def upright(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if self.turns % 2 else size

    def working_format(self, codec: str | None = None, max_side: int | None = None) -> WorkingFormat:
        width, height = self.size
        if max_side and max_side < max(self.size):
            scale = max_side // 2 * 2 / max(self.size)
            width, height = (2 * round(side * scale / 2) for side in self.size)
            if min(width, height) < MIN_SIDE:
                raise InputError(
                    "max_side",
                    f"the frames would be {width} by {height}. They need {MIN_SIDE} pixels a side.",
                )
        return WorkingFormat(self.first, self.siting, (width, height), codec)

    def frames(self, start: SeekPoint = SeekPoint(0)) -> Generator[Any]:  # noqa: B008
        def in_part(frames: Iterator[Any]) -> Iterator[Any]:
            return takewhile(lambda frame: frame.pts < self.end_pts, frames)

        if start.number and start.pts is not None:
            with closing(self._frames_from(start.pts, start.number)) as frames:
                # On a mismatch, the index or timestamps are unreliable, so the frames are counted instead.
                if (found := next(frames, None)) and SeekPoint.of(start.number, found) == start:
                    yield found
                    yield from in_part(frames)
                    return
        with closing(self._frames_from(self.start_pts)) as frames:
            yield from islice(in_part(frames), start.number, None)

    def frames_after(self, seconds: float) -> Generator[Any]:
        """The part's frames from this long after its first, found by one seek."""
        with closing(self._frames_from(self.start_pts + round(seconds / self.time_base))) as frames:
            yield from takewhile(lambda frame: frame.pts < self.end_pts, frames)

    def _frames_from(self, pts: int, before: int = 0) -> Generator[Any]:
        def is_early(frame: Any) -> bool:
            return bool(frame.pts < pts)

        field, limits = self.field, self.limits
        if pts > self.first.pts:
            with (
                self.open() as container,
                closing(decode(container, field, limits, before, pts)) as frames,
            ):
                landed = None
                with suppress(InputError):
                    landed = next(frames)
                if landed and is_early(landed):  # Otherwise the seek has failed, or has gone too far.
                    yield from dropwhile(is_early, deinterlaced(chain([landed], frames)))
                    return
        with (
            self.open() as container,
            closing(decode(container, field, limits)) as frames,
        ):
            yield from dropwhile(is_early, deinterlaced(frames))


def upright_size(source: Readable, field: str, limits: Limits) -> tuple[int, int]:
    """The width and height as shown. The rotation is known only once a frame has been decoded."""
    video = VideoFile(source, field, limits)
    return video.upright(video.size)


class FrameReader:
    """Reads a clip segment by segment. It seeks only when a segment is skipped."""

    def __init__(self, video: VideoFile) -> None:
        self.video, self.frames, self.next_number = video, video.frames(), 0
        self.last: av.VideoFrame | None = None

    def read(self, start: SeekPoint, count: int) -> Generator[av.VideoFrame]:
        """Yield up to `count` frames from `start`, which may be the last frame of the previous read."""
        if self.last and start.number == self.next_number - 1:
            count -= 1
            yield self.last
        elif start.number != self.next_number:
            self.close()
            self.frames, self.next_number = self.video.frames(start), start.number
        for self.last in islice(self.frames, count):  # noqa: B020
            self.next_number += 1
            yield self.last

    def close(self) -> None:
        self.frames.close()
