"""Reads images. A picture is upright, and comes with its alpha, colour profile, tags, gain map and video."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from restora.formats import ImageFormat, fitted_size
from restora.limits import Limits
from restora.media.image.attachments import Attachments
from restora.media.image.colour.icc import as_rgb, describes
from restora.media.image.decoders import open_decoder, refusing
from restora.media.image.decoders.raw import RawDecoder
from restora.media.image.metadata.reading import read_metadata
from restora.media.image.picture import Picture
from restora.media.image.resizing import resize_array
from restora.media.image.writing import check_fits, write_image

__all__ = [
    "check_fits",
    "image_size",
    "page_count",
    "raw_white_balance",
    "read_image",
    "resized",
    "write_image",
]

DAMAGED = "the file is truncated or damaged. Send the whole file again."
WRITABLE: dict[str, Any] = {format: format for format in get_args(ImageFormat)}


def page_count(path: Path | Picture, field: str, limits: Limits) -> int:
    """The pages of a TIFF; 1 for any other format."""
    if isinstance(path, Picture):
        return 1
    decoder = open_decoder(path, field, limits)
    return decoder.pages if decoder.format == "tiff" else 1


def image_size(path: Path | Picture, field: str, limits: Limits, page: int | None = None) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    if isinstance(path, Picture):
        limits.enforce("max_pixels", path.size[0] * path.size[1], field, "the pixel count")
        return path.size
    return open_decoder(path, field, limits, page).size


def raw_white_balance(path: Path | Picture, field: str, limits: Limits) -> Sequence[float] | None:
    """The white balance that the camera chose, if this is a RAW file."""
    if isinstance(path, Picture) or not isinstance(decoder := open_decoder(path, field, limits), RawDecoder):
        return None
    with refusing(field, DAMAGED):
        return decoder.camera_white_balance()


def read_image(
    path: Path | Picture,
    field: str,
    limits: Limits,
    page: int | None = None,
    max_side: int | None = None,
    *,
    with_attachments: bool = False,
    white_balance: Sequence[float] | None = None,
) -> Picture:
    """Decode a file, or take a picture that is in memory already.

    Args:
        max_side: A larger picture is reduced to this, while it is decoded if its format allows.
        with_attachments: Whether to read the gain map and a motion photo's video too.
        white_balance: For a RAW file, in place of its own.
    """
    if isinstance(path, Picture):
        return resized(path, fitted_size(*path.size, max_side))
    decoder = open_decoder(path, field, limits, page)
    if isinstance(decoder, RawDecoder):
        decoder.white_balance = white_balance
    size = fitted_size(*decoder.size, max_side)
    with refusing(field, DAMAGED):
        pixels = decoder.decode(size)
    metadata, complete = read_metadata(decoder.tags())
    if not complete:
        decoder.notes.append("has damaged tags, which were left out.")
    if page is None and decoder.pages > 1:
        decoder.notes.append("is animated or holds several pictures; only the first was used.")
    if decoder.profile and pixels.shape[2] >= 3:  # Grey AVIF and HEIC may be decoded to three channels.
        decoder.profile = as_rgb(decoder.profile)
    colours = 3 if pixels.shape[2] >= 3 else 1
    picture = Picture(
        pixels[..., :colours],
        alpha=pixels[..., colours:] if pixels.shape[2] > colours else None,
        format=WRITABLE.get(decoder.format),
        lossless=decoder.lossless,
        profile=decoder.profile if describes(decoder.profile, grey=colours == 1) else None,
        metadata=metadata,
        orientation=decoder.orientation,
        resolution=decoder.resolution,
        reduced_from=None if pixels.shape[1::-1] == decoder.size else decoder.size,
    )
    if with_attachments:
        picture = Attachments(picture, decoder, limits).attached()
    return replace(picture, notes=tuple(f"{field} {note}" for note in decoder.notes))


def resized(picture: Picture, size: tuple[int, int]) -> Picture:
    if size == picture.size:
        return picture
    colours, has_alpha = picture.pixels.shape[2], picture.alpha is not None
    pixels = resize_array(picture.with_alpha, *size, has_alpha)
    alpha = pixels[..., colours:] if has_alpha else None
    return replace(picture, pixels=pixels[..., :colours], alpha=alpha, reduced_from=picture.input_size)
