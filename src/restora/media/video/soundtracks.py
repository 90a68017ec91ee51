"""All of a source's audio tracks: choosing how each is written, and reading them in one pass."""

import io
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import av

from restora.media.video.audio import AudioTrack, ConvertedAudio, CopiedAudio, FormatChangeError
from restora.media.video.demuxing import MAX_GAP_S, demux, seconds_of
from restora.media.video.reading import is_mp4_or_mov, picture_stream, select_tracks
from restora.media.video.seeking import VideoFile
from restora.media.video.span import Span
from restora.media.video.tags import describe_like

COPY = "copy"  # It stands in for an encoder's name.
COPIED = {"aac", "mp3", "ac3", "eac3", "opus", "alac", "flac"}  # If the muxer takes the track in a trial.
KEPT_PCM = {f"pcm_{kind}{order}" for kind in ("s16", "s24", "s32", "f32") for order in ("le", "be")}
TRIAL_PACKETS = 8


def encoder_for(track: Any, video: VideoFile, span: Span, format: str, wants_pcm: bool) -> str | None:
    """The best way to write `track` that the muxer takes, or None if the track is empty or cannot be read."""
    if track.codec_context is None:
        return None
    name = track.codec_context.codec.canonical_name
    encoders = [COPY, "aac"] if name in COPIED else ["aac"]
    if format == "mov" and (wants_pcm or name.startswith("pcm_")):
        is_deep = track.format is not None and track.format.bits > 16
        encoders = [name if name in KEPT_PCM else "pcm_s24le" if is_deep else "pcm_s16le", "aac"]
    # The track is tried from the source's beginning, since it may have nothing in the part that is kept.
    start, end = span.picture
    whole = replace(span, origin=start, length=end - start, cuts_start=False, cuts_end=False)
    return next((x for x in encoders if _can_write({track.index: x}, video, whole, format)), None)


class Soundtracks:
    """Adds a stream to `container` for each track of the open `source` that has one of `encoders`."""

    def __init__(self, container: Any, source: Any, encoders: Mapping[int, str], span: Span) -> None:
        self.source, self.span = source, span
        self.tracks: dict[int, AudioTrack] = {}
        for index, encoder in encoders.items():
            track = source.streams[index]
            if encoder == COPY:
                self.tracks[index] = CopiedAudio(container, track, span)
            else:
                self.tracks[index] = ConvertedAudio(container, track, span, encoder)
            describe_like(self.tracks[index].stream, track, container.format.name)

    def packets(self, field: str) -> Iterator[Any]:
        span, tracks = self.span, self.tracks
        for packet in self._source_packets(field) if tracks else ():
            if packet.size and (track := tracks.get(packet.stream.index)):
                yield from track.packets(packet)
            elif span.cuts_end and (seconds_of(packet) or 0) > span.origin + span.length + MAX_GAP_S:
                break
            if all(track.finished for track in tracks.values()):
                break
        for track in tracks.values():
            (end := av.Packet()).stream = track.track
            yield from track.packets(end)

    def notes(self) -> list[str]:
        return [note for track in self.tracks.values() for note in track.notes()]

    def _source_packets(self, field: str) -> Iterator[Any]:
        source = self.source
        # In other containers, seeking and mending the clock need the picture's packets.
        if is_mp4_or_mov(source):
            select_tracks(source, self.tracks)
        start_s = float(self.span.origin) if self.span.cuts_start else None
        with suppress(av.InvalidDataError):  # The picture has been read whole, so this only ends the sound.
            yield from demux(source, picture_stream(source, field), start_s)


def _can_write(encoders: Mapping[int, str], video: VideoFile, span: Span, format: str) -> bool:
    with video.open() as source:
        try:
            with av.open(io.BytesIO(), "w", format) as container:
                sound = Soundtracks(container, source, encoders, span)
                packets = list(islice(sound.packets(video.field), TRIAL_PACKETS))
                container.mux(packets)
        except (av.FFmpegError, ValueError, ZeroDivisionError, FormatChangeError):
            return False
    return bool(packets)
