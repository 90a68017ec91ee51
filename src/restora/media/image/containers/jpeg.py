"""A JPEG's segments, and the further pictures that may follow its end."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from restora.media.image.containers import MAX_PARTS, Bytes, counted, starts_with

START, END, SCAN, COMMENT = 0xD8, 0xD9, 0xDA, 0xFE
FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
MAX_EXTENDED_PACKETS = 16  # Only one is in use. Editors may leave older ones behind.
MAX_PAYLOAD = 65_533

# The kinds of application segment: each is a marker, and the signature with which its payload starts.
Kind = tuple[int, bytes]
JFIF: Kind = 0xE0, b"JFIF\0"
EXIF: Kind = 0xE1, b"Exif\0"
XMP: Kind = 0xE1, b"http://ns.adobe.com/xap/1.0/\0"
EXTENDED_XMP: Kind = 0xE1, b"http://ns.adobe.com/xmp/extension/\0"
ICC: Kind = 0xE2, b"ICC_PROFILE\0"
MPF: Kind = 0xE2, b"MPF\0"
ISO_GAIN_MAP: Kind = 0xE2, b"urn:iso:std:iso:ts:21496:-1\0"
PHOTOSHOP: Kind = 0xED, b"Photoshop 3.0\0"
EXTENDED_XMP_HEADER = struct.Struct(">32sII")  # The packet's MD5 digest and length, and this part's offset.

MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # Restart markers and stuffed bytes are part of a scan.
PICTURE_START = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0-\xef\xfe]")


@dataclass(frozen=True)
class Segment:
    marker: int
    payload: memoryview

    def is_a(self, kind: Kind) -> bool:
        return self.marker == kind[0] and starts_with(self.payload, kind[1])


class Jpeg:
    """With `header_only`, nothing after the start of the first scan is read, and `trailer` is empty."""

    def __init__(self, data: memoryview, header_only: bool = False) -> None:
        self.segments: list[Segment] = []
        position, end = 2, len(data)
        while match := MARKER.search(data, position):
            marker, position = match[0][1], match.end()
            if marker == END:
                end = position
                break
            if marker == START:  # The picture lacks its end marker, and the next one begins.
                end = match.start()
                break
            if marker == SCAN and header_only:
                break
            if len(self.segments) == MAX_PARTS:
                raise ValueError("The JPEG has too many segments.")
            length = int.from_bytes(data[position : position + 2])
            self.segments.append(Segment(marker, data[position + 2 : position + length]))
            position += length
        self.data, self.trailer = data[:end], data[end:]

    def payloads(self, kind: Kind) -> list[memoryview]:
        """The payloads of one kind, without their signature."""
        return [segment.payload[len(kind[1]) :] for segment in self.segments if segment.is_a(kind)]

    def extended_xmp(self) -> dict[bytes, list[memoryview]]:
        """The parts of each extended XMP packet in order, by the packet's digest."""
        packets: dict[bytes, list[memoryview]] = {}
        for part in sorted(self.payloads(EXTENDED_XMP), key=EXTENDED_XMP_HEADER.unpack_from):
            packets.setdefault(bytes(part[:32]), []).append(part[EXTENDED_XMP_HEADER.size :])
        if len(packets) > MAX_EXTENDED_PACKETS:
            raise ValueError("The JPEG has too many XMP packets.")
        return packets


def pictures_in(data: memoryview) -> Iterator[Jpeg]:
    """The JPEGs inside other data. They are searched for, since editors leave their MPF index out of date."""
    position = 0
    for _ in counted():
        if not (match := PICTURE_START.search(data, position)):
            return
        position = match.end()
        second = position + int.from_bytes(data[position : position + 2])
        if MARKER.match(data, second):  # Four bytes alone also match by chance.
            picture = Jpeg(data[match.start() :])
            position = match.start() + len(picture.data)
            yield picture


def segment(kind: Kind, payload: Bytes) -> bytes:
    marker, signature = kind
    return struct.pack(">BBH", 0xFF, marker, 2 + len(signature) + len(payload)) + signature + payload


def room_in(kind: Kind) -> int:
    return MAX_PAYLOAD - len(kind[1])


def two_picture_index(before: int, after: int, second_size: int) -> bytes:
    """The MPF segment (CIPA DC-007) of a picture that has this many bytes before and after that segment."""
    signature_end, size = 8, 90
    first_size = before + size + after
    tags = struct.pack(">HHI4s HHII HHII", 0xB000, 7, 4, b"0100", 0xB001, 4, 1, 2, 0xB002, 7, 32, 50)
    primary = struct.pack(">IIII", 0x030000, first_size, 0, 0)
    second = struct.pack(">IIII", 0, second_size, first_size - before - signature_end, 0)
    return segment(MPF, b"MM\0*" + struct.pack(">IH", 8, 3) + tags + bytes(4) + primary + second)
