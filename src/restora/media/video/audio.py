"""One audio track on its way into a result, either copied or converted."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np

from restora.media.video.demuxing import seconds_of
from restora.media.video.span import Span

AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
AAC_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 8: "7.1"}
AAC_BITS_PER_CHANNEL = 96_000
# Decoders need the packets just before a cut: Opus asks for 80 ms. An edit list hides them from the listener.
PRE_ROLL_S = Fraction(1, 5)
JITTER_S = Fraction(1, 25)  # Converted sound runs on through smaller gaps and overlaps.
MAX_STRAY_S = 1  # A time that goes back further, or leaps further to beyond the picture's end, is wrong.


class FormatChangeError(Exception):
    """A track changes its sample rate or channels midway, so it cannot be copied."""


class AudioTrack(ABC):
    """Turns a source track's packets into the result's, whose times always increase."""

    stream: Any

    def __init__(self, track: Any, span: Span) -> None:
        self.track, self.span, self.origin = track, span, span.origin_for(track)
        self.due: Fraction | None = None  # The time in the result at which the sound so far ends.
        self.damaged, self.finished = 0, False

    @abstractmethod
    def packets(self, packet: Any) -> Iterator[Any]:
        """An empty `packet` ends the track."""

    def notes(self) -> list[str]:
        note = f"Sound track {self.track.index} is damaged: {self.damaged:,} of its packets were left out."
        return [note] if self.damaged else []

    def _time_of(self, source_time: Fraction | None) -> Fraction:
        if source_time is None:
            return self.due or Fraction(0)
        time = source_time - self.origin
        if self.due is None or self.due < 0:
            return time
        leaps_out = time > max(self.due + MAX_STRAY_S, self.span.length) and not self.span.cuts_end
        return self.due if leaps_out or time < self.due - MAX_STRAY_S else time


class CopiedAudio(AudioTrack):
    def __init__(self, container: Any, track: Any, span: Span) -> None:
        super().__init__(track, span)
        self.stream = container.add_stream_from_template(track)
        self.last: Fraction | None = None
        self.adts_format: int | None = None

    def packets(self, packet: Any) -> Iterator[Any]:
        if not packet.size:
            return
        time, duration = self._time_of(seconds_of(packet)), (packet.duration or 0) * packet.time_base
        self.finished = self.span.cuts_end and time >= self.span.length
        if self.finished or time + duration < -PRE_ROLL_S:
            return
        if self.last is not None and self.due is not None and 2 * time <= self.last + self.due:
            return  # It repeats most of the last packet's time, as at a join.
        self._check_format(packet)
        self.last, self.due = time, time + duration
        if self.span.cuts_end:
            duration = min(duration, self.span.length - time)
        tick = Fraction(1, self.track.rate)
        packet.stream = self.stream
        packet.time_base = tick
        packet.pts = packet.dts = round(time / tick)
        packet.duration = round(duration / tick)
        yield packet

    def _check_format(self, packet: Any) -> None:
        """In a transport stream, each AAC packet has an ADTS header, but an MP4 has one format for them all."""
        head = int.from_bytes(memoryview(packet)[:4])
        if head >> 20 == 0xFFF and self.track.codec_context.name == "aac":
            found = head & 0xFDC0  # The profile, the sample rate and the channels.
            if self.adts_format not in (None, found):
                raise FormatChangeError(self.track.index)
            self.adts_format = found


class ConvertedAudio(AudioTrack):
    """Decodes a track, cuts it to the sample, fills its gaps with silence, and encodes it."""

    def __init__(self, container: Any, track: Any, span: Span, encoder: str) -> None:
        super().__init__(track, span)
        if encoder == "aac":
            rate = track.rate if track.rate in AAC_RATES else 48000
            self.stream = container.add_stream("aac", rate, layout=AAC_LAYOUTS.get(track.channels, "stereo"))
            self.stream.bit_rate = AAC_BITS_PER_CHANNEL * self.stream.channels
        else:
            self.stream = container.add_stream(encoder, track.rate, layout=track.layout)
        self.name, self.channels = track.codec_context.codec.canonical_name, track.channels
        self.encoder, self.kept_channels, self.rate = encoder, self.stream.channels, self.stream.rate
        self.format = container.format.name.upper()
        self.resampler: Any = None
        self.source_format: tuple[Any, ...] = ()
        self.written = 0  # Samples.
        # The sample of the result at which the resampler's next output lies.
        self.position: int | None = None
        self.limit = round(span.length * self.rate) if span.cuts_end else None

    def packets(self, packet: Any) -> Iterator[Any]:
        time = seconds_of(packet)
        if time is not None and time < self.origin - MAX_STRAY_S and self.position is None:
            return
        try:
            frames = packet.decode()
        except av.FFmpegError:
            self.damaged, frames = self.damaged + 1, []
        for frame in frames:
            yield from self._converted(frame)
        if not packet.size:
            yield from self._encoded(self.resampler.resample(None) if self.resampler else [])
            yield from self.stream.encode()

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.encoder == "aac":
            notes.append(f"The sound was converted from {self.name} to AAC, which {self.format} holds.")
        if self.kept_channels != self.channels:
            notes.append(f"Its {self.channels} channels were mixed to stereo.")
        return notes

    def _converted(self, frame: Any) -> Iterator[Any]:
        time = self._time_of(None if frame.pts is None else frame.pts * self.track.time_base)
        self.due = time + Fraction(frame.samples, frame.rate)
        if "channels" in frame.layout.name and self.channels != self.kept_channels:
            frame = _mixed_to_stereo(frame)
        if (format := (frame.format.name, frame.layout.name, frame.rate)) != self.source_format:
            yield from self._encoded(self.resampler.resample(None) if self.resampler else [])
            self.resampler = av.AudioResampler(self.stream.format, self.stream.layout, self.rate)
            self.source_format = format
        if self.position is None or abs(time - Fraction(self.position, self.rate)) > JITTER_S:
            self.position = round(time * self.rate)
        frame.pts = None
        try:
            resampled = self.resampler.resample(frame)
        except av.FFmpegError:  # A damaged header can announce any layout.
            self.damaged, self.resampler, self.source_format = self.damaged + 1, None, ()
        else:
            yield from self._encoded(resampled)

    def _encoded(self, frames: list[Any]) -> Iterator[Any]:
        for frame in frames:
            start = self.position or 0
            self.position = end = start + frame.samples
            if self.limit is not None:
                start, end, self.finished = min(start, self.limit), min(end, self.limit), end >= self.limit
            while self.written < start:
                yield from self._appended(self._silence(min(start - self.written, self.rate)))
            if end > self.written:
                yield from self._appended(_cut(frame, self.written - start, end - self.written))

    def _appended(self, frame: Any) -> list[Any]:
        frame.time_base = Fraction(1, self.rate)
        frame.pts, self.written = self.written, self.written + frame.samples
        return list(self.stream.encode(frame))

    def _silence(self, samples: int) -> Any:
        frame = av.AudioFrame(self.stream.format, self.stream.layout, samples)
        frame.rate = self.rate
        for plane in frame.planes:
            plane.update(bytes(plane.buffer_size))
        return frame


def _cut(frame: Any, skipped: int, kept: int) -> Any:
    if kept == frame.samples:
        return frame
    frame.pts = None
    (samples := av.AudioFifo()).write(frame)
    if skipped:
        samples.read(skipped)
    return samples.read(kept)


def _mixed_to_stereo(frame: Any) -> Any:
    """FFmpeg cannot mix channels whose layout has no name. A master's come in pairs of left and right."""
    (floats,) = av.AudioResampler("flt").resample(frame)
    samples = floats.to_ndarray().reshape(floats.samples, -1)
    pairs = np.column_stack([samples[:, side::2].mean(1) for side in (0, 1)])
    mixed = av.AudioFrame.from_ndarray(pairs.reshape(1, -1), "flt", "stereo")
    mixed.rate = frame.rate
    return mixed
