"""Reading video files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np

from restora.errors import InputError
from restora.limits import Limits
from restora.media.upload import Readable

READABLE = "MP4, MOV or WebM"
# These stop an upload from acting as a playlist, or making a demuxer open other files or URLs.
DEMUXER_RESTRICTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts",
    "protocol_whitelist": "none",
    "enable_drefs": "0",
}
STILL_BRANDS = ("heic", "heix", "mif1", "avif")  # Photos in MP4's container, whose tiles look like streams.
MIN_SIDE = 16
# A file with no index counts as truncated if it ends this long before its stated duration. It was set by hand,
# and no calibration is on record.
TRUNCATION_TOLERANCE_S = 0.5


@dataclass(frozen=True)
class VideoHeader:
    width: int  # As stored.
    height: int
    frames: int  # Perhaps an estimate.
    seconds: float
    codec: str

    def frames_between(self, start_s: float, end_s: float | None) -> int:
        """About how many frames a trim keeps."""
        if not self.seconds:
            return self.frames
        kept_s = min(end_s or self.seconds, self.seconds) - start_s
        return max(round(self.frames * kept_s / self.seconds), 1)


@contextmanager
def open_container(source: Readable, field: str, limits: Limits) -> Iterator[Any]:
    # Finding the streams may decode a frame, so the decoders are told the limit too.
    options = {"max_pixels": str(min(2 * limits.max_video_pixels, 2**31 - 1))}
    with source.open("rb") as file:
        try:
            container = av.open(
                file, "r", options=options, container_options=DEMUXER_RESTRICTIONS, metadata_errors="ignore"
            )
        except (av.FFmpegError, OSError, ValueError) as error:
            file.seek(4)
            if file.read(4) == b"ftyp":
                cause = f"the file breaks off at byte {file.seek(0, os.SEEK_END):,}, before its index. Send all of it."
            else:
                cause = f"this is not a video, or its header is damaged. Send {READABLE}."
            raise InputError(field, cause) from error
        with container:
            yield container


def video_header(source: Readable, field: str, limits: Limits) -> VideoHeader:
    with open_container(source, field, limits) as container:
        return header_of(container, field, limits)


def header_of(container: Any, field: str, limits: Limits) -> VideoHeader:
    stream = picture_stream(container, field)
    seconds = _seconds(container, stream)
    frames = stream.frames or round(seconds * float(stream.guessed_rate or 30))
    header = VideoHeader(
        stream.width, stream.height, frames, seconds, stream.codec_context.codec.canonical_name
    )
    limits.enforce("max_video_pixels", header.width * header.height, field, "the pixel count of a frame")
    limits.enforce("max_video_frames", header.frames, field, "the number of frames")
    limits.enforce("max_video_s", header.seconds, field, "the duration in seconds")
    if min(header.width, header.height) < MIN_SIDE:
        raise InputError(
            field, f"its frames are {header.width} by {header.height}. They need {MIN_SIDE} pixels a side."
        )
    return header


def picture_stream(container: Any, field: str) -> Any:
    streams = [x for x in container.streams.video if not x.disposition & av.stream.Disposition.attached_pic]
    if not streams or container.metadata.get("major_brand") in STILL_BRANDS:
        raise InputError(field, f"the file has no video stream. Send {READABLE} with a picture.")
    if streams[0].codec_context is None:
        raise InputError(field, "its video is in a codec that cannot be read. Send H.264, HEVC or VP9.")
    return streams[0]


def decode(container: Any, field: str, limits: Limits, before: int = 0) -> Iterator[av.VideoFrame]:
    """Yield every frame, with increasing timestamps. After a seek, `before` is the number skipped."""
    stream = picture_stream(container, field)
    stream.thread_type = "AUTO"
    step = max(round(1 / (Fraction(stream.guessed_rate or 30) * stream.time_base)), 1)
    count, position, first, last, end_s = 0, None, stream.start_time or 0, 0, 0.0

    def broken(cause: str) -> InputError:
        reached = float((last - first) * stream.time_base) if count else 0
        return InputError(
            field,
            f"the video {cause} after {before + count:,} frames, at {reached:.2f} s. Send the whole file again.",
        )

    try:
        for packet in container.demux():
            if packet.pts is not None:
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not stream:
                continue
            if packet.is_corrupt:
                raise broken("breaks off")
            position = packet.pos if packet.size else position
            for frame in packet.decode():
                if frame.pts is None:
                    frame.pts = last + step if count else 0
                frame.pts = last = max(frame.pts, last + 1) if count else frame.pts
                first, count = first if count or before else last, count + 1
                frame.time_base = stream.time_base
                limits.enforce("max_video_frames", count, field, "the number of frames, at least,")
                limits.enforce(
                    "max_video_pixels", frame.width * frame.height, field, "the pixel count of a frame"
                )
                seconds = float((last - first) * stream.time_base)
                limits.enforce("max_video_s", seconds, field, "the duration in seconds, at least,")
                yield frame
    except av.FFmpegError as error:
        raise broken("is damaged or breaks off") from error
    # An edit list may hide frames, so the frame count cannot show truncation. The last packet's position shows
    # it if the file has an index, and the duration otherwise.
    due_s = (container.duration or 0) / av.time_base + min(container.start_time or 0, 0) / av.time_base
    indexed = "mov" in container.format.name and len(stream.index_entries)
    if not count or (
        position != stream.index_entries[-1].pos if indexed else end_s < due_s - TRUNCATION_TOLERANCE_S
    ):
        raise broken("breaks off")


def quarter_turns(frame: av.VideoFrame) -> int:
    """The number of anticlockwise quarter turns that display the frame upright."""
    return round(frame.rotation / 90) % 4


def planes_of(frame: av.VideoFrame) -> list[np.ndarray]:
    """Views of a planar frame's planes."""
    kind = np.dtype(np.uint8 if frame.format.components[0].bits <= 8 else np.uint16)
    return [
        np.frombuffer(cast(bytes, plane), kind, plane.height * plane.line_size // kind.itemsize).reshape(
            plane.height, -1
        )[:, : plane.width]
        for plane in frame.planes
    ]


def _seconds(container: Any, stream: Any) -> float:
    return (
        float(stream.duration * stream.time_base)
        if stream.duration
        else (container.duration or 0) / av.time_base
    )
