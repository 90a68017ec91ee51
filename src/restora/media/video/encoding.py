"""Encodes frames to match a source video, in segments that can be joined without re-encoding."""

import hashlib
import io
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import TracebackType
from typing import Any, BinaryIO, Self

import av
import numpy as np

from restora.cores import cpu_quota
from restora.media.upload import Readable
from restora.media.video.conversion import WorkingFormat
from restora.media.video.decoding import codec_threads
from restora.media.video.hdr import hdr10_of, side_data_notes
from restora.media.video.reading import picture_stream, planes_of
from restora.media.video.seeking import VideoFile

# ProRes's profiles, by FFmpeg's name, with the encoder's number and the codec tag for each.
PRORES_PROFILES = {
    "Proxy": (0, "apco"),
    "LT": (1, "apcs"),
    "Standard": (2, "apcn"),
    "HQ": (3, "apch"),
    "4444": (4, "ap4h"),
    "XQ": (5, "ap4x"),
}
# The highest CRF for each profile. These are the qualities 80, 60 and 40, and a lower one gives Proxy.
PRORES_BY_CRF = ((18, "HQ"), (26, "Standard"), (34, "LT"))
DEFAULT_CRF = 18
# A B-frame midway between its references is their mean, rounded up, and so is brighter than both. At a third of
# the way, the rounding has no bias. On five real clips, this took from 3 % fewer to 5 % more bytes at equal PSNR.
STEADY_LEVEL = {"bframes": "2", "b-pyramid": "none"}
# In large frames, a wider search and smaller motion blocks find little. On two real HD clips, this saved over a
# quarter of x264's time, at equal size and PSNR. On three clips of 360p, it took about 5 % more bytes.
HD_PIXELS, HD_SEARCH = 1280 * 720, {"me": "dia", "partitions": "i8x8,i4x4"}
# With bytes to spare, the largest frames also get a coarser search between pixels. On three enlarged real clips, that
# saved 25 to 40 % of x264's time, for 4 to 6 % more bytes and at most 0.5 dB less, at 44 to 53 dB.
FULL_HD_PIXELS, AMPLE_SEARCH = 1920 * 1080, {"subme": "1"}
PROGRESSIVE = 1  # FFmpeg's field order.
# A segment is a series of packets. Each follows a header of its pts, dts, duration, size and keyframe flag.
PACKET = struct.Struct("<qqqI?")


class Encoding:
    """Encoder settings for `video`'s frames in the `working` format. ProRes with no `crf` keeps its profile.

    With a `gpu_index` (a CUDA device index), that GPU's NVENC encoder is used if it opens. With `steady_level`,
    x264 keeps the mean brightness steadier from frame to frame.
    """

    def __init__(
        self,
        video: VideoFile,
        working: WorkingFormat,
        crf: float | None,
        *,
        gpu_index: int | None = None,
        steady_level: bool = False,
    ) -> None:
        self.video, self.working, self.codec = video, working, working.codec
        colour, (height, width) = working.colour, working.plane_shapes[0]
        self.hdr10 = hdr10_of(video.first)
        self.tags = {
            "color_primaries": colour.primaries,
            "color_trc": colour.transfer,
            "colorspace": colour.matrix,
            "color_range": working.range if video.first.color_range or colour.full_range else 0,
        }
        self.properties: dict[str, Any] = self.tags | {
            "width": width,
            "height": height,
            "time_base": video.time_base,
            "thread_type": "AUTO",
            "thread_count": 0 if self.codec == "hevc" else codec_threads(),  # x265 is given a pool instead.
            "field_order": PROGRESSIVE,
        }
        if video.pixel_aspect:
            self.properties["sample_aspect_ratio"] = video.pixel_aspect
        if self.codec == "prores":
            profile, self.properties["codec_tag"] = PRORES_PROFILES[self._prores_profile(crf)]
            # prores_aw is at least four times as fast, at about the same quality for its size, but needs an even width.
            self._choose("prores_ks" if width % 2 else "prores_aw", working.name, {"profile": str(profile)})
        else:
            self._choose_mpeg(f"{DEFAULT_CRF if crf is None else crf:g}", gpu_index, steady_level)

    def notes(self) -> list[str]:
        """What the encoding loses."""
        notes = self.working.notes() + side_data_notes(self.video.first)
        if self.video.interlaced:
            notes.append("The video was deinterlaced, to one picture for each pair of fields.")
        if self.hdr10 and self.codec == "prores" and self.video.header.codec != "prores":
            notes.append("HDR10 metadata was dropped; the colour tags were kept.")
        return notes

    def opened(self) -> Any:
        self._set_up(encoder := av.CodecContext.create(self.encoder_name, "w"))
        encoder.open()
        return encoder

    def add_stream(self, container: Any, source: Any) -> Any:
        """Add the picture's stream to an output. Its encoder is only used to give the stream its header."""
        if self.hdr10 and self.codec == self.video.header.codec == "prores":
            # ProRes has its HDR10 metadata in the container, where PyAV can put it only by copying a stream's.
            stream = container.add_stream_from_template(
                picture_stream(source, self.video.field), opaque=False
            )
        else:
            stream = container.add_stream(self.encoder_name, self.video.rate)
        self._set_up(stream.codec_context)
        stream.time_base = self.video.time_base
        if (matrix := self.video.first.side_data.get("DISPLAYMATRIX")) is not None:
            stream.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())
        return stream

    def blank_packets(self) -> list[Any]:
        """One encoded frame at the time of the first, with which to try a muxer."""
        like, segment = av.VideoFrame(), io.BytesIO()
        like.pts, like.duration, like.time_base = self.video.start_pts, 1, self.video.time_base
        with SegmentEncoder(self, segment) as encoder:
            encoder.write([np.zeros(shape, np.uint16) for shape in self.working.plane_shapes], like)
        segment.seek(0)
        (packet,) = read_packets(segment)
        packet.dts = packet.pts
        return [packet]

    def _set_up(self, encoder: Any) -> None:
        for name, value in self.properties.items():
            setattr(encoder, name, value)
        encoder.options, encoder.framerate = dict(self.settings), self.video.rate
        encoder.flags |= av.codec.context.Flags.global_header

    def _prores_profile(self, crf: float | None) -> str:
        own = self.video.profile if self.video.header.codec == "prores" else None
        if self.working.colour.subsampling == (1, 1):
            return "XQ" if own == "XQ" else "4444"
        if crf is None:
            return own if own in PRORES_PROFILES else "HQ"
        return next((name for most, name in PRORES_BY_CRF if crf <= most), "Proxy")

    def _choose_mpeg(self, crf: str, gpu_index: int | None, steady_level: bool) -> None:
        colour, hdr10 = self.working.colour, self.hdr10
        settings = {} if colour.siting == "left" else {"chroma_sample_location": colour.siting}
        if self.codec == "hevc":
            self.properties["codec_tag"] = "hvc1"  # Apple's players accept no other HEVC tag.
        # Through PyAV, NVENC can be given neither HDR10 metadata nor a siting.
        if gpu_index is not None and colour.subsampling == (2, 2) and not hdr10 and not settings:
            # Some GPUs lack NVENC, or lack it at this size. The software encoder is the fallback.
            with suppress(av.FFmpegError, av.codec.codec.UnknownCodecError):
                settings_on_gpu = {"preset": "p4", "rc": "vbr", "cq": crf, "b": "0", "gpu": str(gpu_index)}
                self._choose(
                    f"{self.codec}_nvenc", "p010le" if colour.bits > 8 else "yuv420p", settings_on_gpu
                )
                return
        if self.codec == "hevc":
            # With info=0, x265's header omits machine details, so segments from different workers can be joined.
            library, own = "x265", {"log-level": "none", "info": "0"} | hdr10
            own |= {"pools": str(cpu_quota())} if cpu_quota() else {}
        else:
            names = {"master-display": "mastering-display", "max-cll": "cll"}
            library, own = "x264", {names[name]: value for name, value in hdr10.items()}
            own |= STEADY_LEVEL if steady_level else {}
            own |= HD_SEARCH if math.prod(self.working.size) >= HD_PIXELS else {}
            is_ample = math.prod(self.working.size) >= FULL_HD_PIXELS and float(crf) <= DEFAULT_CRF
            own |= AMPLE_SEARCH if is_ample else {}
        if own:
            settings[f"{library}-params"] = ":".join(f"{name}={value}" for name, value in own.items())
        self._choose(f"lib{library}", self.working.name, settings | {"crf": crf, "preset": "veryfast"})

    def _choose(self, encoder_name: str, pix_fmt: str, settings: dict[str, str]) -> None:
        self.encoder_name, self.settings, self.properties["pix_fmt"] = encoder_name, settings, pix_fmt
        # Segments can be joined only if this digest of the stream's header is the same. ProRes has no header.
        self.digest = hashlib.sha256(self.opened().extradata or repr(settings).encode()).hexdigest()[:12]


class SegmentEncoder:
    def __init__(self, encoding: Encoding, file: BinaryIO) -> None:
        self.encoding, self.file, self.encoder = encoding, file, encoding.opened()
        self.durations: dict[int, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is None:
            self._store(self.encoder.encode())

    def write(self, planes: Sequence[np.ndarray], like: av.VideoFrame) -> None:
        """Encode `planes`, less any odd row or column that the format cannot hold, at the time of `like`."""
        working = self.encoding.working
        frame = av.VideoFrame(self.encoder.width, self.encoder.height, working.name)
        for target, plane in zip(planes_of(frame), planes, strict=True):
            kept = plane[: target.shape[0], : target.shape[1]]
            target[:] = kept if working.colour.bits == 8 else np.minimum(kept, 1023)
        for name, value in self.encoding.tags.items():  # ProRes repeats them in every frame.
            setattr(frame, name, value)
        frame.pts, frame.time_base = like.pts, like.time_base
        self.durations[like.pts or 0] = like.duration
        self._store(self.encoder.encode(frame))

    def _store(self, packets: list[Any]) -> None:
        for packet in packets:
            duration = self.durations.pop(packet.pts, 0)
            self.file.write(PACKET.pack(packet.pts, packet.dts, duration, packet.size, packet.is_keyframe))
            self.file.write(packet)


def read_packets(segment: BinaryIO) -> Iterator[Any]:
    while head := segment.read(PACKET.size):
        pts, dts, duration, size, is_keyframe = PACKET.unpack(head)
        packet = av.Packet(segment.read(size))
        packet.pts, packet.dts, packet.duration, packet.is_keyframe = pts, dts, duration, is_keyframe
        yield packet


def joined_packets(segments: Sequence[Readable]) -> Iterator[Any]:
    last = None
    for segment in segments:
        with segment.open("rb") as file:
            for packet in read_packets(file):
                # A segment's first decoding times are guesses. They can be too early at a variable frame rate,
                # and x265 can give an arbitrary number for a segment of one frame.
                dts = min(packet.dts, packet.pts)
                packet.dts = last = dts if last is None else max(dts, last + 1)
                yield packet
