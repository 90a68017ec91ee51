"""RAW files, animations, huge grids, reduced decoding, and refusals that name their cause."""

import io
import struct
import zlib
from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from restora.compute.metrics import psnr
from restora.errors import InputError, LimitError
from restora.limits import Limits
from restora.media.image.containers import png
from restora.media.image.containers.heif import XMP_TYPE, Heif, Item, Property
from restora.media.image.picture import Picture
from restora.media.image.stack import LazyPictures, frames_of
from restora.media.upload import Upload
from tests import photo_files as files
from tests.pictures import encode, scene, to_bytes

SCENE = scene(192, 256)
PHOTO = to_bytes(SCENE)
LIGHT = np.where(SCENE < 0.04045, SCENE / 12.92, ((SCENE + 0.055) / 1.055) ** 2.4)


def test_a_dng_gives_its_developed_sensor_data_and_not_its_preview(read):
    source = files.dng(LIGHT * (0.5, 1, 0.8), neutral=(0.5, 1, 0.8), orientation=6)
    picture = read(source)
    assert (picture.white, picture.return_format, picture.orientation) == (65535, "png", 6)
    assert psnr(picture.pixels, np.rot90(PHOTO, -1)) > 32
    assert b"Acme" in picture.metadata.exif
    assert read(source, max_side=64).size == (48, 64)


def test_a_stack_of_raw_frames_is_developed_with_one_white_balance(tmp_path):
    for name, neutral in (("a", (1, 1, 1)), ("b", (0.5, 1, 0.7))):
        (tmp_path / name).write_bytes(files.dng(LIGHT[:64, :64], neutral))
    frames = frames_of([Upload(tmp_path / name, name) for name in "ab"], "images", Limits())
    first, second = LazyPictures(frames, Limits())
    np.testing.assert_array_equal(first.pixels, second.pixels)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "AVIF", "GIF"])
def test_an_animation_gives_its_first_picture_with_a_warning(read, format):
    first = PHOTO[:48, :64]
    picture = read(
        encode(first, format, save_all=True, append_images=[Image.fromarray(255 - first)], speed=10)
    )
    assert "only the first" in picture.notes[0]
    assert psnr(picture.pixels, first) > 28


def test_a_bmp_is_read_and_goes_back_without_loss(read):
    picture = read(encode(PHOTO, "BMP"))
    assert picture.return_format == "png"
    np.testing.assert_array_equal(picture.pixels, PHOTO)


@pytest.mark.parametrize("format", ["HEIF", "AVIF"])
def test_a_grid_of_more_than_256_tiles_is_read(read, format):
    tile = PHOTO[:64, :64]
    if format == "AVIF":
        content = encode(tile, format, speed=10)
    else:
        pillow_heif.from_pillow(Image.fromarray(tile)).save(buffer := io.BytesIO(), quality=80)
        content = buffer.getvalue()
    heif = Heif.parse(memoryview(content))
    tiles = [heif.add(replace(heif.items[heif.primary], hidden=True)) for _ in range(17 * 17)]
    layout = struct.pack(">2xBBHH", 16, 16, 1088, 1088)
    size = Property(b"ispe", struct.pack(">4xII", 1088, 1088))
    heif.items[heif.primary] = Item(b"grid", [memoryview(layout)], [size], {b"dimg": tiles})
    assert psnr(read(heif.serialize()).pixels, np.tile(tile, (17, 17, 1))) > 30


def test_an_emptied_tag_item_does_not_stand_for_the_rest_of_the_file(read, write):
    pillow_heif.from_pillow(Image.fromarray(PHOTO[:64, :64])).save(buffer := io.BytesIO(), quality=80)
    heif = Heif.parse(memoryview(buffer.getvalue()))
    heif.items = {99: Item(b"mime", references={b"cdsc": [heif.primary]}, content_type=XMP_TYPE)} | heif.items
    picture = read(heif.serialize())
    assert picture.metadata.xmp is None
    assert write(picture, "png")[1] == []


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("max_side", [50, 200, 999])
def test_max_side_reduces_the_upright_picture_and_never_enlarges_it(read, format, max_side):
    source = (
        encode(PHOTO, format, quality=95, exif=files.exif(False, orientation=8))
        if format in ("JPEG", "PNG")
        else encode(PHOTO, format)
    )
    whole, picture = read(source), read(source, max_side=max_side)
    assert max(picture.size) == min(max_side, 256)
    expected = Image.fromarray(whole.pixels).resize(picture.size, Image.Resampling.LANCZOS)
    assert psnr(picture.pixels, np.asarray(expected)) > 36
    assert picture.to_input(*picture.from_input(10, 20)) == pytest.approx((10, 20))


def test_transparent_colours_do_not_bleed_when_a_picture_is_reduced(read):
    stripes = np.tile(np.uint8([[200, 0, 0, 255], [0, 200, 0, 0]]), (64, 32, 1))
    assert read(encode(stripes), max_side=16).pixels[8, 8].tolist() == [200, 0, 0]


def test_the_decoded_size_is_limited_with_all_channels(read):
    tifffile.imwrite(
        buffer := io.BytesIO(),
        np.zeros((10, 10, 50), np.uint16),
        photometric="minisblack",
        planarconfig="contig",
    )
    assert read(buffer.getvalue(), max_decoded_bytes=10_000).size == (10, 10)
    with pytest.raises(LimitError, match="RESTORA_MAX_DECODED_BYTES"):
        read(buffer.getvalue(), max_decoded_bytes=9_999)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (encode(PHOTO, "JPEG").replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"), "12-bit JPEG"),
        (encode(PHOTO, "JPEG").replace(b"\xff\xc0\0\x11", b"\xff\xc3\0\x11"), "lossless"),
        (b"\xff\x0a" + bytes(50), "JPEG XL"),
        (
            encode(PHOTO, "TIFF").replace(
                struct.pack("<HHII", 259, 3, 1, 1), struct.pack("<HHII", 259, 3, 1, 34712)
            ),
            "lacks a feature",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_true_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_heic_with_alpha_and_a_damaged_tag_item_is_read(read):
    stored = np.dstack([PHOTO[:64, :64], PHOTO[:64, 64:128, 0]])
    pillow_heif.from_pillow(Image.fromarray(stored)).save(buffer := io.BytesIO(), quality=95, xmp=files.xmp())
    picture = read(buffer.getvalue().replace(b"application/rdf", b"applic\xfftion/rdf"))
    assert psnr(picture.alpha, stored[..., 3:]) > 35
    assert psnr(picture.pixels, stored[..., :3]) > 33


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(("smooth_axis", "filter"), [(0, 2), (1, 4)])
def test_a_wide_png_gets_the_quick_filter_only_if_it_stays_small(read, write, dtype, smooth_axis, filter):
    rng, shape = np.random.default_rng(0), (64, 1600, 4)
    levels = rng.integers(0, 250, shape).take([0], smooth_axis) + rng.integers(0, 2, shape).cumsum(
        smooth_axis
    )
    pixels = levels.astype(dtype)
    content, _ = write(Picture(pixels[..., :3], pixels[..., 3:]), "png")
    rows = zlib.decompress(b"".join(x.payload for x in png.chunks(memoryview(content)) if x.kind == b"IDAT"))
    assert rows[len(rows) // 2] == filter  # Each row starts with its filter's number: 2 is Up and 4 is Paeth.
    assert np.array_equal(read(content).with_alpha, pixels)
