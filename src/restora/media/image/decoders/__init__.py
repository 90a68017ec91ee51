"""A decoder for each format. Making one reads only the file's header."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyvips

from restora.errors import InputError
from restora.limits import Limits
from restora.media.image.containers import MALFORMED, mapped
from restora.media.image.decoders.base import Decoder, UnreadableError
from restora.media.image.decoders.common import GifDecoder, JpegDecoder, PngDecoder, TiffDecoder, WebpDecoder
from restora.media.image.decoders.heif import AvifDecoder, HeicDecoder, has_main_picture
from restora.media.image.decoders.pillow import PillowDecoder
from restora.media.image.decoders.raw import RawDecoder
from restora.media.image.decoders.signatures import READABLE, format_of

DECODERS: dict[str, type[Decoder]] = {
    "jpeg": JpegDecoder,
    "png": PngDecoder,
    "webp": WebpDecoder,
    "tiff": TiffDecoder,
    "gif": GifDecoder,
    "bmp": PillowDecoder,
    "avif": AvifDecoder,
    "heic": HeicDecoder,
    "raw": RawDecoder,
}
READ_WHOLE = ("bmp", "avif", "heic", "raw")  # Their decoders may copy the file into memory.
# How libtiff, libheif, libvips and Pillow say that a file is valid, but beyond them. It takes no file's name.
UNSUPPORTED = re.compile(
    r"[\w ,-]*\b(not (configured|implemented|supported)|unsupported)\b[\w ,-]*", re.IGNORECASE
)
DECODING_ERRORS = (*MALFORMED, pyvips.Error, EOFError, RuntimeError, SyntaxError, OSError)


def open_decoder(source: Path | bytes, field: str, limits: Limits, page: int | None = None) -> Decoder:
    """Choose a decoder by the file's content, and check the file's header against the limits."""
    data = mapped(source) if isinstance(source, Path) else memoryview(source)
    with refusing(field, f"this is not an image, or its header is damaged. Send {READABLE}."):
        format = format_of(data)
        if format in READ_WHOLE:
            limits.enforce("max_decoded_bytes", len(data), field, "the file's size in bytes")
        is_sequence = format == "avif" and not has_main_picture(data)
        decoder = (PillowDecoder if is_sequence else DECODERS[format])(source, data, format, page)
    width, height = decoder.size
    limits.enforce("max_pixels", width * height, field, "the pixel count")
    limits.enforce(
        "max_decoded_bytes", width * height * decoder.pixel_bytes, field, "the decoded size in bytes"
    )
    return decoder


@contextmanager
def refusing(field: str, cause: str) -> Iterator[None]:
    """Turn a decoder's errors into an `InputError`, with this cause unless the decoder knows a better one."""
    try:
        yield
    except UnreadableError as error:
        raise InputError(field, str(error)) from error
    except DECODING_ERRORS as error:
        if isinstance(error, OSError) and error.errno:  # The disk is at fault, not the file.
            raise
        if match := UNSUPPORTED.search(getattr(error, "detail", None) or str(error)):
            cause = f"the decoder lacks a feature of this file ({match[0].strip()}). Save it as PNG or JPEG."
        raise InputError(field, cause) from error
