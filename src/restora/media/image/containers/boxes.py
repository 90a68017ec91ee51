"""The boxes of ISO/IEC 14496-12, of which HEIC, AVIF and MP4 files are made."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from restora.media.image.containers import Bytes, counted

FILE_START = re.compile(rb"\0\0\0[\x10-\xff]ftyp")
MAX_VIDEO_STARTS = 16


@dataclass(frozen=True)
class Box:
    kind: bytes
    payload: memoryview
    whole: memoryview
    complete: bool = True


def boxes(data: memoryview) -> Iterator[Box]:
    start = 0
    for _ in counted():
        if start + 8 > len(data):
            return
        (size, kind), header = struct.unpack_from(">I4s", data, start), 8
        if size == 1:
            size, header = int.from_bytes(data[start + 8 : start + 16]), 16
        size = max(size or len(data) - start, header)  # A size of 0 means all that is left.
        whole = data[start : start + size]
        yield Box(kind, whole[header:], whole, len(whole) == size)
        start += size


def children(data: memoryview) -> dict[bytes, memoryview]:
    """The payload of the first box of each kind."""
    return {box.kind: box.payload for box in reversed(list(boxes(data)))}


def box(kind: bytes, *parts: Bytes) -> bytes:
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), kind), *parts])


def split_at_video(data: memoryview) -> tuple[memoryview, memoryview, memoryview]:
    """What comes before an MP4 inside other data, the MP4, and what comes after. The last two may be empty."""
    for match in islice(FILE_START.finditer(data), MAX_VIDEO_STARTS):
        start = match.start()
        parts = list(
            takewhile(lambda x: x.complete and x.kind.isalnum() and x.kind != b"sefd", boxes(data[start:]))
        )
        if {b"moov", b"mdat"} <= {part.kind for part in parts}:
            end = start + sum(len(part.whole) for part in parts)
            return data[:start], data[start:end], data[end:]
    return data, data[:0], data[:0]
