"""Finds the tags in a file of any format."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from PIL.ExifTags import Base as Tag

from restora.media.image.containers import MALFORMED, Bytes, jpeg, png, webp
from restora.media.image.containers.heif import XMP_TYPE, Heif
from restora.media.image.containers.tiff import Tiff
from restora.media.image.metadata import iptc
from restora.media.image.metadata.exif import exif_of_tiff, from_header
from restora.media.image.metadata.original import XMP_PACKET
from restora.media.image.metadata.tags import Metadata
from restora.media.image.metadata.xmp import wide_encoding

# Each is a field of `Metadata` and its content, or "text:" and a keyword.
Found = Iterator[tuple[str, Bytes]]


def read_metadata(found: Found) -> tuple[Metadata, bool]:
    """The first block of each kind, and whether all could be read."""
    blocks: dict[str, bytes] = {}
    texts, complete = [], True
    try:
        for name, content in found:
            if name.startswith("text:"):
                texts.append((name.removeprefix("text:"), bytes(content)))
                continue
            with suppress(ValueError):  # A block that is not what it claims to be holds no tags.
                if block := _normalized(name, memoryview(content)):
                    blocks.setdefault(name, block)
    except MALFORMED:
        complete = False
    return Metadata(**blocks, texts=tuple(texts)), complete


def _normalized(name: str, content: memoryview) -> bytes | None:
    if name == "iptc":
        return iptc.unwrapped(content)
    if name == "xmp" and (encoding := wide_encoding(content)):
        return str(content, encoding, "replace").encode()
    return bytes(from_header(content)) if name == "exif" else bytes(content).strip(b"\0 \r\n\t")


def in_jpeg(data: memoryview) -> Found:
    picture = jpeg.Jpeg(data, header_only=True)
    yield from (("exif", payload) for payload in picture.payloads(jpeg.EXIF))
    packets = picture.payloads(jpeg.XMP)
    yield from (("xmp", packet) for packet in packets)
    for digest, parts in picture.extended_xmp().items():
        if any(digest in bytes(packet) for packet in packets):
            yield "extended_xmp", b"".join(parts)
    yield from (("extended_xmp", packet) for packet in packets[1:])  # Some phones write a second packet.
    yield "iptc", b"".join(picture.payloads(jpeg.PHOTOSHOP))
    yield from (("text:Comment", x.payload) for x in picture.segments if x.marker == jpeg.COMMENT)
    for payload in picture.payloads(jpeg.EXIF)[:1]:
        with suppress(*MALFORMED):
            yield from _in_directory(Tiff(from_header(payload)), 0)


def in_png(data: memoryview) -> Found:
    for chunk, text in png.chunks_with_texts(data):
        if chunk.kind.lower() == b"exif":
            yield "exif", chunk.payload
        elif text and text.keyword == png.XMP_KEYWORD:
            yield "xmp", text.content
        elif text and text.profile_name == "app1":
            is_xmp = text.content.startswith(jpeg.XMP[1])
            yield "xmp" if is_xmp else "exif", text.content.removeprefix(jpeg.XMP[1])
        elif text and text.profile_name in ("exif", "xmp", "iptc", "8bim"):
            yield text.profile_name.replace("8bim", "iptc"), text.content
        elif text and not text.profile_name and not re.match("exif:|tiff:", text.keyword):
            yield f"text:{text.keyword}", text.content


def in_webp(data: memoryview) -> Found:
    names = {b"EXIF": "exif", b"XMP ": "xmp", b"XMP\0": "xmp", b"PSAI": "iptc"}
    yield from ((names[kind], payload) for kind, payload in webp.chunks(data) if kind in names)


def in_tiff(data: memoryview, page: int = 0) -> Found:
    tiff = Tiff(data)
    yield from _in_directory(tiff, page)
    if exif := exif_of_tiff(tiff.page(page)):
        yield "exif", exif


def in_heif(data: memoryview) -> Found:
    heif = Heif.parse(data)
    for item in heif.items.values():
        if heif.primary in item.references.get(b"cdsc", [heif.primary]):
            if item.kind == b"Exif":
                yield "exif", item.content
            elif item.content_type == XMP_TYPE:
                yield "xmp", item.content


def in_other(data: memoryview) -> Found:
    """XMP is made to be found by a search, whatever the format."""
    if match := XMP_PACKET.search(data):
        yield "xmp", match[0]


def _in_directory(tiff: Tiff, page: int) -> Found:
    for tag, field in tiff.page(page).fields([Tag.XMLPacket, Tag.IPTCNAA, Tag.ImageResources]):
        yield "xmp" if tag == Tag.XMLPacket else "iptc", field.data


FINDERS: dict[str, Callable[[memoryview], Found]] = {
    "jpeg": in_jpeg,
    "png": in_png,
    "webp": in_webp,
    "tiff": in_tiff,
    "avif": in_heif,
    "heic": in_heif,
    "gif": in_other,
}
