"""AVIF. libvips encodes the pictures, but can write neither colour tags nor a gain map, so those are added."""

import struct
from pathlib import Path

from restora.media.image.colour import icc
from restora.media.image.colour.curves import PQ, SRGB_PRIMARIES, SRGB_TRANSFER, UNSPECIFIED
from restora.media.image.containers.boxes import box
from restora.media.image.containers.heif import XMP_TYPE, Heif, Item, Property
from restora.media.image.gain_map.model import GainMap
from restora.media.image.metadata.result import with_descriptions, with_iptc_in_xmp, with_one_packet
from restora.media.image.picture import Picture
from restora.media.image.writing.common import save_pieces, vips_image
from restora.media.image.writing.directory import directory_description

DEFAULT_QUALITY = 85
DEEP_BITS = 10  # Few phones can decode 12.
EFFORT = 1
BT601_MATRIX, FULL_RANGE = 6, 0x80  # How libvips converts RGB to YCbCr.


def write_avif(picture: Picture, path: Path, quality: int | None, notes: list[str]) -> None:
    quality = quality or DEFAULT_QUALITY
    if picture.white > 255 and picture.format != "avif":
        notes.append(f"The result was reduced to {DEEP_BITS} bits, the most that is written to avif.")
    heif = _encoded(picture, quality, _colour(picture.profile))
    directory = directory_description("image/avif", 0, picture.video, padding=8)
    metadata = with_descriptions(with_iptc_in_xmp(with_one_packet(picture.metadata)), directory)
    shown = [heif.primary]
    if picture.gain_map:
        shown.insert(0, _add_gain_map(heif, picture, picture.gain_map, quality))
    describes = {b"cdsc": [heif.primary]}
    if metadata.exif:
        heif.add(Item(b"Exif", [memoryview(bytes(4) + metadata.exif)], references=describes))
    if metadata.xmp:
        heif.add(Item(b"mime", [memoryview(metadata.xmp)], references=describes, content_type=XMP_TYPE))
    video = box(b"mpvd", picture.video.content) if picture.video else b""
    save_pieces(path, [heif.serialize(alternatives=shown if picture.gain_map else ()), video])


def _encoded(picture: Picture, quality: int, colour: list[Property]) -> Heif:
    bits = 8 if picture.white == 255 else DEEP_BITS
    content = vips_image(picture).heifsave_buffer(
        keep="none", compression="av1", Q=quality, bitdepth=bits, effort=EFFORT
    )
    heif = Heif.parse(memoryview(content))
    main = heif.items[heif.primary]
    # Properties that describe the picture must come before those that crop it.
    main.properties = colour + [x for x in main.properties if x.kind != b"colr"]
    return heif


def _add_gain_map(heif: Heif, picture: Picture, gain_map: GainMap, quality: int) -> int:
    """Add the map, and the item that stands for the picture with the map applied. Return that item's id."""
    pixels = gain_map.pixels.repeat(3 // gain_map.pixels.shape[2], 2)
    encoded = _encoded(Picture(pixels), quality, [_nclx(UNSPECIFIED, UNSPECIFIED)])
    item = encoded.items[encoded.primary]
    item.hidden = True
    if gain_map.profile:
        colour = _colour(gain_map.profile)
    else:
        primaries, _ = icc.cicp_of(picture.profile) or (UNSPECIFIED if picture.profile else SRGB_PRIMARIES, 0)
        colour = [_nclx(primaries, PQ if gain_map.range.brightens else SRGB_TRANSFER)]
    properties = [Property(b"ispe", struct.pack(">4xII", *picture.size)), *colour]
    inputs = {b"dimg": [heif.primary, heif.add(item)]}
    heif.brands += b"tmap"
    return heif.add(Item(b"tmap", [memoryview(b"\0" + gain_map.range.to_iso())], properties, inputs))


def _colour(profile: bytes | None) -> list[Property]:
    if not profile:
        return [_nclx(SRGB_PRIMARIES, SRGB_TRANSFER)]
    if cicp := icc.cicp_of(profile):
        return [_nclx(*cicp)]
    return [Property(b"colr", b"prof" + profile), _nclx(UNSPECIFIED, UNSPECIFIED)]


def _nclx(primaries: int, transfer: int) -> Property:
    return Property(b"colr", struct.pack(">4sHHHB", b"nclx", primaries, transfer, BT601_MATRIX, FULL_RANGE))
