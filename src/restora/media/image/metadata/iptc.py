"""IPTC's datasets (IIM 4), and the Photoshop resources in which most files hold them."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from xml.sax.saxutils import escape

from restora.media.image.containers import Bytes, counted
from restora.media.image.metadata.xmp import Xmp, description

IPTC_RESOURCE, XMP_RESOURCE = 0x404, 0x424
THUMBNAIL_RESOURCES, EXIF_RESOURCES = (0x409, 0x40C), (0x422, 0x423)
# The XMP property for each dataset of record 2, and the kind of list that it is, by the IPTC Photo Metadata Standard.
XMP_PROPERTIES = {
    5: ("dc:title", "Alt"),
    15: ("photoshop:Category", None),
    20: ("photoshop:SupplementalCategories", "Bag"),
    25: ("dc:subject", "Bag"),
    40: ("photoshop:Instructions", None),
    80: ("dc:creator", "Seq"),
    85: ("photoshop:AuthorsPosition", None),
    90: ("photoshop:City", None),
    95: ("photoshop:State", None),
    101: ("photoshop:Country", None),
    103: ("photoshop:TransmissionReference", None),
    105: ("photoshop:Headline", None),
    110: ("photoshop:Credit", None),
    115: ("photoshop:Source", None),
    116: ("dc:rights", "Alt"),
    120: ("dc:description", "Alt"),
    122: ("photoshop:CaptionWriter", None),
}


@dataclass(frozen=True)
class Dataset:
    record: int
    number: int
    value: Bytes
    whole: Bytes


def datasets(data: Bytes) -> Iterator[Dataset]:
    position = 0
    for _ in counted():
        if position + 5 > len(data) or data[position] != 0x1C:
            return
        record, number, length = struct.unpack_from(">BBH", data, position + 1)
        start = position + 5
        if length & 0x8000:  # The length is too large for two bytes, and follows in this many.
            start, length = start + (length & 0x7FFF), int.from_bytes(data[start : start + (length & 0x7FFF)])
        yield Dataset(record, number, data[start : start + length], data[position : start + length])
        position = start + length


def resources(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each Photoshop resource's id and content."""
    position = 0
    for _ in counted():
        if position + 12 > len(data) or not bytes(data[position : position + 4]).isalnum():
            return
        id, name_length = struct.unpack_from(">HB", data, position + 4)
        start = position + 6 + (name_length + 2) // 2 * 2 + 4
        length = int.from_bytes(data[start - 4 : start])
        yield id, data[start : start + length]
        position = start + length + length % 2


def unwrapped(data: memoryview) -> bytes | None:
    """The datasets, whether or not they are inside Photoshop resources."""
    if bytes(data[:1]) != b"\x1c":
        data = next((content for id, content in resources(data) if id == IPTC_RESOURCE), data[:0])
    return b"".join(dataset.whole for dataset in datasets(data)) or None


def as_resource(iptc: bytes) -> bytes:
    return struct.pack(">4sHHI", b"8BIM", IPTC_RESOURCE, 0, len(iptc)) + iptc + bytes(len(iptc) % 2)


def as_xmp(iptc: bytes, present: Xmp) -> bytes:
    """A description of the captions and credits that the `present` packet lacks, for a format with no IPTC."""
    values: dict[int, list[str]] = {}
    for dataset in datasets(iptc):
        if dataset.record == 2 and dataset.number in XMP_PROPERTIES:
            values.setdefault(dataset.number, []).append(escape(_text(bytes(dataset.value))))
    elements = ""
    for number, texts in values.items():
        name, kind = XMP_PROPERTIES[number]
        if not present.find(name):
            language = ' xml:lang="x-default"' * (kind == "Alt")
            items = "".join(f"<rdf:li{language}>{text}</rdf:li>" for text in texts)
            elements += f"<{name}>{f'<rdf:{kind}>{items}</rdf:{kind}>' if kind else texts[0]}</{name}>"
    return description({}, elements) if elements else b""


def _text(value: bytes) -> str:
    """Most writers do not declare their character set. The Metadata Working Group's rule is to try UTF-8 first."""
    value = bytes(byte for byte in value if byte >= 32 or byte in b"\t\r\n")
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("cp1252", "replace")
