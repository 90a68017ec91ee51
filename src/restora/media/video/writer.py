"""Writes an MP4 or MOV with a picture and the source's other tracks, tags, chapters and timecode."""

import heapq
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av

from restora.heartbeat import heartbeat
from restora.media.video.audio import FormatChangeError
from restora.media.video.demuxing import shift
from restora.media.video.location import is_telemetry
from restora.media.video.reading import picture_stream
from restora.media.video.seeking import VideoFile
from restora.media.video.soundtracks import COPY, TRIAL_PACKETS, Soundtracks, encoder_for
from restora.media.video.span import Span
from restora.media.video.subtitles import SubtitleTrack, read_cues
from restora.media.video.tags import chapters_in, describe_like, file_tags, timecode_tags

AddPicture = Callable[[Any, Any], Any]  # Adds the picture's stream to an output, given the open source.
PicturePackets = Callable[[], Iterable[Any]]  # Gives the picture's packets, on the source's clock.

# With "unofficial", a copied stream keeps its Dolby Vision, spherical and stereoscopic boxes. Edit lists are in
# the movie's time scale, whose default of milliseconds is too coarse for a cut.
MUXER_OPTIONS = {"strict": "unofficial", "movie_timescale": "90000"}
REFUSALS = (av.InvalidDataError, av.ArgumentError, av.PatchWelcomeError, FormatChangeError)


class ResultWriter:
    """Decides how each track is written by trying it in the muxer, so that none can fail after the rendering.

    `end_s` is the end of the last frame, on the source's clock.
    """

    def __init__(
        self, video: VideoFile, end_s: float, format: str, wants_pcm: bool, keep_location: bool
    ) -> None:
        self.video, self.format, self.keep_location = video, format, keep_location
        self.left_out: list[str] = []
        self.encoders: dict[int, str] = {}  # For each audio track that is kept, by its index.
        with video.open() as source:
            self.cues = read_cues(source)
        with video.open() as source:
            self.span = Span.of(video, source, end_s)
            picture = picture_stream(source, video.field)
            for track in source.streams:
                if track is not picture and (reason := self._plan(track, wants_pcm)):
                    self.left_out.append(f"Track {track.index} ({_name_of(track)}) was left out: {reason}.")

    def rehearse(self, add_picture: AddPicture, packets: PicturePackets) -> None:
        """Write the file's header, a few packets of each track and its index, to memory."""
        self._retrying(lambda: self._write(None, add_picture, packets()))

    def write(self, path: Path, add_picture: AddPicture, packets: PicturePackets) -> list[str]:
        """Write the result, and return warnings about what was lost."""
        return self._retrying(lambda: self._write(path, add_picture, packets())) + self.left_out

    def _plan(self, track: Any, wants_pcm: bool) -> str | None:
        """Decide how to write `track`, or return why it is left out."""
        if track.type == "audio":
            if encoder := encoder_for(track, self.video, self.span, self.format, wants_pcm):
                self.encoders[track.index] = encoder
            return None if encoder else "it is empty, or its codec cannot be read"
        if track.index in self.cues:
            if self.keep_location or not is_telemetry(self.cues[track.index]):
                return None
            del self.cues[track.index]
            return "it holds the location, which only keep_location keeps"
        if track.type == "subtitle":
            return "only subtitles that are text can be kept"
        # The muxer writes timecode and chapters anew. FFmpeg reads a chapter track itself, and then discards it.
        if track.type == "data" and ("timecode" in track.metadata or track.discard == av.stream.Discard.all):
            return None
        return "a result holds one picture, its sound and its subtitles"

    def _retrying(self, write: Callable[[], list[str]]) -> list[str]:
        """Sound that turns out midway not to bear copying is converted instead."""
        try:
            return write()
        except REFUSALS:
            if COPY not in self.encoders.values():
                raise
        self.encoders = {index: "aac" if name == COPY else name for index, name in self.encoders.items()}
        return write()

    def _write(self, path: Path | None, add_picture: AddPicture, packets: Iterable[Any]) -> list[str]:
        """With no `path`, this is a rehearsal."""
        video, span = self.video, self.span
        target: Any = str(path) if path else io.BytesIO()
        options = MUXER_OPTIONS | ({"movflags": "+faststart"} if path else {})
        with (
            video.open() as source,
            av.open(target, "w", self.format, container_options=options) as container,
        ):
            container.metadata.update(file_tags(source, self.keep_location))
            container.set_chapters(chapters_in(source, span))  # type: ignore[arg-type]
            original, picture = picture_stream(source, video.field), add_picture(container, source)
            describe_like(picture, original, self.format)
            picture.metadata.update(timecode_tags(source, original, video.start_s, video.rate))
            sound = Soundtracks(container, source, self.encoders, span)
            subtitles = [SubtitleTrack(container, source.streams[at], x, span) for at, x in self.cues.items()]
            streams = [self._picture_packets(packets, picture), sound.packets(video.field)]
            streams += [track.packets() for track in subtitles]
            parts = (islice(stream, None if path else TRIAL_PACKETS) for stream in streams)
            for packet in heapq.merge(*parts, key=lambda packet: packet.dts * packet.time_base):
                heartbeat()
                container.mux(packet)
            return list(dict.fromkeys(sound.notes() + [note for track in subtitles for note in track.notes]))

    def _picture_packets(self, packets: Iterable[Any], stream: Any) -> Iterator[Any]:
        origin = round(self.span.origin / self.video.time_base)
        for packet in packets:
            packet.stream = stream
            packet.time_base = self.video.time_base
            shift(packet, -origin)
            yield packet


def _name_of(track: Any) -> str:
    """Words for a warning. A file's own text is shortened, and reduced to what prints."""
    handler = "".join(filter(str.isprintable, track.metadata.get("handler_name", ""))).strip()[:40]
    codec = track.codec_context.name if track.codec_context else None
    return ", ".join(filter(None, (track.type, codec, None if handler.endswith("Handler") else handler)))
