"""The exposure time and focal length that a photo's EXIF gives."""

import math
import struct
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from PIL import ExifTags, Image

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
# No phone's main lens is wider than this. If dividing a 35 mm equivalent by the zoom gives less, the equivalent
# cannot already include the zoom.
WIDEST_MAIN_LENS_MM = 18
EXIF_ERRORS = (SyntaxError, ValueError, TypeError, OSError, ArithmeticError, struct.error)

Tag = ExifTags.Base


@dataclass(frozen=True)
class Exposure:
    seconds: float | None = None
    # Each focal length in pixels that the tags can mean, the likeliest first.
    focal_lengths: tuple[float, ...] = ()
    # True if the lengths are in sensor pixels. They are then too long if an editor shrank the picture without
    # updating the tags.
    in_sensor_pixels: bool = False


def exposure_of(blob: bytes | None, width: int, height: int) -> Exposure:
    """The exposure time and the possible focal lengths, for a picture that now has this size."""
    seconds, lengths, in_sensor_pixels = 0.0, [], False
    with suppress(*EXIF_ERRORS):
        exif = _parsed(blob) if blob else Image.Exif()
        tags = exif.get_ifd(ExifTags.IFD.Exif)
        seconds = _positive(tags, Tag.ExposureTime)
        recorded = _positive(tags, Tag.ExifImageWidth), _positive(tags, Tag.ExifImageHeight)
        recorded = recorded if all(recorded) else (width, height)
        equivalent_mm = _positive(tags, Tag.FocalLengthIn35mmFilm)
        if equivalent_mm:
            focal = equivalent_mm * math.hypot(*recorded) / FULL_FRAME_DIAGONAL_MM
        else:
            unit_mm = MM_PER_UNIT.get(tags.get(Tag.FocalPlaneResolutionUnit, 2), math.inf)
            focal = _positive(tags, Tag.FocalLength) * _positive(tags, Tag.FocalPlaneXResolution) / unit_mm
            in_sensor_pixels = True
        zooms = _zoom_factors(_positive(tags, Tag.DigitalZoomRatio), equivalent_mm, str(exif.get(Tag.Make)))
        lengths = [
            focal * zoom * scale for scale in _resize_factors(recorded, (width, height)) for zoom in zooms
        ]
    return Exposure(
        seconds if 0 < seconds <= 30 else None,
        tuple(length for length in dict.fromkeys(lengths) if 10 <= length <= 1e6),
        in_sensor_pixels,
    )


def _zoom_factors(ratio: float, equivalent_mm: float, make: str) -> list[float]:
    """The factors by which the digital zoom may lengthen the tagged focal length.

    Makers differ. An iPhone includes the zoom in its 35 mm equivalent. Other phones write 23 mm and 3.68
    for a crop of the main lens, but also 69 mm and 3 for a telephoto lens with no crop.
    """
    if ratio <= 1 or (equivalent_mm and make.startswith("Apple")):
        return [1.0]
    return [1.0, ratio] if equivalent_mm / ratio >= WIDEST_MAIN_LENS_MM else [ratio, 1.0]


def _resize_factors(recorded: tuple[float, float], present: tuple[int, int]) -> list[float]:
    """The factors by which the picture may have been resized since its size was recorded. A crop's is 1."""
    # The picture may also have been turned, so sides are paired by their length.
    least, most = sorted(now / then for now, then in zip(sorted(present), sorted(recorded), strict=True))
    if most >= 1:
        return [most]
    # The 1 % was set by hand, and allows for sides that were rounded to whole pixels.
    same_shape = most - least < 0.01 * most
    return [most, 1.0] if same_shape else [1.0, most]


def _positive(tags: dict[int, Any], tag: int) -> float:
    """The tag's value, or 0 if it is missing or is no positive number. Cameras write 0/0 for "none"."""
    with suppress(*EXIF_ERRORS):
        if 0 < (value := float(tags.get(tag, 0))) < math.inf:
            return value
    return 0.0


def _parsed(blob: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.load(blob)
    return exif
