"""The planes that steps work on: the source's own, unless the result's codec or size needs others."""

import io
import re
import threading
from contextlib import suppress
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from restora.media.video.colour import VideoColour
from restora.media.video.reading import planes_of

BT709, LIMITED, FULL = 1, 1, 2
SUBSAMPLINGS = {(2, 2): "420", (2, 1): "422", (1, 1): "444"}
# Matroska's ChromaSitingHorz and ChromaSitingVert elements, in which 1 is on the luma sample and 2 is halfway.
MATROSKA_SITING = re.compile(rb"\x55\xb7\x81([\1\2])\x55\xb8\x81([\1\2])")
SITING_NAMES = {b"\1\2": "left", b"\2\2": "center", b"\1\1": "topleft", b"\2\1": "top"}


def chroma_siting(stream: Any) -> str | None:
    """PyAV has no attribute for the siting, so it is read from a Matroska header that FFmpeg writes."""
    header = io.BytesIO()
    with suppress(av.FFmpegError, ValueError), av.open(header, "w", "matroska") as container:
        container.add_stream_from_template(stream, opaque=True)
        container.start_encoding()
    found = MATROSKA_SITING.search(header.getvalue())
    return SITING_NAMES[found[1] + found[2]] if found else None


class WorkingFormat:
    """Converts frames like `first` to planes of `size`, as stored, for the codec that was asked for, if any.

    Asking for h264 gives 8 bits in 4:2:0, which every player shows. Otherwise the source's layout stays.
    """

    def __init__(
        self, first: av.VideoFrame, siting: str | None, size: tuple[int, int], codec: str | None
    ) -> None:
        source = self.source = first.format
        self.size, self.source_bits = size, max(part.bits for part in source.components)
        self.codec = codec or ("h264" if self.source_bits <= 8 else "hevc")
        is_rgb, is_prores = source.is_rgb or source.has_palette, self.codec == "prores"
        self.is_grey = len(source.components) < 3 and not is_rgb
        self.source_has_alpha = any(part.is_alpha for part in source.components)
        self.has_alpha = is_prores and self.source_has_alpha
        own = self.source_subsampling = (4 // source.chroma_width(4), 4 // source.chroma_height(4))
        if is_prores:
            subsampling = (1, 1) if self.has_alpha or (own == (1, 1) and not self.is_grey) else (2, 1)
        else:
            keeps_own = own in SUBSAMPLINGS and not (is_rgb or self.is_grey or codec == "h264")
            subsampling = own if keeps_own else (2, 2)
        is_full = first.color_range == FULL or source.name.startswith("yuvj")
        self.colour = VideoColour(
            bits=10 if is_prores or (self.codec == "hevc" and self.source_bits > 8) else 8,
            subsampling=subsampling,
            # FFmpeg's scaler centres the chroma that it subsamples, unless the source has a siting.
            siting=siting or ("center" if own == (1, 1) else "left"),
            full_range=is_full and not is_rgb and not is_prores,  # ProRes has no flag for full range.
            matrix=BT709 if is_rgb else first.colorspace,
            transfer=first.color_trc,
            primaries=first.color_primaries,
        )
        self.name = f"yuv{'a' * self.has_alpha}{SUBSAMPLINGS[subsampling]}p{'10le' * (self.colour.bits > 8)}"
        self.plane_shapes = self.colour.plane_shapes(size[1], size[0], 3 + self.has_alpha)
        self.range = FULL if self.colour.full_range else LIMITED
        self._options: dict[str, Any] = {"format": self.name, "dst_color_range": self.range}
        if is_rgb:
            self._options["dst_colorspace"] = "ITU709"
        else:
            self._options["src_color_range"] = FULL if is_full else LIMITED
        self._keeps_range = is_full == self.colour.full_range
        self._scalers = threading.local()  # A scaler is slow to set up, and serves one thread at a time.

    def planes(self, frame: av.VideoFrame) -> list[np.ndarray]:
        is_alike = frame.format.name.replace("yuvj", "yuv") == self.name and self._keeps_range
        if not (is_alike and (frame.width, frame.height) == self.size):
            scaler = vars(self._scalers).setdefault("scaler", VideoReformatter())
            frame = scaler.reformat(frame, *self.size, interpolation="BICUBIC", threads=1, **self._options)
        return planes_of(frame)

    def notes(self) -> list[str]:
        """What the conversion loses."""
        layout, bits = ":".join(SUBSAMPLINGS[self.colour.subsampling]), self.colour.bits
        loses_colour = not self.is_grey and any(np.less(self.source_subsampling, self.colour.subsampling))
        is_cropped = self.plane_shapes[0] != self.size[::-1]
        losses = {
            f"The result was reduced from {self.source_bits} to {bits} bits.": self.source_bits > bits,
            f"The colours were converted from {self.source.name} to {layout}.": loses_colour,
            "Transparency was dropped: only ProRes holds it.": self.source_has_alpha and not self.has_alpha,
            f"A row or column was dropped: {layout} needs even sides.": is_cropped,
        }
        return [note for note, holds in losses.items() if holds]
