"""EXIF data: taking it from a file's directories, and writing it so that it describes a result."""

import re
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from restora.media.image.containers import MALFORMED, Bytes, mapped, starts_with
from restora.media.image.containers.tiff import (
    LONG,
    SHORT,
    UNDEFINED,
    Directory,
    Field,
    Tags,
    Tiff,
    header,
    serialize,
)

APPLE = b"Apple iOS\0"
# Offsets in these maker notes count from the note itself, so it can be moved. In others they count from the
# start of the EXIF data.
MOVABLE_MAKER_NOTES = (APPLE, b"Nikon\0\2", b"FUJIFILM", b"OLYMPUS\0", b"OM SYSTEM\0", b"PENTAX \0")
MAX_MAKER_NOTE_OFFSET = 1 << 16
MAX_BYTES = 16_000_000

# The tags of a first directory that describe the photo, and not how its pixels are stored.
DESCRIPTIVE = {
    *(Tag.DocumentName, Tag.ImageDescription, Tag.Make, Tag.Model, Tag.Software, Tag.DateTime, Tag.Artist),
    *(Tag.HostComputer, Tag.Copyright, Tag.Rating, Tag.RatingPercent, Tag.PageName, Tag.ImageID),
    *(Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject, Tag.CameraSerialNumber),
    *(Tag.ImageNumber, Tag.OriginalRawFileName, Tag.WhitePoint, Tag.PrimaryChromaticities),
    *(Tag.DateTimeOriginal, Tag.ExposureTime, Tag.FNumber, Tag.ISOSpeedRatings, Tag.FocalLength),
}
# The tags that would be wrong beside new pixels, or that are carried as XMP, IPTC and the colour profile.
OUTDATED = {
    *range(Tag.NewSubfileType, Tag.DocumentName),
    *range(Tag.StripOffsets, Tag.XResolution),
    *range(Tag.Predictor, Tag.WhitePoint),
    *range(Tag.ColorMap, Tag.YCbCrCoefficients),
    *(Tag.PlanarConfiguration, Tag.YCbCrSubSampling, Tag.XMLPacket, Tag.IPTCNAA, Tag.ImageResources),
    Tag.InterColorProfile,
}
# ImageJ, tifffile, OME and Aperio describe the file's pages there, and would misread a result that said the same.
LAYOUT_DESCRIPTIONS = (b"ImageJ=", b'{"shape"', b"<?xml", b"Aperio")
POINTERS = (IFD.Exif, IFD.GPSInfo, IFD.Interop)
OFFSET_AND_BIG_TYPES = (13, 16, 17, 18)  # EXIF has no such fields.
TIFF_START = re.compile(rb"II\*\0|MM\0\*")


def from_header(data: memoryview) -> memoryview:
    """EXIF data from its TIFF header on. Each container puts a few other bytes before that."""
    if not (match := TIFF_START.search(data, 0, 256)):
        raise ValueError("This is not EXIF data.")
    return data[match.start() :]


def orientation_in(exif: bytes | None) -> int:
    with suppress(*MALFORMED):
        if exif and (value := Tiff(memoryview(exif)).first().values(Tag.Orientation)[0]) in range(1, 9):
            return value
    return 1


def says_adobe_rgb(exif: bytes | None) -> bool:
    """A camera that is set to Adobe RGB embeds no profile, and says so in these two tags (DCF 2.0)."""
    with suppress(*MALFORMED):
        inner = Tiff(memoryview(exif or b"")).first().child(IFD.Exif)
        if inner and inner.values(Tag.ColorSpace) == [0xFFFF] and (interop := inner.child(IFD.Interop)):
            return any(starts_with(field.data, b"R03") for _, field in interop.fields([Tag.InteropIndex]))
    return False


def tags_of(directory: Directory, pointers: tuple[int, ...] = POINTERS) -> Tags:
    """A directory's fields, with the EXIF, GPS and interoperability directories that it points to."""
    tags: Tags = {}
    size = 0
    for tag, field in directory.fields():
        if tag in pointers:
            child = directory.child(tag)
            if child and (inner := tags_of(child, (IFD.Interop,) if tag == IFD.Exif else ())):
                tags[tag] = inner
        elif tag not in POINTERS and field.type not in OFFSET_AND_BIG_TYPES:
            if (size := size + len(field.data)) > MAX_BYTES:
                break
            tags.setdefault(tag, field)
    return tags


def exif_of_tiff(directory: Directory) -> bytes | None:
    """The EXIF data among the tags of a TIFF or RAW file."""
    tags: Tags = {tag: field for tag, field in directory.fields(DESCRIPTIVE) if len(field.data) < MAX_BYTES}
    if (text := directory.field(Tag.ImageDescription)) and starts_with(text.data, *LAYOUT_DESCRIPTIONS):
        tags.pop(Tag.ImageDescription, None)
    for tag in (IFD.Exif, IFD.GPSInfo):
        if child := directory.child(tag):
            tags[tag] = tags_of(child, (IFD.Interop,))
    return exif_from(tags, directory.tiff.order) if tags else None


def exif_from(tags: Tags, order: str) -> bytes:
    """EXIF data with these tags. A maker note that cannot be moved keeps its offset, or else is left out."""
    note, before = _maker_note(tags), b""
    if note and len(note.data) > 4 and not starts_with(note.data, *MOVABLE_MAKER_NOTES):
        if 8 <= note.offset < MAX_MAKER_NOTE_OFFSET:
            before = bytes(note.offset - 8) + note.data + bytes((note.offset + len(note.data)) % 2)
        else:
            _inner(tags).pop(Tag.MakerNote)
    start = 8 + len(before)
    return header(order, start) + before + serialize(tags, order, start, [Tag.MakerNote] if before else [])


def exif_for_result(exif: Bytes, size: tuple[int, int], turned: bool, with_maker_note: bool = True) -> bytes:
    """EXIF data for upright pixels of this size, without the thumbnail of the old ones."""
    tiff = Tiff(memoryview(exif))
    tags = {tag: field for tag, field in tags_of(tiff.first()).items() if tag not in OUTDATED}
    inner = _inner(tags)
    if Tag.Orientation in tiff.first():
        tags[Tag.Orientation] = Field(SHORT, np.array([1]))
    if turned and Tag.XResolution in tags and Tag.YResolution in tags:
        tags[Tag.XResolution], tags[Tag.YResolution] = tags[Tag.YResolution], tags[Tag.XResolution]
    for tag, side in zip((Tag.ExifImageWidth, Tag.ExifImageHeight), size, strict=True):
        if tag in inner:
            inner[tag] = Field(LONG, np.array([side]))
    if not with_maker_note:
        inner.pop(Tag.MakerNote, None)
    return exif_from(tags, tiff.order)


def add_to_tiff(path: Path, exif: bytes | None, iptc: bytes | None) -> None:
    """Give a TIFF of one page these tags too, by appending a new first directory. libtiff cannot copy EXIF."""
    tiff = Tiff(mapped(path))
    added = tags_of(Tiff(memoryview(exif)).first()) if exif else {}
    added = {tag: field for tag, field in added.items() if tag in DESCRIPTIVE or tag in POINTERS}
    if (note := _maker_note(added)) and not starts_with(note.data, *MOVABLE_MAKER_NOTES):
        _inner(added).pop(Tag.MakerNote)
    if iptc:
        added[Tag.IPTCNAA] = Field(UNDEFINED, np.frombuffer(iptc, np.uint8))
    own: Tags = dict(tiff.first().fields())
    start = len(tiff.data) + len(tiff.data) % 2
    directory = serialize(added | own, tiff.order, start, placed=own)
    with path.open("r+b") as file:
        file.seek(start)
        file.write(directory)
        file.seek(4)
        file.write(struct.pack(f"{tiff.order}I", start))


def _inner(tags: Tags) -> Tags:
    inner = tags.get(IFD.Exif)
    return inner if isinstance(inner, dict) else {}


def _maker_note(tags: Tags) -> Field | None:
    note = _inner(tags).get(Tag.MakerNote)
    return note if isinstance(note, Field) else None
