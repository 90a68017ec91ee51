"""A gain map in the terms of ISO 21496-1, to which Ultra HDR's and Apple's are converted."""

import math
import struct
from dataclasses import dataclass
from typing import Self

import numpy as np

from restora.media.image.colour.curves import srgb_to_light
from restora.media.image.metadata.xmp import Xmp, description

DENOMINATOR = 1_000_000
MAX_STOPS = 100
THREE_CHANNELS, IN_BASE_COLOURS, ONE_DENOMINATOR = 0x80, 0x40, 0x08
# Ultra HDR's name for each of a channel's numbers, and its default.
XMP_CHANNEL = {
    "GainMapMin": 0.0,
    "GainMapMax": math.nan,
    "Gamma": 1.0,
    "OffsetSDR": 1 / 64,
    "OffsetHDR": 1 / 64,
}


@dataclass(frozen=True)
class GainRange:
    """What a gain map's values mean. Gains and headrooms are in stops."""

    # For each of one or three channels: the least and greatest gain, the gamma, and the offsets of the base
    # picture and of the alternate one.
    channels: tuple[tuple[float, ...], ...]
    base_headroom: float
    alternate_headroom: float
    in_base_colours: bool = True  # If not, the gain applies in the primaries of `GainMap.profile`.

    def __post_init__(self) -> None:
        headrooms = (self.base_headroom, self.alternate_headroom)
        if not (np.abs(self.channels) < MAX_STOPS).all() or not all(0 <= x < MAX_STOPS for x in headrooms):
            raise ValueError("The gain map's numbers are out of range.")
        if any(gamma <= 0 for _, _, gamma, _, _ in self.channels):
            raise ValueError("The gain map's gamma is not positive.")

    @property
    def brightens(self) -> bool:
        """Whether the base picture is the SDR one. Some files hold the HDR one, and a map that dims it."""
        return self.alternate_headroom >= self.base_headroom

    @classmethod
    def from_iso(cls, data: bytes) -> Self:
        version, flags = struct.unpack_from(">H2xB", data)
        if version:
            raise ValueError("The gain map is of a later version.")
        count = 2 + 5 * (3 if flags & THREE_CHANNELS else 1)
        if flags & ONE_DENOMINATOR:  # libultrahdr writes this form, from a draft of the standard.
            denominator, *numerators = struct.unpack_from(f">I{count}i", data, 5)
            numbers = [numerator / denominator for numerator in numerators]
        else:
            numbers = [n / d for n, d in struct.iter_unpack(">iI", data[5 : 5 + 8 * count])]
        channels = tuple(map(tuple, np.reshape(numbers[2:], (count // 5, 5)).tolist()))
        return cls(channels, numbers[0], numbers[1], bool(flags & IN_BASE_COLOURS))

    def to_iso(self) -> bytes:
        flags = THREE_CHANNELS * (len(self.channels) == 3) | IN_BASE_COLOURS * self.in_base_colours
        numbers = (self.base_headroom, self.alternate_headroom, *np.ravel(self.channels))
        fractions = (struct.pack(">iI", round(x * DENOMINATOR), DENOMINATOR) for x in numbers)
        return struct.pack(">4xB", flags) + b"".join(fractions)

    @classmethod
    def from_xmp(cls, xmp: Xmp) -> Self:
        def numbers(name: str, default: float) -> list[float]:
            return [float(text) for text in xmp.texts(f"hdrgm:{name}")] or [default]

        columns = np.broadcast_arrays(*(numbers(*pair) for pair in XMP_CHANNEL.items()))
        headrooms = numbers("HDRCapacityMin", 0)[0], numbers("HDRCapacityMax", math.nan)[0]
        if len(columns[0]) not in (1, 3):
            raise ValueError("A gain map has one or three channels.")
        if xmp.texts("hdrgm:BaseRenditionIsHDR") == ["True"]:
            headrooms, columns = headrooms[::-1], (*columns[:3], columns[4], columns[3])
        return cls(tuple(map(tuple, np.transpose(columns).tolist())), *headrooms)

    def to_xmp(self) -> bytes:
        """Ultra HDR's description, for a base picture that is the SDR one."""
        attributes: dict[str, object] = {"hdrgm:Version": "1.0", "hdrgm:BaseRenditionIsHDR": "False"}
        attributes |= {
            "hdrgm:HDRCapacityMin": f"{self.base_headroom:f}",
            "hdrgm:HDRCapacityMax": f"{self.alternate_headroom:f}",
        }
        elements = ""
        for name, values in zip(XMP_CHANNEL, zip(*self.channels, strict=True), strict=True):
            if len(set(values)) == 1:
                attributes[f"hdrgm:{name}"] = f"{values[0]:f}"
            else:
                items = "".join(f"<rdf:li>{value:f}</rdf:li>" for value in values)
                elements += f"<hdrgm:{name}><rdf:Seq>{items}</rdf:Seq></hdrgm:{name}>"
        return description(attributes, elements)


@dataclass(frozen=True)
class GainMap:
    pixels: np.ndarray  # (h, w, 1 or 3), uint8 and upright. It is stretched over the picture.
    range: GainRange
    profile: bytes | None = None
    fits: np.ndarray | None = None  # If a step has moved the map, the input's pixels, moved alike.

    @classmethod
    def from_apple(cls, pixels: np.ndarray, stops: float) -> Self:
        """Apple's gain is ``1 + (2^stops - 1) * light``, where ISO's is even in stops."""
        gain = GainRange(((0.0, stops, 1.0, 0.0, 0.0),), 0.0, stops)
        table = np.log2(1 + (2**stops - 1) * srgb_to_light(np.linspace(0, 1, 256))) / stops
        return cls((table * 255).round().astype(np.uint8)[pixels], gain)
