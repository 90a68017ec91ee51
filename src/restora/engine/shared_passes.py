"""Runs the analyses of a chain's steps side by side, so that their passes over a clip share one decoding."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

import av

from restora.media.video.seeking import FrameReader, SeekPoint

Result = TypeVar("Result")

MAX_LEAD = 8  # The most frames by which one analysis may be ahead of another. They are held in memory.


class Abandoned(Exception):
    """Another analysis has failed, and its error is the one to report."""


@dataclass
class _Segment:
    """The frames of one segment, as several analyses read them."""

    frames: Iterator[av.VideoFrame]
    unread: list[deque[av.VideoFrame]]  # For each analysis that is still reading.
    is_decoding: bool = False
    has_ended: bool = False


@dataclass
class _Request:
    start: SeekPoint
    count: int
    unread: deque[av.VideoFrame] = field(default_factory=deque)
    segment: _Segment | None = None


class SharedPasses:
    """Each analysis has a thread. A segment is decoded once every analysis is waiting for one, or has ended.

    The earliest segment that is asked for goes first, so analyses that resume at different checkpoints, or start
    a pass at different times, fall into step.
    """

    def __init__(self, reader: FrameReader) -> None:
        self.reader, self.changed = reader, threading.Condition()
        self.busy = 0  # The analyses that are neither waiting for another nor done.
        self.requests: list[_Request] = []
        self.found: dict[str, Any] = {}
        self.waiting_for: dict[str, int] = {}  # By the name of what is being found.
        self.error: BaseException | None = None

    def run(self, analyses: Sequence[Callable[[], Result]]) -> list[Result]:
        results: dict[int, Result] = {}

        def work(index: int) -> None:
            try:
                results[index] = analyses[index]()
            except BaseException as error:
                self._fail(error)
            with self.changed:
                self._pause()

        self.busy = len(analyses)
        threads = [threading.Thread(target=copy_context().run, args=(work, x)) for x in range(len(analyses))]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                try:
                    thread.join()
                except KeyboardInterrupt as interrupt:
                    self._fail(interrupt)
        if self.error:
            raise self.error
        return [results[index] for index in range(len(analyses))]

    def once(self, name: str, find: Callable[[], Result]) -> Result:
        """The first analysis that asks for `name` finds it, and the others wait for that."""
        with self.changed:
            if name in self.waiting_for:
                self.waiting_for[name] += 1
                self._pause()
                self._wait(lambda: name in self.found)
            if name in self.found:
                return self.found[name]
            self.waiting_for[name] = 0
        result = find()
        with self.changed:
            self.found[name] = result
            self.busy += self.waiting_for.pop(name)
            self.changed.notify_all()
        return result

    def read(self, start: SeekPoint, count: int) -> Generator[av.VideoFrame]:
        """As `FrameReader.read`."""
        with self.changed:
            self.requests.append(request := _Request(start, count))
            self._pause()
            self._wait(lambda: request.segment)
        segment = request.segment
        assert segment
        try:
            while (frame := self._next(segment, request.unread)) is not None:
                yield frame
        finally:
            with self.changed:
                segment.unread = [unread for unread in segment.unread if unread is not request.unread]
                self.changed.notify_all()

    def _next(self, segment: _Segment, unread: deque[av.VideoFrame]) -> av.VideoFrame | None:
        def may_decode() -> bool:
            return not segment.is_decoding and max(map(len, segment.unread)) < MAX_LEAD

        with self.changed:
            self._wait(lambda: unread or segment.has_ended or may_decode())
            if unread or segment.has_ended:
                self.changed.notify_all()
                return unread.popleft() if unread else None
            segment.is_decoding = True
        frame = next(segment.frames, None)
        with self.changed:
            segment.is_decoding, segment.has_ended = False, frame is None
            for other in segment.unread:
                if other is not unread and frame is not None:
                    other.append(frame)
            self.changed.notify_all()
        return frame

    def _pause(self) -> None:
        """Count an analysis as no longer busy. If it was the last, start the next segment."""
        self.busy -= 1
        if self.busy or not self.requests or self.error:
            return
        first = min(self.requests, key=lambda request: request.start.number)
        readers = [request for request in self.requests if request.start.number == first.start.number]
        self.requests = [request for request in self.requests if request.start.number != first.start.number]
        segment = _Segment(self.reader.read(first.start, first.count), [x.unread for x in readers])
        for request in readers:
            request.segment = segment
        self.busy = len(readers)
        self.changed.notify_all()

    def _wait(self, condition: Callable[[], object]) -> None:
        self.changed.wait_for(lambda: self.error or condition())
        if self.error:
            raise Abandoned

    def _fail(self, error: BaseException) -> None:
        with self.changed:
            self.error = self.error or error
            self.changed.notify_all()
