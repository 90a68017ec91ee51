"""A frame's HDR10 metadata, and the other side data that a new encoding loses."""

import struct

import av

LOST_SIDE_DATA = {
    "Dolby Vision metadata was dropped; the colour tags were kept.": ("DOVI_METADATA", "DOVI_RPU_BUFFER"),
    "Dynamic HDR metadata was dropped; the colour tags were kept.": ("DYNAMIC_HDR_PLUS", "DYNAMIC_HDR_VIVID"),
    "The closed captions inside the picture's stream were dropped.": ("A53_CC",),
    "The tag that marks the video as spherical or stereoscopic was dropped.": ("SPHERICAL", "STEREO3D"),
}
# FFmpeg's AVMasteringDisplayMetadata: fractions for the x and y of red, green, blue and white and for the least
# and greatest luminance, and then whether it has the colours and whether it has the luminances.
MASTERING_DISPLAY = struct.Struct("=20i2i")
LIGHT_LEVEL = struct.Struct("=2I")  # MaxCLL and MaxFALL.
CHROMATICITY_STEPS, LUMINANCE_STEPS = 50_000, 10_000  # The units of the SEI message, from SMPTE ST 2086.


def hdr10_of(frame: av.VideoFrame) -> dict[str, str]:
    """The mastering display and the light levels, by x265's names and in the syntax that x264 shares."""
    found = {}
    if (data := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        *numbers, has_colours, has_luminances = MASTERING_DISPLAY.unpack_from(bytes(data))
        if has_colours and has_luminances:
            values = [top / (bottom or 1) for top, bottom in zip(numbers[::2], numbers[1::2], strict=True)]
            rx, ry, gx, gy, bx, by, wx, wy = (round(x * CHROMATICITY_STEPS) for x in values[:8])
            least, most = (round(x * LUMINANCE_STEPS) for x in values[8:])
            found["master-display"] = f"G({gx},{gy})B({bx},{by})R({rx},{ry})WP({wx},{wy})L({most},{least})"
    if (data := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        found["max-cll"] = "{},{}".format(*LIGHT_LEVEL.unpack_from(bytes(data)))
    return found


def side_data_notes(frame: av.VideoFrame) -> list[str]:
    present = {kind.name for kind in frame.side_data.keys()}  # noqa: SIM118
    return [note for note, kinds in LOST_SIDE_DATA.items() if present.intersection(kinds)]
