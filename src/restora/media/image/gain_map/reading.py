"""Finds a file's gain map.

libvips' Ultra HDR loader is not used: it passes over Lightroom's files, and takes Apple's headroom for stops.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from restora.media.image.colour.tags import heif_profile
from restora.media.image.containers import MALFORMED, Bytes, jpeg, starts_with
from restora.media.image.containers.heif import XMP_TYPE, Heif
from restora.media.image.containers.tiff import Directory, Tiff
from restora.media.image.gain_map.model import GainMap, GainRange
from restora.media.image.metadata.exif import APPLE
from restora.media.image.metadata.xmp import EMPTY, Xmp

# It ends the type of Apple's auxiliary picture, and of the one that Adobe wrote before there was a standard.
AUXILIARY_TYPE = b":aux:hdrgainmap"

# It takes an image file's bytes and an orientation to undo, and gives 8-bit pixels and their profile.
Decode = Callable[[Bytes, int], tuple[np.ndarray, bytes | None]]


def is_gain_map(picture: jpeg.Jpeg) -> bool:
    packets = b"".join(picture.payloads(jpeg.XMP))
    return bool(picture.payloads(jpeg.ISO_GAIN_MAP)) or b"GainMapMax" in packets or AUXILIARY_TYPE in packets


def jpeg_gain_map(picture: jpeg.Jpeg, exif: bytes | None, orientation: int, decode: Decode) -> GainMap:
    """`picture` is the gain map's own JPEG. `exif` and `orientation` are those of the photo."""
    pixels, profile = decode(picture.data, orientation)
    for payload in picture.payloads(jpeg.ISO_GAIN_MAP):
        with suppress(*MALFORMED):
            return GainMap(pixels, GainRange.from_iso(bytes(payload)), profile)
    return _described(pixels, picture.payloads(jpeg.XMP), exif)


def heif_gain_map(heif: Heif, exif: bytes | None, decode: Decode) -> GainMap | None:
    def pixels_of(id: int) -> np.ndarray:
        # A map that has no turn of its own lies over the stored picture.
        orientation = heif.items[heif.primary].orientation if heif.items[id].orientation == 1 else 1
        return decode(heif.alone(id).serialize(), orientation)[0]

    for item in heif.referring_to(heif.primary, b"dimg").values():
        if item.kind == b"tmap" and item.references[b"dimg"][0] == heif.primary:
            if item.content[0]:
                raise ValueError("The gain map is of a later version.")
            gain = GainRange.from_iso(item.content[1:])
            return GainMap(pixels_of(item.references[b"dimg"][1]), gain, heif_profile(item, False, []))
    for id, item in heif.referring_to(heif.primary, b"auxl").items():
        if any(AUXILIARY_TYPE in payload for payload in item.payloads(b"auxC")):
            packets = [
                x.content for x in heif.referring_to(id, b"cdsc").values() if x.content_type == XMP_TYPE
            ]
            return _described(pixels_of(id), packets, exif)
    return None


def _described(pixels: np.ndarray, packets: Sequence[Bytes], exif: bytes | None) -> GainMap:
    """A map that its own XMP describes, in Adobe's and Ultra HDR's terms or else in Apple's."""
    parsed = [Xmp(packet) for packet in packets or [EMPTY]]
    for xmp in parsed:
        if xmp.find("hdrgm:GainMapMax"):
            return GainMap(pixels, GainRange.from_xmp(xmp))
    return GainMap.from_apple(pixels, _apple_stops(parsed[0], exif))


def _apple_stops(xmp: Xmp, exif: bytes | None) -> float:
    """The headroom. Older iPhones give it in the maker note, by "Applying Apple HDR effect to your photos"."""
    for text in xmp.texts("HDRGainMap:HDRGainMapHeadroom"):
        return max(math.log2(float(text)), 0.01)
    inner = Tiff(memoryview(exif or b"")).first().child(IFD.Exif)
    note = inner.field(Tag.MakerNote) if inner else None
    if not note or not starts_with(note.data, APPLE):
        raise ValueError("The gain map has no headroom.")
    tags = Directory(Tiff(note.data, ">"), 14)
    headroom, gain = (n / d for n, d in (tags.values(33), tags.values(48) or (0, 1)))
    if headroom < 1:
        return max(1.8 - 20 * gain if gain <= 0.01 else 1.601 - 0.101 * gain, 0.01)
    return max(3.0 - 70 * gain if gain <= 0.01 else 2.303 - 0.303 * gain, 0.01)
