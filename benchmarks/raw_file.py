"""A generated RAW file."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import tifffile
from PIL.ExifTags import Base as Tag


def dng(light: np.ndarray, neutral: Sequence[float] = (1, 1, 1), orientation: int = 1) -> bytes:
    """A Bayer mosaic of linear sRGB `light`, behind a small preview as in a camera's file."""
    mosaic = np.zeros(light.shape[:2], np.uint16)
    for y, x, channel in ((0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 2)):
        mosaic[y::2, x::2] = light[y::2, x::2, channel] * 65535

    def rationals(values: Sequence[float]) -> list[int]:
        return [part for value in values for part in (round(value * 10_000), 10_000)]

    xyz_to_srgb = (3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.204, 1.057)
    main: list[Any] = [
        (Tag.Make, "s", 0, "Acme"),
        (Tag.Model, "s", 0, "One"),
        (Tag.Orientation, "H", 1, orientation),
        (Tag.DNGVersion, "B", 4, (1, 4, 0, 0)),
        (Tag.ColorMatrix1, "2i", 9, rationals(xyz_to_srgb)),
        (Tag.AsShotNeutral, "2I", 3, rationals(neutral)),
    ]
    sensor: list[Any] = [(Tag.CFARepeatPatternDim, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        file.write(np.zeros((8, 8, 3), np.uint8), subifds=1, subfiletype=1, extratags=main, metadata=None)
        file.write(mosaic, photometric="cfa", extratags=sensor, metadata=None)
    return buffer.getvalue()
