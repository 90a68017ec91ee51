"""A decoded photo, with everything that travels beside its pixels."""

from dataclasses import dataclass, field

import numpy as np

from restora.formats import ImageFormat
from restora.media.image.colour.icc import is_hdr
from restora.media.image.gain_map.model import GainMap
from restora.media.image.metadata.tags import Metadata

USUAL_RESOLUTION = (72 / 25.4, 72 / 25.4)


@dataclass(frozen=True)
class MotionVideo:
    """The short clip in a motion photo."""

    content: memoryview  # An MP4 file.
    moment_us: int  # When in the clip the photo was taken, or -1 if that is not known.


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # (H, W, 1 or 3), uint8 or uint16.
    alpha: np.ndarray | None = None  # (H, W, 1), of the same type. The pixels are not multiplied by it.
    format: ImageFormat | None = None  # The input's format, if results can be written in it.
    lossless: bool = False  # For WebP, which may be either, and for GIF and BMP.
    # An ICC profile, made from the file's colour tags if it had none. None is sRGB.
    profile: bytes | None = None
    metadata: Metadata = field(default_factory=Metadata)  # The input's, with its location.
    gain_map: GainMap | None = None
    video: MotionVideo | None = None
    notes: tuple[str, ...] = ()  # Warnings about what was converted or dropped while reading.
    orientation: int = 1  # The EXIF orientation of the file. `pixels` are already upright.
    resolution: tuple[float, float] = USUAL_RESOLUTION  # Pixels per millimetre, in x and y.
    reduced_from: tuple[int, int] | None = None  # The input's width and height, if `pixels` are smaller.
    recoded: bool = False  # Whether a method is seeing other values than the file's linear or HDR ones.

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def input_size(self) -> tuple[int, int]:
        return self.reduced_from or self.size

    @property
    def scale(self) -> float:
        """The length in `pixels` of one pixel of the input."""
        return max(self.size) / max(self.input_size)

    def from_input(self, x: float, y: float) -> tuple[float, float]:
        """Where a point of the input lies in `pixels`."""
        return _rescaled((x, y), self.input_size, self.size)

    def to_input(self, x: float, y: float) -> tuple[float, float]:
        return _rescaled((x, y), self.size, self.input_size)

    @property
    def return_format(self) -> ImageFormat:
        """The format of the result, unless the caller names one. AVIF is slow to write, and so must be named."""
        if self.format and self.format != "avif":
            return self.format
        if self.alpha is not None or self.lossless or is_hdr(self.profile):
            return "png"
        return "png" if self.white > 255 and not (self.gain_map or self.video) else "jpeg"

    @property
    def white(self) -> int:
        return int(np.iinfo(self.pixels.dtype).max)

    @property
    def with_alpha(self) -> np.ndarray:
        """The pixels, with the alpha as their last channel if there is one."""
        return self.pixels if self.alpha is None else np.dstack([self.pixels, self.alpha])


def _rescaled(point: tuple[float, float], old: tuple[int, int], new: tuple[int, int]) -> tuple[float, float]:
    if old == new:
        return point
    # The origin is the centre of the first pixel, and resizing keeps the outer edges in place.
    return (point[0] + 0.5) * new[0] / old[0] - 0.5, (point[1] + 0.5) * new[1] / old[1] - 0.5
