"""Where the parts of an image file lie.

The codec libraries decode and encode all pixels. They cannot edit a file's tags without encoding it again,
and they skip some: extended XMP, a PNG's last chunks and colour tags, and most gain maps. These modules find
such parts, as views that can be read or overwritten in place, and assemble them into new files.
"""

import mmap
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

Bytes = bytes | bytearray | memoryview

MALFORMED = (ValueError, LookupError, ArithmeticError, struct.error, zlib.error)  # What a broken part raises.
# No list of segments, boxes, items or tags may be longer. A HEIC of 200 MP has about 1,000 items.
MAX_PARTS = 1 << 16


def mapped(path: Path, writable: bool = False) -> memoryview:
    """A file's bytes, read only as they are used. Writing to the view does not change the file."""
    if not path.stat().st_size:
        return memoryview(b"")
    with path.open("rb") as file:
        return memoryview(
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY if writable else mmap.ACCESS_READ)
        )


def counted(limit: int = MAX_PARTS) -> Iterator[int]:
    """Bounds a loop over a file's parts. It raises if the loop does not end by itself."""
    yield from range(limit)
    raise ValueError("The file has too many parts.")


def starts_with(data: Bytes, *prefixes: bytes) -> bool:
    return any(data[: len(prefix)] == prefix for prefix in prefixes)


def blank(view: memoryview, filler: bytes = b"\0") -> None:
    view[:] = filler * len(view)


@contextmanager
def joined(views: Sequence[memoryview]) -> Iterator[memoryview]:
    """Several views as one. What is written to it goes back to them at the end of the block."""
    whole = memoryview(bytearray(b"".join(views)))
    yield whole
    for view in views:
        view[:], whole = whole[: len(view)], whole[len(view) :]
