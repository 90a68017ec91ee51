"""Reads and writes images. A result is upright, and keeps the bit depth, alpha, profile and EXIF data."""

from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from restora.errors import InputError
from restora.formats import ImageFormat, fitted_size
from restora.limits import Limits
from restora.media.image.exif import exif_for_result
from restora.media.image.extras import dropped_content_notes
from restora.media.image.heic import read_heic
from restora.media.image.picture import Picture
from restora.media.image.resizing import resize, resize_array
from restora.media.orientation import heif_orientation

# The only decoders that may run, each with the default format of its results.
LOADERS: dict[str, ImageFormat | None] = {
    "Jpeg": "jpeg",
    "Png": "png",
    "Webp": "webp",
    "Tiff": "tiff",
    "Heif": None,
}
READABLE = "JPEG, HEIC, PNG, WebP, TIFF or AVIF"
MAX_SIDE = {"jpeg": 65_500, "webp": 16_383}
DEFAULT_QUALITY = 95

pyvips.operation_block_set("VipsForeignLoad", True)
for _loader in LOADERS:
    pyvips.operation_block_set(f"VipsForeignLoad{_loader}", False)
pyvips.cache_set_max(0)  # No file is read twice, so a cache would only hold memory.


def page_count(path: Path | Picture, field: str, limits: Limits) -> int:
    """The pages of a TIFF; 1 for any other format."""
    if isinstance(path, Picture):
        return 1
    image = _open(path, field, limits)
    return (_tag(image, "n-pages") or 1) if image.get("vips-loader").startswith("tiff") else 1


def image_size(path: Path | Picture, field: str, limits: Limits, page: int | None = None) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    if isinstance(path, Picture):
        height, width, _ = path.pixels.shape
        _check_pixel_count(width, height, field, limits)
        return width, height
    image = _open(path, field, limits, page)
    sideways = _tag(image, "orientation") in (5, 6, 7, 8)
    return (image.height, image.width) if sideways else (image.width, image.height)


def read_image(
    path: Path | Picture, field: str, limits: Limits, page: int | None = None, max_side: int | None = None
) -> Picture:
    """Decode a file. A picture that is in memory already is returned as it is."""
    if isinstance(path, Picture):
        return path
    source = _open(path, field, limits, page)
    loader = source.get("vips-loader").partition("load")[0].title()
    profile, exif, orientation = (
        _tag(source, name) for name in ("icc-profile-data", "exif-data", "orientation")
    )
    notes = dropped_content_notes(path, field, loader, _tag(source, "xmp-data"))
    if page is None and (_tag(source, "n-pages") or 1) > 1:
        notes.append(f"{field} holds several pictures; only the first was used.")
    try:
        if _tag(source, "heif-compression") not in (None, "av1"):
            pixels = read_heic(path, field, notes)
            pixels = resize_array(pixels, *fitted_size(pixels.shape[1], pixels.shape[0], max_side))
        else:
            image = source
            if image.interpretation not in ("srgb", "rgb16", "b-w", "grey16"):
                notes.append(f"{field} was converted from {image.interpretation.upper()} to sRGB.")
                # Without a profile, CMYK is converted by the naive formula.
                if image.interpretation == "cmyk" and not profile:
                    white, space = (255, "srgb") if image.format == "uchar" else (65535, "rgb16")
                    mixed = (white - image[:3]) * (white - image[3]) / white + 0.5
                    image = mixed.cast(image.format).copy(interpretation=space)
                else:
                    image, profile = image.colourspace("srgb"), None
            image = resize(image, *fitted_size(image.width, image.height, max_side), image.bands in (2, 4))
            # Rotating reads out of order, so the image is first decoded into memory.
            if orientation not in (None, 1):
                image = image.copy_memory().autorot()
            pixels = image.numpy().reshape(image.height, image.width, image.bands)
    except (pyvips.Error, ValueError, EOFError, RuntimeError, SyntaxError) as error:
        raise InputError(field, "the file is truncated or damaged. Send the whole file again.") from error
    if loader == "Heif":
        orientation = heif_orientation(path)
    colours = 3 if pixels.shape[2] >= 3 else 1
    if pixels.shape[2] > colours + 1:
        notes.append(f"{field} has {pixels.shape[2]} channels; those after the alpha were left out.")
    return Picture(
        pixels[..., :colours],
        alpha=pixels[..., colours : colours + 1] if pixels.shape[2] > colours else None,
        format=LOADERS[loader],
        lossless=loader == "Webp" and b"VP8L" in path.read_bytes(),
        profile=profile,
        exif=exif,
        notes=tuple(notes),
        orientation=orientation if orientation in range(1, 9) else 1,
        resolution=(source.yres, source.xres) if orientation in range(5, 9) else (source.xres, source.yres),
    )


def check_fits(format: ImageFormat, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE.get(format, max(width, height)):
        raise InputError("format", f"{format} holds at most {MAX_SIDE[format]:,} pixels a side. Ask for png.")


def write_image(
    picture: Picture, path: Path, format: ImageFormat, quality: int | None = None, keep_location: bool = False
) -> list[str]:
    """Save `picture`, and return a note for each thing that the format could not hold."""
    check_fits(format, picture.pixels.shape[1], picture.pixels.shape[0])
    notes = []
    bands = picture.with_alpha
    if picture.white > 255 and format in ("jpeg", "webp"):
        notes.append(f"The result was reduced to 8 bits: {format} holds no more.")
        bands = (bands / np.float32(257)).round().astype(np.uint8)
    grey = picture.pixels.shape[2] == 1
    spaces = ("b-w", "srgb") if bands.dtype == np.uint8 else ("grey16", "rgb16")
    image = pyvips.Image.new_from_array(bands, interpretation=spaces[not grey])
    if picture.alpha is not None and format == "jpeg":
        notes.append("The result was laid on white: jpeg holds no transparency.")
        image = image.flatten(background=255)
    image, exif = (
        image.copy(xres=picture.resolution[0], yres=picture.resolution[1]),
        exif_for_result(picture.exif, keep_location),
    )
    for name, blob in (("icc-profile-data", picture.profile), ("exif-data", exif)):
        if blob:
            image.set_type(pyvips.GValue.blob_type, name, blob)
    if exif and format == "tiff":
        notes.append("The capture data was left out: it cannot be written to tiff.")
    if quality is not None and format in ("png", "tiff"):
        notes.append(f"quality was not used: {format} is lossless.")
    options: dict[str, dict[str, Any]] = {
        "jpeg": {"Q": quality or DEFAULT_QUALITY},
        "webp": {"Q": quality or DEFAULT_QUALITY, "lossless": picture.lossless and quality is None},
        "png": {"compression": 3, "filter": "paeth"},
        "avif": {"Q": quality or 85, "compression": "av1", "effort": 1},
        "tiff": {"compression": "deflate"},
    }
    keep = "icc|exif" if exif else "icc"
    image.write_to_target(pyvips.Target.new_to_file(str(path)), f".{format}", keep=keep, **options[format])
    return notes


def _open(path: Path, field: str, limits: Limits, page: int | None = None) -> Any:
    try:
        source = pyvips.Source.new_from_file(str(path))
        image = pyvips.Image.new_from_source(
            source, f"page={page}" if page else "", access="sequential", fail_on="error"
        )
    except pyvips.Error as error:
        raise InputError(
            field, f"this is not an image, or its header is damaged. Send {READABLE}."
        ) from error
    if image.format not in ("uchar", "ushort"):
        raise InputError(
            field, f"its samples are of type {image.format}. Send 8 or 16 unsigned bits a sample."
        )
    _check_pixel_count(image.width, image.height, field, limits)
    size = image.width * image.height * image.bands * (1 if image.format == "uchar" else 2)
    limits.enforce("max_decoded_bytes", size, field, "the decoded size in bytes")
    return image


def _check_pixel_count(width: int, height: int, field: str, limits: Limits) -> None:
    limits.enforce("max_pixels", width * height, field, "the pixel count")


def _tag(image: Any, name: str) -> Any:
    return image.get(name) if image.get_typeof(name) else None
