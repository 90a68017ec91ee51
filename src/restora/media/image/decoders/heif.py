"""AVIF through libvips, and HEIC through pi-heif, since the wheel of libvips has no HEVC decoder."""

import io
import struct
from typing import Any

import numpy as np
import pi_heif

from restora.media.image.colour.coded import coded_colour
from restora.media.image.colour.tags import heif_profile, profile_for_numbers
from restora.media.image.containers.boxes import children
from restora.media.image.containers.heif import Heif, Item
from restora.media.image.decoders.base import (
    Decoder,
    Size,
    UnreadableError,
    VipsDecoder,
    unpremultiplied,
    upright_pixels,
    widened,
)
from restora.media.image.resizing import from_array

TRANSFORMS = (b"clap", b"irot", b"imir")
MONOCHROME = 0x10  # In the third byte of av1C.
MAX_VIPS_ITEMS = 256  # libvips refuses more, unless all its limits are lifted.


def has_main_picture(data: memoryview) -> bool:
    """An animation may have only its track."""
    top = children(data)
    return b"moov" not in top or b"pitm" in children(top.get(b"meta", data[:0])[4:])


class AvifDecoder(VipsDecoder):
    def read_header(self) -> None:
        heif = self.heif = Heif.parse(self.data)
        if _turn_alpha_with_picture(heif):
            self.source = heif.serialize()
        self.open(unlimited=len(heif.items) > MAX_VIPS_ITEMS)
        self.turn(1)  # libheif turns the pixels.
        self.orientation = heif.items[heif.primary].orientation
        # A picture may be a crop of a much larger one, which is decoded first.
        sizes = [struct.unpack(">4xII", x) for item in heif.items.values() for x in item.payloads(b"ispe")]
        self.pixel_bytes *= max([1, *(w * h // (self.size[0] * self.size[1]) for w, h in sizes)])
        self.pages += b"moov" in children(self.data)

    def colours_and_alpha(self, image: Any) -> Any:
        self.profile = _profile(self.heif, False, self.notes)
        if _is_narrow_grey(self.heif):  # libheif widens the range only when it converts from YCbCr.
            full = widened(image[:3])
            image = full.bandjoin(image[3]) if image.bands == 4 else full
        if (bits := self.get("bits-per-sample") or 8) > 8:  # libvips shifts the values, so white falls short.
            image = image | (image >> bits)
        is_premultiplied = b"prem" in self.heif.items[self.heif.primary].references and image.bands == 4
        return unpremultiplied(image) if is_premultiplied else image


class HeicDecoder(Decoder):
    def read_header(self) -> None:
        self.heif = Heif.parse(self.data)
        if (codec := _first_tile(self.heif).kind) != b"hvc1":
            raise UnreadableError(
                f"this HEIF file is coded as {codec.decode('latin-1')!r}. Send HEIC or AVIF."
            )
        # pi-heif gets the picture alone, because a damaged name of a tag item makes it crash the process.
        source = io.BytesIO(self.heif.alone(self.heif.primary).serialize())
        self.file = pi_heif.open_heif(source, convert_hdr_to_8bit=False)
        self.size, self.pages = self.file.size, self.heif.picture_count
        self.orientation = self.heif.items[self.heif.primary].orientation
        self.pixel_bytes = (3 + self.file.has_alpha) * (1 if self.file.info["bit_depth"] == 8 else 2)

    def decode(self, size: Size) -> np.ndarray:
        """libheif turns the pixels, and scales more than 8 bits to 16."""
        pixels, premultiplied = np.atleast_3d(np.array(self.file)), self.file.premultiplied_alpha
        self.profile = _profile(self.heif, pixels.shape[2] < 3, self.notes)
        if size == pixels.shape[1::-1] and not premultiplied:
            return pixels
        return upright_pixels(
            unpremultiplied(from_array(pixels)) if premultiplied else from_array(pixels), size
        )


def _first_tile(heif: Heif) -> Item:
    """The main picture itself, unless it is derived from others."""
    item = heif.items[heif.primary]
    for _ in range(2):  # It may be a turned copy of a grid.
        item = heif.items[item.references[b"dimg"][0]] if b"dimg" in item.references else item
    return item


def _profile(heif: Heif, grey: bool, notes: list[str]) -> bytes | None:
    for item in (heif.items[heif.primary], _first_tile(heif)):
        if item.payloads(b"colr"):
            return heif_profile(item, grey, notes)
    primaries, transfer, _ = coded_colour(_first_tile(heif))
    return profile_for_numbers(primaries, transfer, grey, None, notes)


def _is_narrow_grey(heif: Heif) -> bool:
    tile = _first_tile(heif)
    if not any(config[2] & MONOCHROME for config in tile.payloads(b"av1C")):
        return False
    for payload in (*heif.items[heif.primary].payloads(b"colr"), *tile.payloads(b"colr")):
        if payload.startswith(b"nclx"):
            return not payload[10] & 0x80
    return coded_colour(tile)[2]


def _turn_alpha_with_picture(heif: Heif) -> bool:
    """libavif before 1.3 left the crop and the turn off the alpha. Add them, and return whether any were."""
    transforms, changed = [x for x in heif.items[heif.primary].properties if x.kind in TRANSFORMS], False
    for item in heif.referring_to(heif.primary, b"auxl").values() if transforms else ():
        if not any(x.kind in TRANSFORMS for x in item.properties):
            item.properties += transforms
            changed = True
    return changed
