"""Writing an MP4 that is like its source in all but its pixels."""

from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Any, Self, cast

import av
import numpy as np

from restora.media.video import planes_of

ENCODERS = {"h264": "libx264", "hevc": "libx265"}
MP4_AUDIO = {"aac", "mp3", "ac3", "eac3", "opus", "alac", "flac"}
AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
CAPTURE_TAGS = ("creation_time", "title", "artist", "copyright", "make", "model")
COLOUR_TAGS = ("color_primaries", "color_trc", "colorspace", "color_range")
HDR_DATA = ("MASTERING_DISPLAY_METADATA", "DYNAMIC_HDR_PLUS", "DOVI_METADATA", "DOVI_RPU_BUFFER")
BT709, LIMITED, FULL = 1, 1, 2


def working_format(frame: av.VideoFrame, deep: bool) -> dict[str, Any]:
    """Options of `reformat` that give 4:2:0 planes of the frame's size, and leave its range alone."""
    options = {"width": frame.width, "height": frame.height, "format": "yuv420p10le" if deep else "yuv420p"}
    if frame.format.is_rgb or frame.format.has_palette:
        return options | {"dst_colorspace": "ITU709", "dst_color_range": LIMITED}
    levels = FULL if frame.color_range == FULL or frame.format.name.startswith("yuvj") else LIMITED
    return options | {"src_color_range": levels, "dst_color_range": levels}


class VideoWriter:
    """`source` is the open input, `stream` its picture, and `first` that stream's first frame."""

    def __init__(
        self,
        path: Path,
        source: Any,
        stream: Any,
        first: av.VideoFrame,
        codec: str | None,
        crf: float,
        keep_location: bool,
    ) -> None:
        self.notes: list[str] = []
        bits = first.format.components[0].bits
        self.codec = codec or ("h264" if bits <= 8 else "hevc")
        deep = bits > 8 and self.codec == "hevc"
        self.options = working_format(first, deep)
        self.shape = height, width = first.height // 2 * 2, first.width // 2 * 2
        self.durations: dict[int, int] = {}
        self._note_losses(first, bits, 10 if deep else 8)

        self.container = av.open(str(path), "w", "mp4", container_options={"movflags": "+faststart"})
        self.container.metadata.update(_tags(source.metadata, keep_location))
        settings = {"crf": f"{crf:g}", "preset": "veryfast"} | (
            {"x265-params": "log-level=none"} if self.codec == "hevc" else {}
        )
        video = self.container.add_stream(
            ENCODERS[self.codec],
            Fraction(stream.average_rate or stream.guessed_rate or 30).limit_denominator(100_000),
            settings,
        )
        self.video = cast(Any, video)
        encoder = self.video.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, self.options["format"]
        self.video.time_base = encoder.time_base = stream.time_base
        encoder.thread_type = "AUTO"
        if self.codec == "hevc":
            encoder.codec_tag = "hvc1"  # Apple's players take no other.
        if stream.sample_aspect_ratio:
            encoder.sample_aspect_ratio = stream.sample_aspect_ratio
        for tag in COLOUR_TAGS:
            setattr(encoder, tag, getattr(first, tag))
        if "dst_colorspace" in self.options:
            encoder.colorspace, encoder.color_range = BT709, LIMITED
        if (matrix := first.side_data.get("DISPLAYMATRIX")) is not None:
            self.video.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())
        self.sound = {track.index: copy for track in source.streams.audio if (copy := self._add_sound(track))}
        if len(source.streams.video) > 1 or source.streams.subtitles or source.streams.data:
            self.notes.append("Tracks other than the first picture and the sound were left out.")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self.container:
            if error is None:
                self._mux(self.video.encode())
                for track, converted in self.sound.values():
                    if converted:
                        self.container.mux(track.encode())

    @property
    def plane_shapes(self) -> list[tuple[int, int]]:
        return [self.shape, *[(self.shape[0] // 2, self.shape[1] // 2)] * 2]

    def planes(self, frame: av.VideoFrame) -> list[np.ndarray]:
        return planes_of(frame.reformat(**self.options))

    def write(self, planes: list[np.ndarray], like: av.VideoFrame) -> None:
        frame = av.VideoFrame(self.shape[1], self.shape[0], self.options["format"])
        for target, plane in zip(planes_of(frame), planes, strict=True):
            target[:] = plane if plane.dtype == np.uint8 else np.minimum(plane, 1023)
        frame.pts, frame.time_base = like.pts, like.time_base
        self.durations[like.pts or 0] = like.duration
        self._mux(self.video.encode(frame))

    def pass_on(self, packet: Any) -> None:
        """Take a packet of another stream."""
        if packet.stream.index not in self.sound:
            return
        track, converted = self.sound[packet.stream.index]
        if converted:
            for samples in packet.decode():
                self.container.mux(track.encode(samples))
        elif packet.dts is not None:
            packet.stream = track
            self.container.mux(packet)

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self.durations.pop(packet.pts, 0)
            self.container.mux(packet)

    def _add_sound(self, track: Any) -> tuple[Any, bool] | None:
        """The result's stream for `track`, and whether the sound is converted."""
        if track.codec_context is None:
            self.notes.append(f"Sound track {track.index} was left out: its codec cannot be read.")
            return None
        name = track.codec_context.codec.canonical_name
        if name in MP4_AUDIO:
            copy = self.container.add_stream_from_template(track)
        else:
            self.notes.append(f"The sound was converted from {name} to AAC, which MP4 holds.")
            layout = {1: "mono", 6: "5.1", 8: "7.1"}.get(track.channels, "stereo")
            if track.channels not in (1, 2, 6, 8):
                self.notes.append(f"Its {track.channels} channels were mixed to stereo.")
            copy = self.container.add_stream(
                "aac", track.rate if track.rate in AAC_RATES else 48000, layout=layout
            )
            copy.bit_rate = 96_000 * copy.channels
        if track.language:
            copy.metadata["language"] = track.language
        return copy, name not in MP4_AUDIO

    def _note_losses(self, first: av.VideoFrame, bits: int, kept: int) -> None:
        losses = {
            f"The result was reduced from {bits} to {kept} bits.": bits > kept,
            f"The colours were converted from {first.format.name} to 4:2:0.": not any(
                x in first.format.name for x in ("420", "nv12", "p010", "gray")
            ),
            "Transparency was dropped: MP4 holds none.": any(
                part.is_alpha for part in first.format.components
            ),
            "A row or column was dropped: 4:2:0 needs even sides.": self.shape != (first.height, first.width),
            "The video is interlaced, and its fields were warped together.": first.interlaced_frame,
            "HDR metadata was dropped; the colour tags were kept.": any(
                x.name in HDR_DATA for x in first.side_data
            ),
        }
        self.notes += [note for note, holds in losses.items() if holds]


def _tags(source: dict[str, str], keep_location: bool) -> dict[str, str]:
    tags = {key.lower().removeprefix("com.apple.quicktime."): value for key, value in source.items()}
    kept = {key: tags[key] for key in CAPTURE_TAGS if key in tags}
    place = tags.get("location") or tags.get("location.iso6709")
    return kept | ({"location": place} if keep_location and place else {})
