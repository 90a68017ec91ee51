"""Cameras' RAW files, developed by LibRaw into 16-bit sRGB."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import rawpy
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from restora.formats import fitted_size
from restora.media.image.arrays import looked_up
from restora.media.image.colour import icc
from restora.media.image.colour.curves import light_to_srgb, tone_mapped
from restora.media.image.containers import MALFORMED
from restora.media.image.containers.tiff import Tags, Tiff
from restora.media.image.decoders.base import Decoder, Size, UnreadableError, swapped
from restora.media.image.metadata.exif import DESCRIPTIVE, exif_from, tags_of
from restora.media.image.metadata.reading import Found, in_jpeg, in_tiff
from restora.media.image.resizing import resize_array

# Cameras leave room above white, and brighten their JPEGs by about this many stops. A DNG states its own.
USUAL_EXPOSURE = 0.7
ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # For each of LibRaw's "flip" values.
PANASONIC_PREVIEW = 0x2E
CR3_HEAD_BYTES = 1 << 18


class RawDecoder(Decoder):
    """No setting depends on the picture's content, so frames with one `white_balance` are developed alike."""

    pixel_bytes = 8  # LibRaw works on four channels.
    white_balance: Sequence[float] | None = None  # By default, the camera's.

    def read_header(self) -> None:
        self.raw = rawpy.RawPy()
        with _explained():
            self.raw.open_buffer(io.BytesIO(self.data))
            sizes = self.raw.sizes
        self.orientation = ORIENTATIONS.get(sizes.flip, 1)
        width, height, aspect = sizes.width, sizes.height, sizes.pixel_aspect
        # LibRaw stretches pixels that are not square.
        stored = (round(width * aspect), height) if aspect > 1 else (width, round(height / aspect))
        self.size = swapped(stored, self.orientation)

    def camera_white_balance(self) -> list[float] | None:
        with _explained():
            red, green, blue, second_green = self.raw.camera_whitebalance
        return [red, green, blue, second_green or green] if min(red, green, blue) > 0 else None

    def decode(self, size: Size) -> np.ndarray:
        balance = self.white_balance or self.camera_white_balance()
        with _explained():
            light = self.raw.postprocess(
                user_wb=list(balance) if balance else None,
                half_size=2 * max(size) <= max(self.size),
                gamma=(1, 1),
                no_auto_bright=True,
                adjust_maximum_thr=0,
                output_bps=16,
            )
        height, width, _ = light.shape
        # Fujifilm's diagonal sensors are turned.
        if abs(width / height * self.size[1] / self.size[0] - 1) > 0.02:
            factor = 1 + (2 * max(size) <= max(self.size))
            max_side, self.size = None if size == self.size else max(size), (width * factor, height * factor)
            size = fitted_size(*self.size, max_side)
        # The EXIF data may name the colours of the camera's JPEG, and a profile overrides that.
        self.profile = icc.profile_for_gamma(None, icc.SRGB, grey=light.shape[2] == 1, name="sRGB")
        gain = 2 ** self._exposure()
        table = light_to_srgb(tone_mapped(np.linspace(0, gain, 65536), gain))
        return looked_up((table * 65535).round().astype(np.uint16), resize_array(light, *size))

    def tags(self) -> Found:
        if bytes(self.data[4:8]) == b"ftyp":
            yield "exif", _exif_of_cr3(self.data[:CR3_HEAD_BYTES])
        elif bytes(self.data[:8]) == b"FUJIFILM":  # Its tags are those of its preview.
            yield from in_jpeg(self.data[int.from_bytes(self.data[84:88]) :])
        elif bytes(self.data[:4]) == b"IIU\0" and (
            preview := Tiff(self.data).first().field(PANASONIC_PREVIEW)
        ):
            yield from in_jpeg(preview.data)
        elif bytes(self.data[:2]) in (b"II", b"MM") and bytes(self.data[6:10]) != b"HEAP":
            yield from in_tiff(self.data)

    def _exposure(self) -> float:
        with suppress(*MALFORMED):
            if Tag.DNGVersion in (first := Tiff(self.data).first()):
                numerator, denominator = first.values(Tag.BaselineExposure) or (0, 1)
                return float(np.clip(numerator / denominator, -4, 8))
        return USUAL_EXPOSURE


def _exif_of_cr3(head: memoryview) -> bytes:
    """Canon keeps the main, EXIF and GPS directories as three small TIFFs, each in a box of its own."""
    found: dict[bytes, Tags] = {}
    for match in re.finditer(rb"(CMT[124])II\*\0", head):
        found.setdefault(match[1], tags_of(Tiff(head[match.end(1) :]).first(), ()))
    tags: Tags = {tag: field for tag, field in found[b"CMT1"].items() if tag in DESCRIPTIVE}
    tags |= {
        tag: found[name] for tag, name in ((IFD.Exif, b"CMT2"), (IFD.GPSInfo, b"CMT4")) if found.get(name)
    }
    return exif_from(tags, "<")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except rawpy.LibRawFileUnsupportedError as error:
        raise UnreadableError(
            "this RAW file is damaged, or its camera or compression is not supported. Convert it to DNG or TIFF."
        ) from error
    except rawpy.LibRawError as error:
        raise ValueError("LibRaw could not decode the file.") from error
