"""Turning interlaced frames into progressive ones, with the same count and times."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import av


def deinterlaced(frames: Iterable[av.VideoFrame]) -> Iterator[Any]:
    """Each interlaced frame becomes the picture at its first field's time. Other frames pass untouched."""
    source = iter(frames)
    for frame in source:
        if frame.interlaced_frame:
            runs = groupby(chain([frame], source), lambda x: (x.width, x.height, x.format.name))
            for (width, height, format), run in runs:
                yield from _filtered(run, width, height, format)
        else:
            yield frame


def _filtered(frames: Iterable[Any], width: int, height: int, format: str) -> Iterator[av.VideoFrame]:
    graph: Any = None
    frame: Any
    # The filter changes the time base, so the frames' own are kept.
    timings: deque[tuple[Any, ...]] = deque()
    for frame in chain(frames, [None]):
        if graph is None:
            graph = av.filter.Graph()
            source = graph.add_buffer(width=width, height=height, format=format, time_base=frame.time_base)
            bwdif = graph.add("bwdif", "mode=send_frame:deint=interlaced")
            graph.link_nodes(source, bwdif, graph.add("buffersink")).configure()
        if frame is not None:
            timings.append((frame.pts, frame.duration, frame.time_base))
        graph.push(frame)
        while timings:
            try:
                result = graph.pull()
            except (av.BlockingIOError, av.EOFError):
                break
            result.time_base = timings[0][2]
            result.pts, result.duration, _ = timings.popleft()
            yield result
