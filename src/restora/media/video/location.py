"""The places where a video file may say where it was taken.

A result is built from a list of what is kept, so it needs only the checks of subtitles and frames. The file's own
bytes are returned only if nothing in them is doubtful.
"""

import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import av

from restora.media.video.subtitles import Cue

# Drones and dash cameras write their position as subtitles: DJI's "GPS (8.5, 47.3, 19)", "HOME(8.5,47.3)" and
# "[latitude: 47.3]", NMEA sentences, or a bare pair of coordinates.
TELEMETRY = re.compile(
    rb"(?:gps|rtk|home|lat(?:itude)?|lon(?:gt?itude)?)\W{1,4}[nsew]?\W{0,2}\d{1,3}\.\d{2}"
    rb"|g[pnl](?:rmc|gga),"
    rb"|\d\.\d{4,12}[^\d]{1,8}\d{1,3}\.\d{4}",
    re.IGNORECASE,
)
LOCATION_TAG = re.compile(
    rb"\xa9xyz|loci|gps|gpmf|location|coordinates|xmp|exif|[+-]\d{2,6}\.\d+[+-]\d{2,7}\.\d", re.IGNORECASE
)
# The boxes of an MP4 or MOV that hold its structure or its samples, by their parent.
PLAIN_BOXES = {
    b"": {b"ftyp", b"styp", b"mdat", b"moof", b"mfra", b"sidx"},
    b"moov": {b"mvhd", b"iods", b"mvex"},
    b"trak": {b"tkhd", b"tapt", b"edts", b"tref", b"mdia", b"load"},
}
PADDING_BOXES, TAG_BOXES = {b"free", b"skip", b"wide"}, {b"udta", b"meta"}
MAX_TAG_BYTES = 4096  # More than this is a maker's binary data or a thumbnail, which cannot be checked.
MAX_PADDING_BYTES = 16_000_000


def is_telemetry(cues: list[Cue]) -> bool:
    return any(TELEMETRY.search(cue.text) for cue in cues)


def frames_hold_location(first: av.VideoFrame) -> bool:
    """AVCHD camcorders put their Exif data, with the position, in an SEI message of each keyframe."""
    messages: Any = first.side_data  # It lists each type once, but holds every message by its position.
    return any(b"MDPM" in bytes(message) for message in messages[:])


def boxes_may_hold_location(file: BinaryIO) -> bool:
    """Whether an MP4 or MOV has a location among its tags, or any box that cannot be vouched for."""
    return any(_doubts(file, b"", 0, file.seek(0, os.SEEK_END)))


def _doubts(file: BinaryIO, parent: bytes, start: int, end: int) -> Iterator[bool]:
    while start < end:
        file.seek(start)
        head = file.read(16).ljust(16, b"\0")
        size, kind, long_size = struct.unpack(">I4sQ", head)
        body, size = (start + 16, long_size) if size == 1 else (start + 8, size or end - start)
        if not body <= start + size <= end:
            yield True
            return
        start += size
        if (parent, kind) in ((b"", b"moov"), (b"moov", b"trak")):
            yield from _doubts(file, kind, body, start)
        elif kind in TAG_BOXES | PADDING_BOXES and size <= MAX_PADDING_BYTES:
            file.seek(body)
            content = file.read(start - body)
            yield len(content) - content.count(0) > MAX_TAG_BYTES or bool(LOCATION_TAG.search(content))
        else:
            yield kind not in PLAIN_BOXES[parent]
