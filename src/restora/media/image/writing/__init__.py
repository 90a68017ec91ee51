"""Writes a picture, with as much of what travels beside it as the format can hold."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from restora.errors import InputError
from restora.formats import ImageFormat
from restora.media.image.arrays import in_eight_bits
from restora.media.image.colour import icc
from restora.media.image.colour.tone import for_display, is_display_like
from restora.media.image.containers import MALFORMED, Bytes, mapped
from restora.media.image.metadata.original import erase_from_video, without_location
from restora.media.image.metadata.result import metadata_for_result
from restora.media.image.picture import Picture
from restora.media.image.writing.avif import write_avif
from restora.media.image.writing.common import save_pieces, write_png, write_tiff, write_webp
from restora.media.image.writing.jpeg import write_jpeg

MAX_SIDE = {"jpeg": 65_500, "webp": 16_383, "avif": 16_384}
WRITERS: dict[ImageFormat, Callable[[Picture, Path, int | None, list[str]], None]] = {
    "jpeg": write_jpeg,
    "png": write_png,
    "webp": write_webp,
    "tiff": write_tiff,
    "avif": write_avif,
}
EIGHT_BIT_FORMATS, HDR_FORMATS, FORMATS_WITH_ATTACHMENTS = ("jpeg", "webp"), ("png", "avif"), ("jpeg", "avif")


def check_fits(format: ImageFormat, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE.get(format, max(width, height)):
        raise InputError("format", f"{format} holds at most {MAX_SIDE[format]:,} pixels a side. Ask for png.")


def write_image(
    picture: Picture, path: Path, format: ImageFormat, quality: int | None = None, keep_location: bool = False
) -> list[str]:
    """Save `picture`, and return a note for each thing that the format could not hold."""
    check_fits(format, *picture.size)
    notes: list[str] = []
    picture = replace(picture, lossless=picture.lossless and quality is None)
    picture = _with_fitting_attachments(picture, format, keep_location, notes)
    picture = _with_fitting_values(picture, format, notes)
    if quality is not None and format in ("png", "tiff"):
        notes.append(f"quality was not used: {format} is lossless.")
    metadata = metadata_for_result(picture.metadata, picture.size, picture.orientation, keep_location, notes)
    WRITERS[format](replace(picture, metadata=metadata), path, quality, notes)
    return notes


def write_original(source: Path, path: Path, format: ImageFormat, keep_location: bool) -> bool:
    """Copy the file `source`. Return False, and write nothing, if its location cannot surely be removed."""
    data = mapped(source, writable=not keep_location)
    try:
        pieces: list[Bytes] = [data] if keep_location else without_location(data, format)
    except MALFORMED:
        return False
    save_pieces(path, pieces)
    return True


def _with_fitting_attachments(
    picture: Picture, format: ImageFormat, keep_location: bool, notes: list[str]
) -> Picture:
    gain_map, video = picture.gain_map, picture.video
    if gain_map and format not in FORMATS_WITH_ATTACHMENTS:
        notes.append(f"The HDR gain map was left out: {format} cannot hold one. Ask for jpeg or avif.")
        gain_map = None
    elif gain_map and format == "jpeg" and not (is_display_like(picture) and gain_map.range.brightens):
        notes.append("The gain map was left out: jpeg holds one only for an SDR picture. Ask for avif.")
        gain_map = None
    if video and format not in FORMATS_WITH_ATTACHMENTS:
        notes.append(
            f"The motion photo's video was left out: {format} cannot hold one. Ask for jpeg or avif."
        )
        video = None
    elif video and not keep_location:
        video = replace(video, content=memoryview(bytearray(video.content)))
        try:
            erase_from_video(video.content)
        except MALFORMED:
            notes.append("The motion photo's video was left out: its location cannot be removed.")
            video = None
    return replace(picture, gain_map=gain_map, video=video)


def _with_fitting_values(picture: Picture, format: ImageFormat, notes: list[str]) -> Picture:
    deep = picture.white > 255
    if icc.is_hdr(picture.profile) and format not in HDR_FORMATS:
        notes.append(f"The result was tone-mapped: {format} holds no HDR values. Ask for avif or png.")
        picture = for_display(picture)
    elif format in EIGHT_BIT_FORMATS and not (picture.lossless and format == "webp" and not deep):
        picture = for_display(picture)  # Linear values would band in the shadows.
    if format in EIGHT_BIT_FORMATS and picture.white > 255:
        if deep:
            notes.append(f"The result was reduced to 8 bits: {format} holds no more.")
        alpha = None if picture.alpha is None else in_eight_bits(picture.alpha)
        picture = replace(picture, pixels=in_eight_bits(picture.pixels), alpha=alpha)
    if format in ("webp", "avif") and picture.pixels.shape[2] == 1:  # Their encoders take only RGB.
        profile = picture.profile and icc.as_rgb(picture.profile)
        picture = replace(picture, pixels=picture.pixels.repeat(3, 2), profile=profile)
    return picture
