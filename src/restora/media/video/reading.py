"""Opening video files, and reading their headers."""

import math
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np

from restora.errors import InputError
from restora.limits import Limits
from restora.media.upload import Readable
from restora.tasks.extensions import STILL_BRANDS

READABLE = "MP4, MOV or WebM"
# These stop an upload from acting as a playlist, or making a demuxer open other files or URLs.
DEMUXER_RESTRICTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts",
    "protocol_whitelist": "none",
    "enable_drefs": "0",
}
MIN_SIDE = 16
# A file that states no length is measured on its first packets, up to this many or this many bytes.
SAMPLE_PACKETS, SAMPLE_BYTES = 300, 16_000_000
# A transport stream's stated length is the difference of its last and first times, which is wrong if its clock
# jumps. It is doubted if the file's size suggests a length that is this many times shorter or longer.
DOUBTED_SHORTER, DOUBTED_LONGER = 4, 1.5


@dataclass(frozen=True)
class VideoHeader:
    width: int  # As stored.
    height: int
    frames: int  # Perhaps an estimate.
    seconds: float
    codec: str
    stated: bool  # Whether the file states its length. If not, that is estimated from the file's size.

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
    """This may use up the container's first packets."""
    stream = picture_stream(container, field)
    limits.enforce("max_video_pixels", stream.width * stream.height, field, "the pixel count of a frame")
    seconds, rate = _seconds(container, stream), float(stream.guessed_rate or 30)
    frames = stream.frames or round(seconds * rate)
    # A fragmented file counts only its first fragment, but its index has them all.
    if is_mp4_or_mov(container):
        frames = max(frames, len(stream.index_entries))
    stated = frames > 0
    if not stated or is_transport_stream(container):
        estimate = _frames_by_size(container, stream)
        if not frames / DOUBTED_SHORTER <= estimate <= frames * DOUBTED_LONGER:
            frames, seconds, stated = estimate, estimate / rate, False
    if stated:  # Decoding enforces the limits too, so a wrong estimate refuses nothing.
        limits.enforce("max_video_frames", frames, field, "the number of frames")
        limits.enforce("max_video_s", seconds, field, "the duration in seconds")
    codec = stream.codec_context.codec.canonical_name
    header = VideoHeader(stream.width, stream.height, frames, seconds, codec, stated)
    if min(header.width, header.height) < MIN_SIDE:
        raise InputError(
            field, f"its frames are {header.width} by {header.height}. They need {MIN_SIDE} pixels a side."
        )
    return header


def picture_stream(container: Any, field: str) -> Any:
    streams = [x for x in container.streams.video if not x.disposition & av.stream.Disposition.attached_pic]
    # The tiles of a photo in MP4's container look like streams.
    if not streams or container.metadata.get("major_brand", "").encode(errors="replace") in STILL_BRANDS:
        raise InputError(field, f"the file has no video stream. Send {READABLE} with a picture.")
    if streams[0].codec_context is None:
        raise InputError(field, "its video is in a codec that cannot be read. Send H.264, HEVC or VP9.")
    return streams[0]


def select_tracks(container: Any, indices: Container[int]) -> None:
    """Make the demuxer skip every other track."""
    for stream in container.streams:
        stream.discard = av.stream.Discard.default if stream.index in indices else av.stream.Discard.all


def is_transport_stream(container: Any) -> bool:
    return bool(container.format.name == "mpegts")


def is_mp4_or_mov(container: Any) -> bool:
    return "mov" in container.format.name


def frame_step(stream: Any) -> int:
    """A frame's usual duration, in the stream's time base."""
    return max(round(1 / (Fraction(stream.guessed_rate or 30) * stream.time_base)), 1)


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


def _frames_by_size(container: Any, stream: Any) -> int:
    """The number of frames: exact for a short file, and otherwise scaled from the bytes that the first take."""
    count = 0
    with suppress(av.FFmpegError):  # Damage is reported when the video is decoded.
        for packet in container.demux(stream):
            if packet.pos and count and (count >= SAMPLE_PACKETS or packet.pos >= SAMPLE_BYTES):
                return math.ceil(count * container.size / packet.pos)
            count += bool(packet.size)
    return count
