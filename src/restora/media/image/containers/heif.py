"""The items of a HEIC or AVIF file (ISO/IEC 23008-12): its pictures, their properties, and its tags."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from restora.media.image.containers import MAX_PARTS, Bytes
from restora.media.image.containers.boxes import box, boxes, children
from restora.media.orientation import QUARTER_TURNS, UPRIGHT, orientation_of

XMP_TYPE = b"application/rdf+xml"
ALPHA_TYPES = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")
PICTURE_KINDS = (b"hvc1", b"av01", b"grid", b"iden", b"iovl")
FULL = bytes(4)  # The version and flags with which a "full" box starts, when both are 0.


@dataclass(frozen=True)
class Property:
    kind: bytes
    payload: Bytes
    essential: bool = False


@dataclass
class Item:
    kind: bytes
    extents: list[memoryview] = field(default_factory=list)
    properties: list[Property] = field(default_factory=list)  # In the order in which they apply.
    references: dict[bytes, list[int]] = field(default_factory=dict)  # The items that it refers to, by kind.
    hidden: bool = False
    content_type: bytes = b""
    content_encoding: bytes = b""

    @property
    def content(self) -> bytes:
        return b"".join(self.extents)

    @property
    def is_alpha(self) -> bool:
        return any(payload[4:].partition(b"\0")[0] in ALPHA_TYPES for payload in self.payloads(b"auxC"))

    def payloads(self, kind: bytes) -> list[bytes]:
        return [bytes(x.payload) for x in self.properties if x.kind == kind]

    @property
    def orientation(self) -> int:
        """The EXIF orientation that the decoder undoes. In these formats, the EXIF tag itself has no effect."""
        turn = UPRIGHT[1]
        for step in self.properties:
            if step.kind == b"irot":
                turn = UPRIGHT[QUARTER_TURNS[step.payload[0] & 3]] @ turn
            elif step.kind == b"imir":
                turn = UPRIGHT[2 if step.payload[0] & 1 else 4] @ turn
        return orientation_of(turn)


class _Cursor:
    """Reads the numbers of a full box in turn."""

    def __init__(self, data: memoryview) -> None:
        self.version, self.flags, self.rest = data[0], data[3], data[4:]

    def take(self, size: int) -> int:
        if size > len(self.rest):
            raise ValueError("The box ends early.")
        number, self.rest = int.from_bytes(self.rest[:size]), self.rest[size:]
        return number


@dataclass
class Heif:
    brands: bytes  # The payload of the ftyp box.
    primary: int
    items: dict[int, Item]

    @classmethod
    def parse(cls, data: memoryview, meta: memoryview | None = None) -> Self:
        """The items of the file, or of the `meta` box of one of its tracks."""
        top = children(data)
        parts = children((top[b"meta"] if meta is None else meta)[4:])
        items = _items(parts[b"iinf"])
        _locate(items, _Cursor(parts[b"iloc"]), data, parts.get(b"idat", data[:0]))
        if b"iprp" in parts:
            _associate(items, parts[b"iprp"])
        if b"iref" in parts:
            _link(items, parts[b"iref"])
        return cls(bytes(top[b"ftyp"]), int.from_bytes(parts.get(b"pitm", FULL)[4:]), items)

    def referring_to(self, target: int, kind: bytes) -> dict[int, Item]:
        return {id: item for id, item in self.items.items() if target in item.references.get(kind, ())}

    def add(self, item: Item) -> int:
        self.items[id := max(self.items) + 1] = item
        return id

    def alone(self, id: int) -> "Heif":
        """A file of one picture, with only its tiles and its alpha. The decoders give only main pictures."""
        items, waiting = {}, [id]
        alphas: dict[int, list[int]] = {}
        for number, item in self.items.items():
            for target in item.references.get(b"auxl", [])[:1] if item.is_alpha else ():
                alphas.setdefault(target, []).append(number)
        while waiting:
            if (number := waiting.pop()) not in items:
                item = self.items[number]
                kinds = (b"dimg", b"prem", b"auxl") if item.is_alpha else (b"dimg", b"prem")
                items[number] = replace(
                    item,
                    hidden=number != id,
                    references={kind: ids for kind, ids in item.references.items() if kind in kinds},
                    properties=[x for x in item.properties if x.kind != b"auxC" or item.is_alpha],
                )
                waiting += [*item.references.get(b"dimg", ()), *alphas.get(number, ())]
        return Heif(self.brands.replace(b"tmap", b"mif1"), id, dict(sorted(items.items())))

    @property
    def picture_count(self) -> int:
        """The pictures that stand by themselves, and are no thumbnail, tile or auxiliary of another."""
        parts = {id for item in self.items.values() for id in item.references.get(b"dimg", ())}
        return sum(
            item.kind in PICTURE_KINDS and not (item.hidden or item.references.keys() & {b"thmb", b"auxl"})
            for id, item in self.items.items()
            if id not in parts or id == self.primary
        )

    def serialize(self, alternatives: Sequence[int] = ()) -> bytes:
        """The file. `alternatives` are items of which a reader should show the first that it can."""
        contents = [item.content for item in self.items.values()]
        brands = box(b"ftyp", self.brands)
        start = len(brands) + len(self._meta(contents, 0, alternatives)) + 8
        return brands + self._meta(contents, start, alternatives) + box(b"mdat", *contents)

    def _meta(self, contents: list[bytes], start: int, alternatives: Sequence[int]) -> bytes:
        places, infos, links, associations = [], [], [], []
        indices: dict[bytes, int] = {}
        for (id, item), content in zip(self.items.items(), contents, strict=True):
            places.append(struct.pack(">HHHII", id, 0, 1, start, len(content)))
            start += len(content)
            names = b"\0" + (item.content_type and item.content_type + b"\0")
            infos.append(box(b"infe", struct.pack(">B2xBHH4s", 2, item.hidden, id, 0, item.kind), names))
            for kind, targets in item.references.items():
                links.append(box(kind, struct.pack(f">HH{len(targets)}H", id, len(targets), *targets)))
            own = [
                indices.setdefault(box(x.kind, x.payload), len(indices) + 1) | x.essential << 15
                for x in item.properties
            ]
            if own:
                associations.append((id, struct.pack(f">HB{len(own)}H", id, len(own), *own)))
        count = struct.pack(">H", len(self.items))
        ipma = box(b"ipma", struct.pack(">II", 1, len(associations)), *(x for _, x in sorted(associations)))
        group = struct.pack(f">II{len(alternatives)}I", max(self.items) + 1, len(alternatives), *alternatives)
        return box(
            b"meta",
            FULL,
            box(b"hdlr", FULL, bytes(4), b"pict", bytes(13)),
            box(b"pitm", FULL, struct.pack(">H", self.primary)),
            box(b"iloc", FULL, b"\x44\0", count, *places),
            box(b"iinf", FULL, count, *infos),
            box(b"iref", FULL, *links) if links else b"",
            box(b"iprp", box(b"ipco", *indices), ipma),
            box(b"grpl", box(b"altr", FULL, group)) if alternatives else b"",
        )


def _items(iinf: memoryview) -> dict[int, Item]:
    items = {}
    for info in boxes(iinf[8 if iinf[0] else 6 :]):
        cursor = _Cursor(info.payload)
        id, _ = cursor.take(4 if cursor.version > 2 else 2), cursor.take(2)
        _, content_type, encoding, *_ = bytes(cursor.rest[4:]).split(b"\0") + [b""] * 2
        items[id] = Item(
            bytes(cursor.rest[:4]),
            hidden=bool(cursor.flags & 1),
            content_type=content_type,
            content_encoding=encoding,
        )
    return items


def _locate(items: dict[int, Item], iloc: _Cursor, file: memoryview, idat: memoryview) -> None:
    (offset_size, length_size), (base_size, index_size) = divmod(iloc.take(1), 16), divmod(iloc.take(1), 16)
    id_size, extents, total = 4 if iloc.version > 1 else 2, 0, 0
    for _ in range(iloc.take(id_size)):
        item = items.get(iloc.take(id_size), Item(b""))
        source = (file, idat)[iloc.take(2 if iloc.version else 0) & 15]
        _, base = iloc.take(2), iloc.take(base_size)
        for _ in range(iloc.take(2)):
            iloc.take(index_size if iloc.version else 0)
            start, length = base + iloc.take(offset_size), iloc.take(length_size)
            # By the standard, a length of 0 means all that is left. Tag editors write it for an emptied tag item.
            is_open = not length and item.kind not in (b"Exif", b"mime")
            item.extents.append(source[start : None if is_open else start + length])
            extents, total = extents + 1, total + len(item.extents[-1])
            # Tiles may share their data, but a small file must not stand for a huge one.
            if extents > MAX_PARTS or total > 16 * len(file) + 64_000_000:
                raise ValueError("The file has too many extents.")


def _associate(items: dict[int, Item], iprp: memoryview) -> None:
    properties = list(boxes(children(iprp)[b"ipco"]))
    for ipma in (_Cursor(x.payload) for x in boxes(iprp) if x.kind == b"ipma"):
        size = 1 + (ipma.flags & 1)
        for _ in range(min(ipma.take(4), MAX_PARTS)):
            item = items.get(ipma.take(4 if ipma.version else 2), Item(b""))
            for _ in range(ipma.take(1)):
                essential, index = divmod(ipma.take(size), 1 << 8 * size - 1)
                if index:
                    found = properties[index - 1]
                    item.properties.append(Property(found.kind, found.payload, bool(essential)))


def _link(items: dict[int, Item], iref: memoryview) -> None:
    code = "I" if iref[0] else "H"
    for link in boxes(iref[4:]):
        source, count = struct.unpack_from(f">{code}H", link.payload)
        targets = struct.unpack_from(f">{count}{code}", link.payload, struct.calcsize(f">{code}H"))
        items.get(source, Item(b"")).references.setdefault(link.kind, []).extend(targets)
