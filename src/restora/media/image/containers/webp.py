"""A WebP's chunks."""

import struct
from collections.abc import Iterator

from restora.media.image.containers import Bytes, counted

ALPHA_FLAG = 0x10
FLAGS = {b"EXIF": 0x08, b"XMP ": 0x04}


def chunks(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    position = 12
    for _ in counted():
        if position + 8 > len(data):
            return
        kind, length = struct.unpack_from("<4sI", data, position)
        if not kind.strip(b"\0"):
            return
        yield kind, data[position + 8 : position + 8 + length]
        position += 8 + length + length % 2


def is_lossless(data: memoryview) -> bool:
    for kind, payload in chunks(data):
        if kind in (b"VP8 ", b"VP8L"):
            return kind == b"VP8L"
        if kind == b"ANMF":  # The frame's own chunks follow its place and duration.
            return bytes(payload[16:20]) == b"VP8L"
    return False


def with_chunks(
    data: memoryview, size: tuple[int, int], has_alpha: bool, added: dict[bytes, bytes]
) -> list[Bytes]:
    """The pieces of a file with EXIF and XMP chunks added. That needs the extended header."""
    if not added:
        return [data]
    if bytes(data[12:16]) == b"VP8X":
        header, rest = bytearray(data[20:30]), data[30:]
    else:
        sides = b"".join((side - 1).to_bytes(3, "little") for side in size)
        header, rest = bytearray([ALPHA_FLAG * has_alpha, 0, 0, 0]) + sides, data[12:]
    header[0] |= sum(FLAGS[kind] for kind in added)
    pieces: list[Bytes] = [b"WEBP", _chunk(b"VP8X", header), rest, *(_chunk(*pair) for pair in added.items())]
    return [b"RIFF" + struct.pack("<I", sum(map(len, pieces))), *pieces]


def _chunk(kind: bytes, payload: Bytes) -> bytes:
    return struct.pack("<4sI", kind, len(payload)) + payload + bytes(len(payload) % 2)
