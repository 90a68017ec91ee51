"""The colour tags inside an AV1 or HEVC picture. They count when the file around it has none."""

from contextlib import suppress

import av

from restora.media.image.colour.curves import UNSPECIFIED
from restora.media.image.containers.heif import Item

NARROW_RANGE = 1  # FFmpeg's AVCOL_RANGE_MPEG.


def coded_colour(tile: Item) -> tuple[int, int, bool]:
    """The primaries, the transfer curve, and whether the range is narrow. Only the sequence header is parsed."""
    with suppress(av.FFmpegError, LookupError):
        is_av1 = tile.kind == b"av01"
        decoder = av.CodecContext.create("libdav1d" if is_av1 else "hevc", "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.extradata, decoder.thread_count = tile.content if is_av1 else tile.payloads(b"hvcC")[0], 1
        decoder.open()
        return decoder.color_primaries, decoder.color_trc, decoder.color_range == NARROW_RANGE
    return UNSPECIFIED, UNSPECIFIED, False
