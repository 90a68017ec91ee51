"""A photo's capture data."""

import math
import struct
from contextlib import suppress

from PIL import ExifTags, Image

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MM_A_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
BROKEN = (SyntaxError, ValueError, TypeError, OSError, ArithmeticError, struct.error)

Tag = ExifTags.Base


def for_result(blob: bytes | None, keep_location: bool) -> bytes | None:
    """EXIF less the orientation, the thumbnail, the maker's note (which may repeat the location) and the location."""
    with suppress(*BROKEN):  # Broken tags are no reason to refuse a sound picture.
        if blob:
            exif = _parsed(blob)
            exif.get_ifd(ExifTags.IFD.Exif).pop(Tag.MakerNote, None)
            for tag in (Tag.Orientation, Tag.XMLPacket, *[ExifTags.IFD.GPSInfo] * (not keep_location)):
                exif.pop(tag, None)
            return exif.tobytes()
    return None


def exposure_of(blob: bytes | None, width: int, height: int) -> tuple[float | None, float | None]:
    """The exposure time in seconds, and the focal length in pixels of a picture of this size."""
    seconds = focal = math.nan
    with suppress(*BROKEN):
        tags = _parsed(blob).get_ifd(ExifTags.IFD.Exif) if blob else {}
        seconds = float(tags.get(Tag.ExposureTime, math.nan))
        if tags.get(Tag.FocalLengthIn35mmFilm):
            focal = (
                float(tags[Tag.FocalLengthIn35mmFilm]) * math.hypot(width, height) / FULL_FRAME_DIAGONAL_MM
            )
        elif tags.get(Tag.FocalPlaneXResolution) and tags.get(Tag.FocalLength):
            per_mm = float(tags[Tag.FocalPlaneXResolution]) / MM_A_UNIT.get(
                tags.get(Tag.FocalPlaneResolutionUnit, 2), math.nan
            )
            focal = float(tags[Tag.FocalLength]) * per_mm
    return seconds if 0 < seconds <= 30 else None, focal if 10 <= focal <= 1e6 else None


def _parsed(blob: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.load(blob)
    return exif
