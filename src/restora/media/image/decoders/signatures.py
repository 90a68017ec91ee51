"""Tells an image's format from its content."""

from contextlib import suppress

from PIL.ExifTags import Base as Tag

from restora.media.image.containers import MALFORMED, png, starts_with
from restora.media.image.containers.boxes import boxes
from restora.media.image.containers.tiff import Tiff
from restora.media.image.decoders.base import UnreadableError

READABLE = "JPEG, HEIC, AVIF, PNG, WebP, TIFF, GIF, BMP or a camera's RAW file"
SIGNATURES = {
    "jpeg": (b"\xff\xd8",),
    "png": (png.SIGNATURE,),
    "gif": (b"GIF87a", b"GIF89a"),
    "bmp": (b"BM",),
    "raw": (b"FUJIFILM", b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"II\x1a\0\0\0HEAPCCDR", b"\0MRM", b"FOVb"),
}
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
UNREADABLE = {
    "JPEG XL": (b"\xff\x0a", b"\0\0\0\x0cJXL "),
    "JPEG 2000": (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"),
    "Photoshop": (b"8BPS",),
    "OpenEXR": (b"\x76\x2f\x31\x01",),
    "PDF": (b"%PDF",),
}
BRANDS = {
    "raw": {b"crx "},
    "avif": {b"avif", b"avis"},
    "heic": {b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1"},
}
SENSOR_DATA = {32803, 34892}  # The photometric interpretations of a colour filter array, and of linear raw.
# The compressions of Sony, Epson, Samsung, Nikon, Kodak and Pentax.
RAW_COMPRESSIONS = {32767, 32769, 32770, 32772, 34713, 65000, 65535}
MAX_RAW_DIRECTORIES = 16


def format_of(data: memoryview) -> str:
    """It raises `ValueError` if the data is no image."""
    for format, signatures in SIGNATURES.items():
        if starts_with(data, *signatures):
            return format
    if starts_with(data, *TIFF_SIGNATURES):
        return "raw" if _holds_sensor_data(data) else "tiff"
    if bytes(data[:4]) == b"RIFF" and bytes(data[8:12]) == b"WEBP":
        return "webp"
    if bytes(data[4:8]) == b"ftyp":
        listed = bytes(next(boxes(data)).payload[:1024])
        for format, brands in BRANDS.items():
            if any(listed[start : start + 4] in brands for start in range(0, len(listed), 4)):
                return format
    for name, signatures in UNREADABLE.items():
        if starts_with(data, *signatures):
            raise UnreadableError(f"this is a {name} file, which cannot be read. Send {READABLE}.")
    raise ValueError("No signature matches.")


def _holds_sensor_data(data: memoryview) -> bool:
    """Most RAW files are TIFFs whose first picture is only a preview."""
    if bytes(data[8:10]) == b"CR":
        return True
    with suppress(*MALFORMED):
        for _, directory in zip(range(MAX_RAW_DIRECTORIES), Tiff(data).directories(), strict=False):
            if (
                Tag.DNGVersion in directory
                or SENSOR_DATA.intersection(directory.values(Tag.PhotometricInterpretation))
                or RAW_COMPRESSIONS.intersection(directory.values(Tag.Compression))
            ):
                return True
    return False
