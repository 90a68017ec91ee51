"""PNG, WebP and TIFF, and what all writers share. libvips encodes the pixels."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyvips

from restora.media.image.colour import icc
from restora.media.image.containers import Bytes, png, webp
from restora.media.image.metadata.exif import add_to_tiff
from restora.media.image.metadata.iptc import as_resource
from restora.media.image.metadata.result import with_iptc_in_xmp, with_one_packet
from restora.media.image.picture import Picture
from restora.media.image.resizing import from_array

DEFAULT_QUALITY = 95
DEFLATE_LEVEL = 3
# A PNG takes a quarter less time to write with the Up filter than with Paeth's. Most large photos are then as
# small, but some pictures are over a tenth larger, so both filters are tried on a few strips of columns.
TRIAL_STRIPS, TRIAL_COLUMNS, MAX_GROWTH = 4, 16, 1.02
MIN_WIDTH_FOR_TRIAL = 1500  # In a narrower picture, the trial costs too much of what it can save.


def vips_image(picture: Picture, **blobs: bytes | None) -> Any:
    """The pixels, alpha, resolution and profile, with further fields such as `xmp` for ``xmp-data``."""
    spaces = ("b-w", "srgb") if picture.white == 255 else ("grey16", "rgb16")
    image = from_array(picture.pixels)
    if picture.alpha is not None:
        image = image.bandjoin(from_array(picture.alpha))
    xres, yres = picture.resolution
    image = image.copy(interpretation=spaces[picture.pixels.shape[2] == 3], xres=xres, yres=yres)
    for name, blob in {"icc-profile": picture.profile, **blobs}.items():
        if blob:
            image.set_type(pyvips.GValue.blob_type, f"{name}-data", blob)
    return image


def save_pieces(path: Path, pieces: Iterable[Bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)


def write_png(picture: Picture, path: Path, quality: int | None, notes: list[str]) -> None:
    encoded = memoryview(_png_of(picture, _png_filter(picture)))
    metadata = with_one_packet(picture.metadata)
    texts = [
        png.Text(keyword, text.decode(errors="replace").encode().rstrip(b"\0"))
        for keyword, text in metadata.texts
    ]
    if metadata.xmp:
        texts.append(png.Text(png.XMP_KEYWORD, metadata.xmp))
    if metadata.iptc:
        texts.append(png.Text(f"{png.RAW_PROFILE}iptc", as_resource(metadata.iptc)))
    chunks = [png.chunk(b"eXIf", metadata.exif)] if metadata.exif else []
    if picture.profile:  # libpng would refuse to write the picture if it found any fault in the profile.
        chunks.insert(0, png.chunk(b"iCCP", b"icc\0\0" + zlib.compress(picture.profile)))
    if cicp := icc.cicp_of(picture.profile):
        chunks.insert(0, png.chunk(b"cICP", bytes([*cicp, 0, 1])))
    save_pieces(
        path, [encoded[: png.HEADER_END], *chunks, *(x.chunk() for x in texts), encoded[png.HEADER_END :]]
    )


def _png_of(picture: Picture, filter: str) -> bytes:
    return vips_image(picture).pngsave_buffer(keep="none", compression=DEFLATE_LEVEL, filter=filter)


def _png_filter(picture: Picture) -> str:
    if (width := picture.size[0]) < MIN_WIDTH_FOR_TRIAL:
        return "paeth"
    lefts = (width * (2 * strip + 1) // (2 * TRIAL_STRIPS) for strip in range(TRIAL_STRIPS))
    columns = [left + column for left in lefts for column in range(TRIAL_COLUMNS)]
    sample = Picture(picture.pixels[:, columns], None if picture.alpha is None else picture.alpha[:, columns])
    return "up" if len(_png_of(sample, "up")) <= MAX_GROWTH * len(_png_of(sample, "paeth")) else "paeth"


def write_webp(picture: Picture, path: Path, quality: int | None, notes: list[str]) -> None:
    quality = quality or DEFAULT_QUALITY
    encoded = vips_image(picture).webpsave_buffer(keep="icc", Q=quality, lossless=picture.lossless)
    metadata = with_iptc_in_xmp(with_one_packet(picture.metadata))
    added = {kind: block for kind, block in ((b"EXIF", metadata.exif), (b"XMP ", metadata.xmp)) if block}
    save_pieces(path, webp.with_chunks(memoryview(encoded), picture.size, picture.alpha is not None, added))


def write_tiff(picture: Picture, path: Path, quality: int | None, notes: list[str]) -> None:
    metadata = with_one_packet(picture.metadata)
    image = vips_image(picture, xmp=metadata.xmp)
    image.tiffsave_target(
        pyvips.Target.new_to_file(str(path)), keep="icc|xmp", compression="deflate", level=DEFLATE_LEVEL
    )
    if metadata.exif or metadata.iptc:
        add_to_tiff(path, metadata.exif, metadata.iptc)
