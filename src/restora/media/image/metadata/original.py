"""Removes the location from a whole file, and leaves its compressed pictures and video as they are."""

import hashlib
import re
from collections.abc import Callable
from itertools import islice

from restora.formats import ImageFormat
from restora.media.image.containers import Bytes, blank, joined, jpeg, png, starts_with, webp
from restora.media.image.containers.boxes import Box, boxes, children, split_at_video
from restora.media.image.containers.heif import Heif
from restora.media.image.containers.tiff import Tiff
from restora.media.image.metadata.location import (
    PLACE_NAME,
    PLACE_WORDS,
    erase_from_exif,
    erase_from_iptc,
    erase_from_tiff,
    erase_from_xmp,
)

# The application segments that hold no place. Some are needed to show the picture.
PLACELESS_SEGMENTS = (
    *(b"JFIF\0", b"JFXX\0", b"AMPF", b"AROT", b"Adobe", b"Ducky"),
    *(signature for _, signature in (jpeg.ICC, jpeg.MPF, jpeg.ISO_GAIN_MAP)),
)
THERMAL_SEGMENT = b"FLIR\0"  # It has a GPS record of its own, in binary.
PNG_PROFILES: dict[str | None, Callable[[memoryview], bool]] = {
    "exif": erase_from_exif,
    "xmp": erase_from_xmp,
    "iptc": erase_from_iptc,
    "8bim": erase_from_iptc,
}
XMP_PACKET = re.compile(rb"<x:xmpmeta.*?(?:</x:xmpmeta>|\Z)", re.DOTALL)
IPTC_START = re.compile(rb"\x1c\x02\x00\x00\x02")
SAMSUNG_COUNTRY = re.compile(rb"MCC_Data([0-9]{3})")
# Long enough not to occur by chance in compressed data.
TRAILER_WORDS = re.compile(rb"atitude|ongitude|[Ll]ocation_?[Ii]nfo")
ISO_6709 = re.compile(rb"[+-][0-9]{2,6}(\.[0-9]+)?[+-][0-9]{3}")
XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
PLACE_BOXES = {b"\xa9xyz", b"xyz ", b"loci", b"gps ", b"GPS ", b"gps0", b"sefd", b"jumb"}
# The sample descriptions of tracks that record the camera's position as it moves.
POSITION_TRACK = re.compile(rb"camm|gpmd|rtmd|djmd|location")
MAX_DEPTH, MAX_IPTC_TRAILERS = 8, 16


def without_location(data: memoryview, format: ImageFormat) -> list[Bytes]:
    """The pieces of the file. `data` is overwritten. It raises one of `MALFORMED` if a location might remain."""
    if format == "png":
        return _png_pieces(data)
    if format == "jpeg":
        picture = jpeg.Jpeg(data)
        _erase_from_trailer(picture.trailer, _erase_from_jpeg(picture))
    elif format == "tiff":
        erase_from_tiff(Tiff(data))
    elif format == "webp":
        _erase_from_webp(data)
    else:
        _erase_from_heif(data)
    return [data]


def erase_from_video(data: memoryview, depth: int = 0) -> None:
    """Turn the boxes of an MP4 that hold its location into free space."""
    if depth > MAX_DEPTH:
        raise ValueError("The boxes are nested too deeply.")
    for box in boxes(data):
        if box.kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"udta", b"ilst"):
            erase_from_video(box.payload, depth + 1)
        elif box.kind == b"meta":  # QuickTime's has no version and flags.
            erase_from_video(box.payload[0 if bytes(box.payload[4:8]) == b"hdlr" else 4 :], depth + 1)
        elif box.kind == b"stsd":
            if POSITION_TRACK.search(box.payload):
                raise ValueError("The video has a track of positions.")
        elif box.kind == b"XMP_" or (box.kind == b"uuid" and starts_with(box.payload, XMP_UUID)):
            erase_from_xmp(box.payload[len(XMP_UUID) * (box.kind == b"uuid") :])
        elif box.kind in PLACE_BOXES or (bytes(box.payload[4:8]) == b"data" and ISO_6709.search(box.payload)):
            _free(box)


def _free(box: Box) -> None:
    box.whole[4:8] = b"free"
    blank(box.payload)


def _erase_from_jpeg(picture: jpeg.Jpeg, located: bool = False) -> bool:
    for payload in picture.payloads(jpeg.EXIF):
        located |= erase_from_exif(payload)
    for payload in picture.payloads(jpeg.XMP):
        located |= erase_from_xmp(payload)
    with joined(picture.payloads(jpeg.PHOTOSHOP)) as resources:
        located |= erase_from_iptc(resources)
    for digest, parts in picture.extended_xmp().items():
        with joined(parts) as packet:
            changed = erase_from_xmp(packet)
        if changed:
            _rename_extended_xmp(picture, digest, hashlib.md5(packet).hexdigest().upper().encode())
            located = True
    known = (jpeg.EXIF, jpeg.XMP, jpeg.EXTENDED_XMP, jpeg.PHOTOSHOP)
    others = [
        segment
        for segment in picture.segments
        if segment.marker in range(0xE0, 0xF0)
        and not any(map(segment.is_a, known))
        and not starts_with(segment.payload, *PLACELESS_SEGMENTS)
    ]
    # Makers' own segments, and content credentials, are treated as maker notes are.
    located |= any(PLACE_WORDS.search(x.payload) or starts_with(x.payload, THERMAL_SEGMENT) for x in others)
    for segment in picture.segments:
        if segment.marker == jpeg.COMMENT and TRAILER_WORDS.search(segment.payload):
            blank(segment.payload, b" ")
    for segment in others if located else ():
        blank(segment.payload)
    return located


def _rename_extended_xmp(picture: jpeg.Jpeg, old: bytes, new: bytes) -> None:
    for payload in (*picture.payloads(jpeg.XMP), *picture.payloads(jpeg.EXTENDED_XMP)):
        payload[:] = bytes(payload).replace(old, new)


def _erase_from_trailer(trailer: memoryview, located: bool) -> None:
    """What follows a picture may be further pictures, a video, and the tags of phones and photo editors."""
    before, video, after = split_at_video(trailer)
    erase_from_video(video)
    for part in (before, after):
        for picture in jpeg.pictures_in(part):
            _erase_from_jpeg(picture, located)
        for match in XMP_PACKET.finditer(part):
            erase_from_xmp(part[match.start() : match.end()])
        for match in islice(IPTC_START.finditer(part), MAX_IPTC_TRAILERS):
            erase_from_iptc(part[match.start() :])
        for match in SAMSUNG_COUNTRY.finditer(part):
            blank(part[match.start(1) : match.end(1)], b"0")
        if TRAILER_WORDS.search(part) or re.search(rb"moov.{4}mvhd", part, re.DOTALL):
            raise ValueError("Data of an unknown kind after the picture may hold a location.")


def _png_pieces(data: memoryview) -> list[Bytes]:
    pieces: list[Bytes] = [png.SIGNATURE]
    end = len(png.SIGNATURE)
    for chunk, text in png.chunks_with_texts(data):
        piece: Bytes = chunk.whole
        end += len(chunk.whole)
        if chunk.kind.lower() == b"exif" and erase_from_exif(chunk.payload):
            piece = png.chunk(chunk.kind, chunk.payload)
        elif chunk.kind == b"zxIf" or (chunk.kind == b"caBX" and PLACE_WORDS.search(chunk.payload)):
            piece = b""  # Compressed EXIF, and content credentials.
        elif text:
            name = "xmp" if text.keyword == png.XMP_KEYWORD else text.profile_name
            if name == "app1":
                name = "xmp" if text.content.startswith(b"http") else "exif"
            content = memoryview(bytearray(text.content))
            if name in PNG_PROFILES and PNG_PROFILES[name](content):
                piece = png.Text(text.keyword, bytes(content)).chunk()
            elif names_a_place(text.keyword):
                piece = b""
        pieces.append(piece)
    _erase_from_trailer(data[end:], located=False)
    return [*pieces, data[end:]]


def names_a_place(keyword: str) -> bool:
    """Whether a PNG text is a location. ImageMagick repeats EXIF in texts such as exif:GPSLatitude."""
    return keyword == "exif:MakerNote" or bool(PLACE_NAME.fullmatch(keyword.rpartition(":")[2]))


def _erase_from_webp(data: memoryview) -> None:
    for kind, payload in webp.chunks(data):
        if kind == b"EXIF":
            erase_from_exif(payload)
        elif kind in (b"XMP ", b"XMP\0"):
            erase_from_xmp(payload)
        elif kind == b"PSAI":
            erase_from_iptc(payload)
        elif kind == b"C2PA" and PLACE_WORDS.search(payload):
            blank(payload)


def _erase_from_heif(data: memoryview) -> None:
    top = children(data)
    tracks = [children(box.payload) for box in boxes(top.get(b"moov", data[:0])) if box.kind == b"trak"]
    for meta in (parent[b"meta"] for parent in (top, *tracks) if b"meta" in parent):
        if b"iinf" not in children(meta[4:]):
            continue
        for item in Heif.parse(data, meta).items.values():
            if item.kind == b"mime" and item.content_encoding:
                raise ValueError("The tags are compressed.")
            if item.kind in (b"Exif", b"mime"):
                with joined(item.extents) as content:
                    (erase_from_exif if item.kind == b"Exif" else erase_from_xmp)(content)
    for box in boxes(data):
        if box.kind == b"uuid" and PLACE_WORDS.search(box.payload):
            _free(box)
        elif box.kind == b"moov":
            erase_from_video(box.whole)
        elif box.kind not in (b"ftyp", b"meta", b"mdat"):
            _erase_from_trailer(box.whole, located=False)
