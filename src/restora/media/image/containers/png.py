"""A PNG's chunks and its texts."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from restora.media.image.containers import Bytes, counted

SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER_END = 33  # The signature and the IHDR chunk come first.
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
XMP_KEYWORD = "XML:com.adobe.xmp"
RAW_PROFILE = "Raw profile type "  # ImageMagick's and ExifTool's keywords for binary tags start with this.
MAX_CHUNKS = 1 << 20  # libpng starts a new one every 8 kB.
MAX_TEXT_BYTES = 32_000_000  # For all texts together, once they are decompressed.


@dataclass(frozen=True)
class Chunk:
    kind: bytes
    payload: memoryview
    whole: memoryview


@dataclass(frozen=True)
class Text:
    keyword: str
    content: bytes  # In UTF-8, or the bytes that a raw profile stands for.

    @property
    def profile_name(self) -> str | None:
        return self.keyword[len(RAW_PROFILE) :].lower() if self.keyword.startswith(RAW_PROFILE) else None

    def chunk(self) -> bytes:
        keyword = self.keyword.encode("latin-1")
        if name := self.profile_name:
            digits = self.content.hex("\n", -36)
            return chunk(
                b"zTXt",
                keyword + b"\0\0" + zlib.compress(f"\n{name}\n{len(self.content):8}\n{digits}\n".encode()),
            )
        return chunk(b"iTXt", keyword + bytes(5) + self.content)


def chunks(data: memoryview) -> Iterator[Chunk]:
    position = len(SIGNATURE)
    for _ in counted(MAX_CHUNKS):
        if position + 12 > len(data):
            return
        length, kind = struct.unpack_from(">I4s", data, position)
        if not kind.isalpha():
            return
        whole = data[position : position + length + 12]
        yield Chunk(kind, whole[8 : 8 + length], whole)
        if kind == b"IEND":
            return
        position += len(whole)


def chunks_with_texts(data: memoryview) -> Iterator[tuple[Chunk, Text | None]]:
    room = MAX_TEXT_BYTES
    for part in chunks(data):
        text = _text(part, room) if part.kind in TEXT_CHUNKS else None
        room -= len(text.content) if text else 0
        yield part, text


def chunk(kind: bytes, payload: Bytes) -> bytes:
    return struct.pack(">I", len(payload)) + kind + payload + struct.pack(">I", zlib.crc32(kind + payload))


def _text(part: Chunk, room: int) -> Text:
    name, _, content = bytes(part.payload).partition(b"\0")
    keyword, compressed = name.decode("latin-1"), part.kind == b"zTXt"
    if part.kind == b"iTXt":
        compressed, content = bool(content[0]), content[2:].split(b"\0", 2)[2]
    elif compressed:
        content = content[1:]
    if compressed:
        content = zlib.decompressobj().decompress(content, max(room, 0) + 1)
    if len(content) > room:
        raise ValueError("The PNG's texts are too long.")
    if keyword.startswith(RAW_PROFILE):
        digits = content.split(b"\n", 3)[3]  # An empty line, the name and the length come first.
        return Text(keyword, bytes.fromhex(digits.decode()))
    is_utf8 = part.kind == b"iTXt" or keyword == XMP_KEYWORD
    return Text(keyword, content if is_utf8 else content.decode("latin-1").encode())
