"""JPEG, with its tags, a gain map as both Ultra HDR and ISO 21496-1, and a motion photo's video."""

import hashlib
import struct
from dataclasses import replace
from pathlib import Path

from restora.media.image.containers import Bytes, jpeg
from restora.media.image.gain_map.model import GainMap
from restora.media.image.metadata.exif import exif_for_result
from restora.media.image.metadata.iptc import as_resource
from restora.media.image.metadata.result import with_descriptions, with_one_packet
from restora.media.image.metadata.tags import Metadata
from restora.media.image.metadata.xmp import EMPTY, Xmp, description
from restora.media.image.picture import Picture
from restora.media.image.writing.common import DEFAULT_QUALITY, save_pieces, vips_image
from restora.media.image.writing.directory import directory_description

START = b"\xff\xd8"
ROOM_FOR_ADDITIONS = 2000  # In the XMP segment, for the directory and the digest of the extended XMP.


def write_jpeg(picture: Picture, path: Path, quality: int | None, notes: list[str]) -> None:
    image, quality = vips_image(picture), quality or DEFAULT_QUALITY
    if picture.alpha is not None:
        notes.append("The result was laid on white: jpeg holds no transparency.")
        image = image.flatten(background=255)
    body = memoryview(image.jpegsave_buffer(keep="icc", Q=quality))[len(START) :]
    gain_map = _gain_map_file(picture.gain_map, quality) if picture.gain_map else b""
    directory = directory_description("image/jpeg", len(gain_map), picture.video)
    head = [START, _jfif(picture), *_exif(picture, notes), *_xmp(picture.metadata, directory)]
    if iptc := picture.metadata.iptc:
        head += [
            jpeg.segment(jpeg.PHOTOSHOP, part)
            for _, part in _parts(as_resource(iptc), jpeg.room_in(jpeg.PHOTOSHOP))
        ]
    comments = [text for keyword, text in picture.metadata.texts if keyword.lower() == "comment"]
    head += [jpeg.segment((jpeg.COMMENT, b""), text[: jpeg.MAX_PAYLOAD]) for text in comments]
    if gain_map:
        head.append(jpeg.segment(jpeg.ISO_GAIN_MAP, bytes(4)))  # The main picture states only the version.
        head.append(jpeg.two_picture_index(sum(map(len, head)), len(body), len(gain_map)))
    pieces: list[Bytes] = [*head, body, gain_map, picture.video.content if picture.video else b""]
    save_pieces(path, pieces)


def _gain_map_file(gain_map: GainMap, quality: int) -> bytes:
    profile = None if gain_map.range.in_base_colours else gain_map.profile
    pixels = gain_map.pixels.repeat(3, 2) if profile and gain_map.pixels.shape[2] == 1 else gain_map.pixels
    encoded = vips_image(Picture(pixels, profile=profile)).jpegsave_buffer(keep="icc", Q=quality)
    xmp = jpeg.segment(jpeg.XMP, Xmp(EMPTY).with_descriptions(gain_map.range.to_xmp()))
    return START + xmp + jpeg.segment(jpeg.ISO_GAIN_MAP, gain_map.range.to_iso()) + encoded[len(START) :]


def _jfif(picture: Picture) -> bytes:
    dpi = (min(max(round(x * 25.4), 1), 65535) for x in picture.resolution)
    return jpeg.segment(jpeg.JFIF, struct.pack(">BBBHH2x", 1, 2, 1, *dpi))


def _exif(picture: Picture, notes: list[str]) -> list[bytes]:
    exif, room = picture.metadata.exif, jpeg.room_in(jpeg.EXIF) - 1
    if exif and len(exif) > room:
        exif = exif_for_result(exif, picture.size, turned=False, with_maker_note=False)
        fits = len(exif) <= room
        notes.append(f"The {'maker note' if fits else 'EXIF data'} was left out: it is too large for jpeg.")
        exif = exif if fits else None
    return [jpeg.segment(jpeg.EXIF, b"\0" + exif)] if exif else []


def _xmp(metadata: Metadata, directory: bytes) -> list[bytes]:
    """What does not fit into one segment becomes extended XMP (XMP Specification, part 3)."""
    if metadata.xmp and len(metadata.xmp) > jpeg.room_in(jpeg.XMP) - ROOM_FOR_ADDITIONS:
        metadata = replace(metadata, xmp=None, extended_xmp=with_one_packet(metadata).xmp)
    extended = []
    if packet := metadata.extended_xmp:
        digest = hashlib.md5(packet).hexdigest().upper()
        metadata = with_descriptions(metadata, description({"xmpNote:HasExtendedXMP": digest}))
        for start, part in _parts(packet, jpeg.room_in(jpeg.EXTENDED_XMP) - jpeg.EXTENDED_XMP_HEADER.size):
            header = jpeg.EXTENDED_XMP_HEADER.pack(digest.encode(), len(packet), start)
            extended.append(jpeg.segment(jpeg.EXTENDED_XMP, header + part))
    main = with_descriptions(metadata, directory).xmp
    return [jpeg.segment(jpeg.XMP, main), *extended] if main else []


def _parts(block: bytes, size: int) -> list[tuple[int, bytes]]:
    return [(start, block[start : start + size]) for start in range(0, len(block), size)]
