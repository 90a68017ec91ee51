"""Decoding a video's picture to frames with increasing timestamps."""

import heapq
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import av

from restora.cores import cpu_quota
from restora.errors import InputError
from restora.limits import Limits
from restora.media.video.demuxing import demux
from restora.media.video.reading import frame_step, is_mp4_or_mov, is_transport_stream, picture_stream

# A file with no index counts as truncated if it ends this long before its stated duration. It was set by hand,
# and no calibration is on record.
TRUNCATION_TOLERANCE_S = 0.5
MAX_REORDERING = 16  # H.264 and HEVC show a frame at most this many places from where they store it.
# Decoding starts at least this early, since the first frames after a keyframe lack neighbours.
LEAD_IN_FRAMES = 4
MAX_HELD_PACKETS = 1000  # While skipping, a longer run without a keyframe is decoded instead of held.
MAX_CODEC_THREADS = 16  # FFmpeg's own limit when it chooses.


class _BreaksOffError(Exception):
    pass


def decode(
    container: Any,
    field: str,
    limits: Limits,
    before: int = 0,
    start_pts: int | None = None,
) -> Generator[Any]:
    """Yield the frames from a keyframe before `start_pts`, or else all. `before` frames count as skipped."""
    stream = picture_stream(container, field)
    use_threads(stream)
    count, first, seconds = 0, stream.start_time or 0, 0.0
    try:
        packets = _picture_packets(container, stream, start_pts)
        if start_pts is not None:
            packets = _from_keyframe(packets, start_pts - LEAD_IN_FRAMES * frame_step(stream))
        for frame in timed_frames(packets, stream, is_transport_stream(container)):
            first, count = first if count or start_pts is not None else frame.pts, count + 1
            seconds = float((frame.pts - first) * stream.time_base)
            limits.enforce("max_video_frames", count, field, "the number of frames, at least,")
            limits.enforce(
                "max_video_pixels", frame.width * frame.height, field, "the pixel count of a frame"
            )
            limits.enforce("max_video_s", seconds, field, "the duration in seconds, at least,")
            yield frame
        if not count:
            raise _BreaksOffError
    except (av.FFmpegError, _BreaksOffError) as error:
        cause = "breaks off" if isinstance(error, _BreaksOffError) else "is damaged or breaks off"
        raise InputError(
            field,
            f"the video {cause} after {before + count:,} frames, at {seconds:.2f} s. Send the whole file again.",
        ) from error


def use_threads(stream: Any) -> None:
    stream.thread_type, stream.thread_count = "AUTO", codec_threads()


def codec_threads() -> int:
    """0 lets a codec choose. It would count the machine's cores, whatever the container's quota."""
    quota = cpu_quota()
    return min(quota + 1, MAX_CODEC_THREADS) if quota else 0


def timed_frames(packets: Iterable[Any], stream: Any, skip_damage: bool) -> Iterator[Any]:
    """Decode `packets`, and give every frame a duration and a time that is later than the one before."""
    step, last = frame_step(stream), None
    for frame in _in_display_order(packets, stream, skip_damage):
        if frame.pts is None:
            frame.pts = 0 if last is None else last + step
        elif last is not None and frame.pts <= last:
            # A repeated time moves as little as it can. After a clock has restarted, frames keep their pace.
            frame.pts = last + (step if last - frame.pts > MAX_REORDERING * step else 1)
        last, frame.time_base, frame.duration = frame.pts, stream.time_base, frame.duration or step
        yield frame


def _in_display_order(packets: Iterable[Any], stream: Any, skip_damage: bool) -> Iterator[av.VideoFrame]:
    """Decode, and sort the times of a file that stamps its frames in the order in which it stores them.

    AVI always does, and so do files that were copied from it. Frames are held only until a packet's time steps
    back, which shows that the times are true ones.
    """
    suspect, last_pts = bool(stream.codec_context.has_b_frames), None
    held: deque[av.VideoFrame] = deque()
    times: list[int] = []

    def released(keep: int) -> Iterator[av.VideoFrame]:
        while len(held) > keep:
            frame = held.popleft()
            if frame.pts is not None:
                frame.pts = heapq.heappop(times)
            yield frame

    for packet in packets:
        if packet.pts is not None:
            suspect, last_pts = suspect and (last_pts is None or packet.pts >= last_pts), packet.pts
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if not skip_damage:
                raise
            continue
        for frame in frames:
            frame.pts = frame.dts if frame.pts is None else frame.pts
            if frame.pts is not None:
                heapq.heappush(times, frame.pts)
            held.append(frame)
        yield from released(MAX_REORDERING if suspect else 0)
    yield from released(0)


def _picture_packets(container: Any, stream: Any, start_pts: int | None) -> Iterator[Any]:
    """The picture's packets. A file that turns out to be cut short is an error."""
    start_s = None if start_pts is None else start_pts * stream.time_base
    packets = demux(container, stream, start_s)
    if is_transport_stream(container):
        # It may start and end anywhere, and the packet at a join is flagged as corrupt although it is whole.
        yield from (packet for packet in packets if packet.stream is stream)
        return
    position, end_s = None, 0.0
    for packet in packets:
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end_s = max(end_s, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            if packet.is_corrupt:
                raise _BreaksOffError
            position = packet.pos if packet.size else position
            yield packet
    # An edit list may hide frames, so the frame count cannot show truncation. The last packet's position shows
    # it if the file has an index, and the duration otherwise.
    due_s = ((container.duration or 0) + min(container.start_time or 0, 0)) / av.time_base
    indexed = is_mp4_or_mov(container) and len(stream.index_entries)
    if position != stream.index_entries[-1].pos if indexed else end_s < due_s - TRUNCATION_TOLERANCE_S:
        raise _BreaksOffError


def _from_keyframe(packets: Iterator[Any], pts: int) -> Iterator[Any]:
    """Leave out the packets before the last keyframe that is shown by `pts`."""
    held: list[Any] = []
    for packet in packets:
        if packet.is_keyframe and packet.pts is not None and packet.pts <= pts:
            held.clear()
        held.append(packet)
        if (packet.dts is not None and packet.dts > pts) or len(held) > MAX_HELD_PACKETS:
            break
    yield from held
    held.clear()
    yield from packets
