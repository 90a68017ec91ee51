"""Writes an MP4 or MOV with a picture and the source's other tracks, tags, chapters and timecode."""

import heapq
import io
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av

from restora.heartbeat import heartbeat
from restora.media.video.audio import (
    AudioTrack,
    ConvertedAudio,
    CopiedAudio,
    FormatChangeError,
    ways_to_write,
)
from restora.media.video.demuxing import MAX_GAP_S, demux, seconds_of, shift
from restora.media.video.location import is_telemetry
from restora.media.video.reading import is_mp4_or_mov, picture_stream
from restora.media.video.seeking import VideoFile
from restora.media.video.span import Span
from restora.media.video.subtitles import TIMED_TEXT, SubtitleTrack, codec_of, read_cues
from restora.media.video.tags import chapters_in, describe_like, file_tags, timecode_tags

AddPicture = Callable[[Any, Any], Any]  # Adds the picture's stream to an output, given the open source.

# Sound that starts less than this before the picture is an encoder's priming, so the picture sets time zero.
MAX_PRIMING_S = Fraction(1, 10)
REHEARSED_PACKETS = 8
# With "unofficial", a copied stream keeps its Dolby Vision, spherical and stereoscopic boxes. Edit lists are in
# the movie's time scale, whose default of milliseconds is too coarse for a cut.
MUXER_OPTIONS = {"strict": "unofficial", "movie_timescale": "90000"}


class ResultWriter:
    """Decides how each track is written by trying it in the muxer, so that none can fail after the rendering.

    `end_s` is the end of the last frame, on the source's clock.
    """

    def __init__(
        self, video: VideoFile, end_s: float, format: str, wants_pcm: bool, keep_location: bool
    ) -> None:
        self.video, self.format, self.keep_location = video, format, keep_location
        self.left_out: list[str] = []
        self.audio: dict[
            int, str | None
        ] = {}  # The encoder for each kept track, by its index. None is a copy.
        with video.open() as source:
            self.span = _span(video, source, Fraction(end_s).limit_denominator(10**9))
            self.cues = read_cues(source)
            picture = picture_stream(source, video.field)
            for track in source.streams:
                if track is not picture and (reason := self._plan(source, track, wants_pcm)):
                    self.left_out.append(f"Track {track.index} ({_name_of(track)}) was left out: {reason}.")

    def rehearse(self, add_picture: AddPicture, packets: Iterable[Any]) -> None:
        """Write the file's header, a few packets of each track and its index, to memory."""
        self._write(io.BytesIO(), {}, add_picture, packets, REHEARSED_PACKETS)

    def write(self, path: Path, add_picture: AddPicture, packets: Callable[[], Iterable[Any]]) -> list[str]:
        """Write the result, with the picture's `packets` on the source's clock. Return what was lost."""
        while True:
            try:
                return (
                    self._write(str(path), {"movflags": "+faststart"}, add_picture, packets()) + self.left_out
                )
            except FormatChangeError as change:
                self.audio[change.args[0]] = "aac"

    def _plan(self, source: Any, track: Any, wants_pcm: bool) -> str | None:
        """Decide how to write `track`, or return why it is left out."""
        if track.type == "audio":
            for encoder in ways_to_write(track, self.format, wants_pcm) if track.codec_context else ():
                if self._can_write(track.index, encoder):
                    self.audio[track.index] = encoder
                    return None
            return "it is empty, or its codec cannot be read"
        if track.index in self.cues:
            if self.keep_location or not is_telemetry(self.cues[track.index]):
                return None
            del self.cues[track.index]
            return "it holds the location, which only keep_location keeps"
        if track.type == "subtitle":
            return "only subtitles that are text can be kept"
        if track.type == "data" and ("timecode" in track.metadata or _is_chapter_list(source, track)):
            return None  # The muxer writes these anew.
        return "a result holds one picture, its sound and its subtitles"

    def _can_write(self, index: int, encoder: str | None) -> bool:
        written = 0
        with self.video.open() as source:
            try:
                with av.open(io.BytesIO(), "w", self.format, container_options=MUXER_OPTIONS) as container:
                    # The track is tried from its beginning, since it may have nothing in the part that is kept.
                    track = source.streams[index]
                    start = (track.start_time or 0) * track.time_base
                    tracks = self._add_audio(
                        container, source, {index: encoder}, Span(start, Fraction(1), False, False)
                    )
                    for packet in islice(self._audio_packets(source, tracks, None), REHEARSED_PACKETS):
                        container.mux(packet)
                        written += 1
            except (av.FFmpegError, ValueError, ZeroDivisionError, FormatChangeError):
                return False
        return written > 0

    def _write(
        self,
        target: Any,
        options: dict[str, str],
        add_picture: AddPicture,
        packets: Iterable[Any],
        most: int | None = None,
    ) -> list[str]:
        video, span = self.video, self.span
        with (
            video.open() as source,
            av.open(target, "w", self.format, container_options=MUXER_OPTIONS | options) as container,
        ):
            container.metadata.update(file_tags(source, self.keep_location))
            container.set_chapters(chapters_in(source, span))  # type: ignore[arg-type]
            original, picture = picture_stream(source, video.field), add_picture(container, source)
            describe_like(picture, original, self.format)
            picture.metadata.update(timecode_tags(source, original, video.start_s, video.rate))
            audio = self._add_audio(container, source, self.audio, span)
            notes, streams = [], [self._picture_packets(packets, picture)]
            streams.append(self._audio_packets(source, audio, span))
            for index, cues in self.cues.items():
                subtitles = SubtitleTrack(container, source.streams[index], cues, span)
                describe_like(subtitles.stream, source.streams[index], self.format)
                streams.append(subtitles.packets())
                if (codec := codec_of(source.streams[index])) != TIMED_TEXT:
                    notes.append(
                        f"The subtitles were converted from {codec} to plain timed text, without styles."
                    )
            parts = (islice(stream, most) for stream in streams)
            for packet in heapq.merge(*parts, key=lambda packet: packet.dts * packet.time_base):
                heartbeat()
                container.mux(packet)
            return list(dict.fromkeys([note for track in audio.values() for note in track.notes()] + notes))

    def _add_audio(
        self, container: Any, source: Any, encoders: dict[int, str | None], span: Span
    ) -> dict[int, AudioTrack]:
        tracks: dict[int, AudioTrack] = {}
        for index, encoder in encoders.items():
            track = source.streams[index]
            tracks[index] = (
                ConvertedAudio(container, track, span, encoder)
                if encoder
                else CopiedAudio(container, track, span)
            )
            describe_like(tracks[index].stream, track, self.format)
        return tracks

    def _picture_packets(self, packets: Iterable[Any], stream: Any) -> Iterator[Any]:
        origin = round(self.span.origin / self.video.time_base)
        for packet in packets:
            packet.stream = stream
            packet.time_base = self.video.time_base
            shift(packet, -origin)
            yield packet

    def _audio_packets(self, source: Any, tracks: dict[int, AudioTrack], span: Span | None) -> Iterator[Any]:
        if not tracks:
            return
        if is_mp4_or_mov(
            source
        ):  # In other containers, seeking and mending the clock need the picture's packets.
            for stream in source.streams:
                stream.discard = (
                    av.stream.Discard.default if stream.index in tracks else av.stream.Discard.all
                )
        start_s = float(span.origin) if span and span.cuts_start else None
        picture = picture_stream(source, self.video.field)
        packets = demux(source, picture, start_s)
        while packet := _next_readable(packets):
            if packet[0].size and (track := tracks.get(packet[0].stream.index)):
                yield from track.packets(packet[0])
            elif (
                span
                and span.cuts_end
                and (seconds_of(packet[0]) or 0) > span.origin + span.length + MAX_GAP_S
            ):
                break
            if all(track.finished for track in tracks.values()):
                break
        for track in tracks.values():
            (end := av.Packet()).stream = track.track
            yield from track.packets(end)


def _next_readable(packets: Iterator[Any]) -> list[Any]:
    """The next packet, if any. The picture has been read whole, so an error here only ends the sound."""
    with suppress(av.InvalidDataError):
        return list(islice(packets, 1))
    return []


def _span(video: VideoFile, source: Any, end_s: Fraction) -> Span:
    origin = video.start_pts * video.time_base
    if not video.start_s:
        starts = [x.start_time * x.time_base for x in source.streams.audio if x.start_time is not None]
        origin = min([origin, *(start for start in starts if start < origin - MAX_PRIMING_S)])
    return Span(origin, end_s - origin, video.start_s > 0, video.end_pts < math.inf)


def _is_chapter_list(source: Any, track: Any) -> bool:
    return (
        bool(source.chapters())
        and track.name == "bin_data"
        and track.frames in range(len(source.chapters()), len(source.chapters()) + 2)
    )


def _name_of(track: Any) -> str:
    """Words for a warning. A file's own text is shortened, and reduced to what prints."""
    handler = "".join(filter(str.isprintable, track.metadata.get("handler_name", ""))).strip()[:40]
    codec = track.codec_context.name if track.codec_context else None
    return ", ".join(filter(None, (track.type, codec, handler)))
