"""Returning a picture that no step changes without encoding it again."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import av

from restora.heartbeat import heartbeat
from restora.media.video.decoding import MAX_REORDERING
from restora.media.video.demuxing import demux
from restora.media.video.location import boxes_may_hold_location, frames_hold_location
from restora.media.video.reading import frame_step, is_mp4_or_mov, picture_stream
from restora.media.video.seeking import VideoFile
from restora.media.video.writer import ResultWriter

CODECS_HELD = {"mp4": ("h264", "hevc"), "mov": ("h264", "hevc", "prores")}
CHUNK_BYTES = 8_000_000


class PictureCopy:
    """The source's own picture, in a result of the `writer`'s format."""

    def __init__(self, video: VideoFile, writer: ResultWriter) -> None:
        self.video, self.writer = video, writer
        with video.open() as source:
            self.container, self.format = source.format.name, _format_of(source)

    def is_possible(self, codec: str | None, frame_count: int) -> bool:
        """Whether the picture can be copied, given the `codec` that was asked for, if any."""
        video, writer, span = self.video, self.writer, self.writer.span
        own = video.header.codec
        if (
            span.cuts_start
            or span.cuts_end
            or own not in CODECS_HELD[writer.format]
            or codec not in (None, own)
        ):
            return False
        if not writer.keep_location and frames_hold_location(video.first):
            return False
        if self.is_whole_file:
            return True
        # AVI does not say when its frames are shown.
        is_unfit = self.container == "avi" or (video.interlaced and self.format != writer.format)
        return not is_unfit and self._can_remux(frame_count)

    def write(self, path: Path) -> list[str]:
        """Copy the file's bytes if they are the result, and otherwise its packets. Return what was lost."""
        if not self.is_whole_file:
            return self.writer.write(path, self._add_stream, self._packets)
        with self.video.source.open("rb") as source, path.open("wb") as target:
            while chunk := source.read(CHUNK_BYTES):
                heartbeat()
                target.write(chunk)
        return []

    @cached_property
    def is_whole_file(self) -> bool:
        if self.format != self.writer.format or self.writer.keep_location:
            return self.format == self.writer.format
        with self.video.source.open("rb") as file:
            return not self.writer.left_out and not boxes_may_hold_location(file)

    def _add_stream(self, container: Any, source: Any) -> Any:
        original = picture_stream(source, self.video.field)
        stream = container.add_stream_from_template(original, opaque=True)
        stream.codec_context.framerate = self.video.rate
        if self.video.pixel_aspect:
            stream.codec_context.sample_aspect_ratio = self.video.pixel_aspect
        if self.video.header.codec == "hevc":
            # "hvc1" promises that the parameter sets are all in the header, but Apple's players need it.
            stream.codec_context.codec_tag = "hev1" if original.codec_tag == "hev1" else "hvc1"
        elif self.video.header.codec == "prores":
            stream.codec_context.codec_tag = original.codec_tag
        return stream

    def _packets(self) -> Iterator[Any]:
        with self.video.open() as source:
            stream = picture_stream(source, self.video.field)
            every = demux(source, stream, None)
            packets = (packet for packet in every if packet.stream is stream and packet.size)
            # Matroska has no decoding times, and FFmpeg works them out only after the first few packets.
            first: list[Any] = []
            for packet in packets:
                first.append(packet)
                if packet.dts is not None or len(first) > MAX_REORDERING:
                    break
            known = next((packet.dts for packet in first if packet.dts is not None), self.video.first.pts)
            for distance, packet in enumerate(reversed(first)):
                packet.dts = known - distance * frame_step(stream)
            yield from chain(first, packets)

    def _can_remux(self, frame_count: int) -> bool:
        """Whether there is one packet for each frame, with times and a header that an MP4 can hold."""
        count, last = 0, None
        for packet in self._packets():
            if packet.pts is None or packet.dts is None or packet.dts > packet.pts:
                return False
            if last is not None and (packet.dts <= last or packet.has_sidedata("new_extradata")):
                return False
            count, last = count + (packet.pts >= self.video.first.pts), packet.dts
        try:
            self.writer.rehearse(self._add_stream, self._packets)
        except (av.FFmpegError, ValueError):
            return False
        return count == frame_count


def _format_of(source: Any) -> str | None:
    """The format by its extension, or None for any other container. The oldest MOV files state no brand."""
    if not is_mp4_or_mov(source):
        return None
    brand = source.metadata.get("major_brand", "qt")
    return "mov" if brand.startswith("qt") else "3gp" if brand.startswith("3g") else "mp4"
