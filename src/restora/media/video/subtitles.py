"""Text subtitles on their way into a result, as the timed text that MP4 and MOV hold."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import av

from restora.heartbeat import heartbeat
from restora.media.video.demuxing import seconds_of
from restora.media.video.reading import select_tracks
from restora.media.video.span import Span
from restora.media.video.tags import describe_like

TIMED_TEXT = "mov_text"
TEXT_CODECS = {TIMED_TEXT, "subrip", "srt", "ass", "ssa", "webvtt", "text"}
MAX_TEXT_BYTES = 0xFFFF  # A sample starts with its text's length, in two bytes.
TICK = Fraction(1, 1000)
# The encoder makes the track's default style from this.
PLAIN_STYLE = b"""[Script Info]
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, BackColour, Alignment
Style: Default,Arial,16,&Hffffff,&H0,2
"""


@dataclass(frozen=True)
class Cue:
    start: Fraction  # In seconds, on the source's clock.
    end: Fraction
    text: bytes  # A whole sample if the track is timed text already, and otherwise plain UTF-8.


def codec_of(track: Any) -> str | None:
    return track.codec_context and track.codec_context.codec.canonical_name


def read_cues(container: Any) -> dict[int, list[Cue]]:
    """The cues of each text track, by its index. This uses the container up."""
    cues: dict[int, list[Cue]] = {
        x.index: [] for x in container.streams.subtitles if codec_of(x) in TEXT_CODECS
    }
    select_tracks(container, cues)
    with suppress(av.FFmpegError):  # Damage to the part that is used has been reported by the analysis.
        for packet in container.demux() if cues else ():
            heartbeat()
            start = seconds_of(packet)
            if packet.stream.index in cues and start is not None and (text := _text_of(packet)):
                cues[packet.stream.index].append(
                    Cue(start, start + (packet.duration or 0) * packet.time_base, text)
                )
    return cues


class SubtitleTrack:
    def __init__(self, container: Any, track: Any, cues: list[Cue], span: Span) -> None:
        self.is_copied = codec_of(track) == TIMED_TEXT
        if self.is_copied:
            self.stream = container.add_stream_from_template(track)
        else:
            self.stream = container.add_stream(TIMED_TEXT, time_base=TICK)
            self.stream.codec_context.subtitle_header = PLAIN_STYLE
        self.stream.time_base = TICK
        describe_like(self.stream, track, container.format.name)
        note = f"The subtitles were converted from {codec_of(track)} to plain timed text, without styles."
        self.notes = [] if self.is_copied else [note]
        kept = ((span.clipped(cue.start, cue.end), cue.text) for cue in cues)
        self.cues = sorted((round(at[0] / TICK), round(at[1] / TICK), text) for at, text in kept if at)

    def packets(self) -> Iterator[Any]:
        """Timed text shows one sample at a time, so cues that overlap are shown together."""
        shown: list[tuple[int, int, bytes]] = []
        waiting = self.cues[::-1]
        for start, end in pairwise(sorted({time for cue in self.cues for time in cue[:2]})):
            while waiting and waiting[-1][0] <= start:
                shown.append(waiting.pop())
            if shown := [cue for cue in shown if cue[1] > start]:
                packet = av.Packet(shown[-1][2] if self.is_copied else _sample([cue[2] for cue in shown]))
                packet.stream, packet.time_base = self.stream, TICK
                packet.pts, packet.dts, packet.duration, packet.is_keyframe = start, start, end - start, True
                yield packet


def _text_of(packet: Any) -> bytes:
    if codec_of(packet.stream) == TIMED_TEXT:
        sample = bytes(packet)
        return sample if any(sample[:2]) else b""
    try:
        return b"\n".join(part.dialogue for part in packet.decode())
    except av.FFmpegError:  # The decoder takes only UTF-8.
        return bytes(packet).decode(errors="replace").encode()


def _sample(lines: list[bytes]) -> bytes:
    text = b"\n".join(lines)[:MAX_TEXT_BYTES].decode(errors="ignore").encode()
    return struct.pack(">H", len(text)) + text
