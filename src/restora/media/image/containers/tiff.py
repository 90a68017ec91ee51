"""TIFF's directories of tags. They are also the structure of EXIF, of maker notes and of most RAW files."""

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from restora.media.image.containers import MALFORMED, MAX_PARTS, blank

SHORT, LONG, UNDEFINED = 3, 4, 7
# Each field type's NumPy type, and how many of those make one value. A rational is two.
TYPES = {
    **dict.fromkeys((1, 2, 7, 129), ("u1", 1)),
    **{3: ("u2", 1), 4: ("u4", 1), 5: ("u4", 2), 6: ("i1", 1), 8: ("i2", 1), 9: ("i4", 1), 10: ("i4", 2)},
    **{11: ("f4", 1), 12: ("f8", 1), 13: ("u4", 1), 16: ("u8", 1), 17: ("i8", 1), 18: ("u8", 1)},
}
BIG_TIFF = 43
NOWHERE = memoryview(b"")
MAX_TAGS = 1 << 20  # In all directories together: 30 each in a stack of 30,000 pages.


@dataclass(frozen=True)
class Field:
    type: int
    numbers: np.ndarray
    data: memoryview = NOWHERE  # Where the numbers lie in the file, if they came from one.
    offset: int = 0


Tags = dict[int, "Field | Tags"]  # A directory to be written, with those that it points to.


class Tiff:
    def __init__(self, data: memoryview, order: str | None = None) -> None:
        """A maker note has no header of its own, and so takes the byte `order` of its EXIF."""
        self.data, self.order = data, order or {b"II": "<", b"MM": ">"}[bytes(data[:2])]
        self.big = not order and struct.unpack_from(f"{self.order}H", data, 2)[0] == BIG_TIFF
        # Tags may share their values, but a small file must not stand for a huge one.
        self.bytes_left = 32 * len(data)
        self.offset = struct.Struct(self.order + ("Q" if self.big else "I"))
        self.count = struct.Struct(self.order + ("Q" if self.big else "H"))
        self.entry = struct.Struct(self.order + ("HHQQ" if self.big else "HHII"))

    def first(self) -> "Directory":
        return Directory(self, self.offset.unpack_from(self.data, self.offset.size)[0])

    def page(self, number: int) -> "Directory":
        directory = self.first()
        for _ in range(number):
            directory = Directory(self, directory.next)
        return directory

    def directories(self) -> Iterator["Directory"]:
        """Every page, sub-image and EXIF directory that can be reached."""
        waiting, seen, tags = [self.first().start], {0}, 0
        while waiting:
            if (start := waiting.pop()) in seen or start + self.count.size > len(self.data):
                continue
            seen.add(start)
            directory = Directory(self, start)
            tags += len(directory.entries) + 1
            waiting += [directory.next, *directory.values(Tag.SubIFDs), *directory.values(IFD.Exif)]
            if tags + len(waiting) > MAX_TAGS:
                raise ValueError("The TIFF has too many tags.")
            yield directory


class Directory:
    def __init__(self, tiff: Tiff, start: int) -> None:
        self.tiff, self.start = tiff, start
        self._read()

    def _read(self) -> None:
        tiff, size = self.tiff, self.tiff.entry.size
        first = self.start + tiff.count.size
        count = min(
            tiff.count.unpack_from(tiff.data, self.start)[0], (len(tiff.data) - first) // size, MAX_PARTS
        )
        self.end = first + count * size
        # Each entry's tag and place. A tag may be there twice.
        self.entries = [(tiff.entry.unpack_from(tiff.data, at)[0], at) for at in range(first, self.end, size)]
        self.next = 0
        with suppress(struct.error):
            (self.next,) = tiff.offset.unpack_from(tiff.data, self.end)

    def __contains__(self, tag: int) -> bool:
        return any(found == tag for found, _ in self.entries)

    def fields(self, tags: Collection[int] | None = None) -> Iterator[tuple[int, Field]]:
        """The fields with these tags, or all. One whose type is unknown or whose value is missing is skipped."""
        tiff = self.tiff
        for tag, at in self.entries:
            if tags is not None and tag not in tags:
                continue
            _, type, count, offset = tiff.entry.unpack_from(tiff.data, at)
            if type not in TYPES:
                continue
            dtype = np.dtype(tiff.order + TYPES[type][0])
            size = count * TYPES[type][1] * dtype.itemsize
            if size <= tiff.offset.size:
                offset = at + tiff.entry.size - tiff.offset.size
            if offset + size <= len(tiff.data):
                tiff.bytes_left -= size
                if tiff.bytes_left < 0:
                    raise ValueError("The TIFF's tags overlap.")
                data = tiff.data[offset : offset + size]
                yield tag, Field(type, np.frombuffer(data, dtype), data, offset)

    def field(self, tag: int) -> Field | None:
        return next((field for _, field in self.fields([tag])), None)

    def values(self, tag: int) -> list[int]:
        """A tag's whole numbers, or none if it is missing. A rational gives two."""
        field = self.field(tag)
        return field.numbers[:MAX_PARTS].tolist() if field and field.numbers.dtype.kind in "iu" else []

    def child(self, tag: int) -> "Directory | None":
        """The directory that a tag points to."""
        with suppress(*MALFORMED):
            if (start := self.values(tag)[0]) > 0:
                return Directory(self.tiff, start)
        return None

    def remove(self, tags: Collection[int] | None = None) -> None:
        """Erase these tags, or all, with their values. Nothing else moves, so every offset stays right."""
        tiff = self.tiff
        kept = [
            tiff.data[at : at + tiff.entry.size]
            for tag, at in self.entries
            if tags is not None and tag not in tags
        ]
        table = tiff.count.pack(len(kept)) + b"".join(kept) + tiff.offset.pack(self.next)
        for _, field in list(self.fields(tags)):
            blank(field.data)
        place = tiff.data[self.start : self.end + tiff.offset.size]
        place[:] = table.ljust(len(place), b"\0")[: len(place)]
        self._read()


def header(order: str, first: int) -> bytes:
    return (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}I", first)


def serialize(tags: Tags, order: str, start: int, placed: Collection[int] = ()) -> bytes:
    """A directory and its values, to be put at the even offset `start`. The `placed` values stay where they are."""
    table, values = struct.pack(f"{order}H", len(tags)), bytearray()
    first_value = start + 2 + 12 * len(tags) + 4
    for tag, field in sorted(tags.items()):
        offset = first_value + len(values)
        if isinstance(field, dict):
            table += struct.pack(f"{order}HHII", tag, LONG, 1, offset)
            values += serialize(field, order, offset, placed)
            continue
        code, parts = TYPES[field.type]
        content = field.numbers.astype(order + code).tobytes()
        table += struct.pack(f"{order}HHI", tag, field.type, len(field.numbers) // parts)
        if len(content) <= 4:
            table += content.ljust(4, b"\0")
        elif tag in placed:
            table += struct.pack(f"{order}I", field.offset)
        else:
            table += struct.pack(f"{order}I", offset)
            values += content + bytes(len(content) % 2)
    return table + bytes(4) + values
