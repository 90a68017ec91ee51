"""Erases the location from EXIF, maker notes, XMP and IPTC, in place and without changing any length.

Each function returns whether it found any. Tags that cannot be parsed may hold one, and so are erased whole.
"""

import base64
import re
from contextlib import suppress

from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from restora.media.image.containers import MALFORMED, blank, starts_with
from restora.media.image.containers.jpeg import EXIF, XMP, pictures_in
from restora.media.image.containers.tiff import Directory, Field, Tiff
from restora.media.image.metadata import iptc
from restora.media.image.metadata.exif import APPLE, from_header
from restora.media.image.metadata.xmp import Property, Xmp, wide_encoding

# The names that EXIF, IPTC, Photoshop, Darwin Core, drones and phones give to a place, in any namespace.
PLACE_NAME = re.compile(
    r"gps.*|.*(latitude|longt?itude|altitude).*|(sub)?location(created|shown|name|areacode)?|city|state"
    r"|provincestate|country(code|name)?|worldregion|landmark|locality|earthpose?|dctermslocation|geo(location|tag)"
    r"|cell(globalid|towerid)|mobile(country|network)code|mcc|mnc|lac|cellid|cgi",
    re.IGNORECASE,
)
PLACE_WORDS = re.compile(
    rb"GPS[59]|(?i:gps ?(lat|lon|alt|pos|coord|info|data)|latitude|longitude|location|:city|:country)"
)
# Content location code and name, city, sub-location, province, and country code and name.
IPTC_PLACES = {26, 27, 90, 92, 95, 100, 101}
GEOTIFF_TAGS = {33550, 33920, 33922, 34264, 34735, 34736, 34737, 50844}
# A camera with no fix still writes these.
PLACELESS_GPS_TAGS = {GPS.GPSVersionID, GPS.GPSStatus, GPS.GPSMapDatum}
PANASONIC_PLACES, NIKON_PLACES, SAMSUNG_PLACES = {0x67, 0x69, 0x6B, 0x6D, 0x6F, 0x80}, {0x39}, {0x30, 0x31}


def erase_from_exif(data: memoryview) -> bool:
    try:
        return erase_from_tiff(Tiff(from_header(data)))
    except MALFORMED:
        found = any(data)
        blank(data)
        return found


def erase_from_tiff(tiff: Tiff) -> bool:
    found, notes, make = False, [], b""
    for directory in tiff.directories():
        found |= _erase_gps(directory)
        if any(tag in GEOTIFF_TAGS for tag, _ in directory.entries):
            directory.remove(GEOTIFF_TAGS)
            found = True
        for tag, field in directory.fields([Tag.XMLPacket, Tag.IPTCNAA, Tag.ImageResources]):
            found |= erase_from_xmp(field.data) if tag == Tag.XMLPacket else erase_from_iptc(field.data)
        for start, length in zip(
            directory.values(Tag.JpegIFOffset)[:1], directory.values(Tag.JpegIFByteCount), strict=False
        ):
            found |= _erase_from_thumbnail(tiff.data[start : start + length])
        if name := directory.field(Tag.Make):
            make = bytes(name.data[:16]).lower()
        if (note := directory.field(Tag.MakerNote)) and not starts_with(note.data, APPLE):
            notes.append((directory, note))
    # Maker notes are mostly undocumented, so any camera that knew its place is taken to repeat it there. Apple's
    # does not, and HDR and Live Photos need it.
    for directory, note in notes:
        if found or _names_a_place(tiff, note, make):
            directory.remove([Tag.MakerNote])
            found = True
    return found


def erase_from_xmp(packet: memoryview) -> bool:
    def is_place(x: Property) -> bool:
        return bool(PLACE_NAME.fullmatch(x.local_name)) or _is_located_media(packet[x.value])

    try:
        if not (encoding := wide_encoding(packet)):
            return Xmp(packet).erase(is_place)
        shorter = Xmp(str(packet, encoding).encode())
        if found := any(map(is_place, shorter.properties)):
            packet[:] = shorter.without(is_place).decode().ljust(len(packet)).encode(encoding)[: len(packet)]
        return found
    except ValueError:
        found = bool(PLACE_WORDS.search(bytes(packet).replace(b"\0", b"")))
        if found:
            blank(packet, b" ")
        return found


def erase_from_iptc(data: memoryview) -> bool:
    """`data` is IPTC datasets, or Photoshop resources, which may also hold EXIF and XMP."""
    if bytes(data[:1]) == b"\x1c":
        return _erase_datasets(data)
    found = False
    for id, content in iptc.resources(data):
        if id == iptc.IPTC_RESOURCE:
            found |= _erase_datasets(content)
        elif id == iptc.XMP_RESOURCE:
            found |= erase_from_xmp(content)
        elif id in iptc.EXIF_RESOURCES:
            found |= _erase_nested(content)
        elif id in iptc.THUMBNAIL_RESOURCES:
            found |= _erase_from_thumbnail(content)
    return found


def _erase_datasets(data: memoryview) -> bool:
    present = list(iptc.datasets(data))
    kept = b"".join(x.whole for x in present if not (x.record == 2 and x.number in IPTC_PLACES))
    size = sum(len(x.whole) for x in present)
    if len(kept) < size:
        data[:size] = kept.ljust(size, b"\0")
    return len(kept) < size


def _erase_gps(directory: Directory) -> bool:
    found = False
    for _, pointer in list(directory.fields([IFD.GPSInfo])):
        with suppress(*MALFORMED):
            gps = Directory(directory.tiff, start := int(pointer.numbers[0]))
            if start > 0 and any(tag not in PLACELESS_GPS_TAGS for tag, _ in gps.entries):
                gps.remove()
                found = True
    if found:
        directory.remove([IFD.GPSInfo])
    return found


def _names_a_place(tiff: Tiff, note: Field, make: bytes) -> bool:
    """Whether a maker note holds a place even though the GPS tags are gone."""
    try:
        if starts_with(note.data, b"Panasonic\0"):
            fields = Directory(tiff, note.offset + 12).fields(PANASONIC_PLACES)
        elif starts_with(note.data, b"Nikon\0\2"):
            # The first five bytes are the record's version and its text encoding.
            return any(any(x.data[5:]) for _, x in Tiff(note.data[10:]).first().fields(NIKON_PLACES))
        elif make.startswith(b"samsung") and not bytes(note.data[:2]).isalpha():
            return bool(SAMSUNG_PLACES & {tag for tag, _ in Directory(tiff, note.offset).entries})
        else:
            return bool(PLACE_WORDS.search(note.data))
        return any(bytes(field.data).strip(b"\0 -") for _, field in fields)
    except MALFORMED:
        return True


def _erase_from_thumbnail(data: memoryview) -> bool:
    found = False
    for picture in pictures_in(data):
        for payload in picture.payloads(EXIF):
            found |= _erase_nested(payload)
        for packet in picture.payloads(XMP):
            if PLACE_WORDS.search(packet):
                blank(packet, b" ")
                found = True
    return found


def _erase_nested(exif: memoryview) -> bool:
    """EXIF inside other tags is only a copy, and goes whole if it has GPS tags. That bounds the nesting."""
    with suppress(*MALFORMED):
        if not _erase_gps(Tiff(from_header(exif)).first()):
            return False
    found = any(exif)
    blank(exif)
    return found


def _is_located_media(value: memoryview) -> bool:
    """Whether an XMP value is a JPEG in Base64, such as a portrait's original, that has a location itself."""
    if not starts_with(value, b"/9j/") or re.search(b"<", value):
        return False
    with suppress(*MALFORMED):
        picture = base64.b64decode(bytes(value).replace(b"&#xA;", b"") + b"==")
        return _erase_from_thumbnail(memoryview(bytearray(picture)))
    return True
