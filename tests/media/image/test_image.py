import io

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

from restora.compute.metrics import psnr
from restora.errors import InputError, LimitError
from restora.media.image.files import write_image
from restora.media.image.picture import Picture
from tests.pictures import encode, scene, to_bytes

PHOTO = to_bytes(scene(120, 160))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_read_upright(read, format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(encode(PHOTO, exif=exif))))
    assert psnr(read(encode(PHOTO, format, exif=exif)).pixels, np.asarray(upright)) > 28


@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
def test_profile_and_capture_data_stay_while_location_and_orientation_go(read, tmp_path, format):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Make: "Acme"})
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (1.0, 2.0, 3.0)}
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ExposureTime: 0.25, ExifTags.Base.MakerNote: b"whereabouts"}
    write_image(read(encode(PHOTO, "JPEG", exif=exif, icc_profile=PROFILE)), tmp_path / "out", format)
    result = Image.open(tmp_path / "out")
    tags = result.getexif()
    assert ImageOps.exif_transpose(result).size == result.size == (120, 160)
    assert result.info["icc_profile"] == PROFILE
    assert tags[ExifTags.Base.Make] == "Acme"
    assert tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ExposureTime] == 0.25
    assert not tags.get_ifd(ExifTags.IFD.GPSInfo)
    assert b"whereabouts" not in (tmp_path / "out").read_bytes()


@pytest.mark.parametrize("format", ["png", "tiff"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("bands", [1, 3, 4])
def test_depth_greyness_and_alpha_survive(read, tmp_path, format, dtype, bands):
    stored = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(9, 7, bands), dtype=dtype)
    picture = read(cv2.imencode(".png", stored)[1].tobytes())
    assert write_image(picture, tmp_path / "out", format) == []
    back = read((tmp_path / "out").read_bytes())
    assert (back.format, back.pixels.dtype) == (format, dtype)
    np.testing.assert_array_equal(back.pixels, stored[..., :3][..., ::-1])
    assert back.alpha is None if bands < 4 else np.array_equal(back.alpha, stored[..., 3:])


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1)])
@pytest.mark.parametrize("bands", [1, 3])
def test_thin_pictures_keep_their_shape(read, tmp_path, shape, bands):
    pixels = np.random.default_rng(0).integers(255, size=(*shape, bands), dtype=np.uint8)
    write_image(Picture(pixels), tmp_path / "out", "png")
    np.testing.assert_array_equal(read((tmp_path / "out").read_bytes()).pixels, pixels, strict=True)


def test_a_lossless_webp_stays_lossless(read, tmp_path):
    write_image(read(encode(PHOTO, "WEBP", lossless=True)), tmp_path / "out", "webp")
    np.testing.assert_array_equal(Image.open(tmp_path / "out"), PHOTO)


def test_what_a_format_cannot_hold_is_noted(tmp_path):
    picture = Picture(np.zeros((8, 8, 3), np.uint16), alpha=np.zeros((8, 8, 1), np.uint16))
    assert len(write_image(picture, tmp_path / "out", "jpeg")) == 2
    assert np.asarray(Image.open(tmp_path / "out")).min() == 255


def test_cmyk_becomes_rgb_and_avif_goes_back_as_jpeg(read):
    buffer = io.BytesIO()
    Image.fromarray(PHOTO).convert("CMYK").save(buffer, "JPEG")
    picture = read(buffer.getvalue())
    assert "CMYK" in picture.notes[0]
    assert psnr(picture.pixels, PHOTO) > 28
    assert read(encode(PHOTO, "AVIF")).return_format == "jpeg"


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_truncated_file_is_refused(read, format, share):
    content = encode(PHOTO, format)
    with pytest.raises(InputError, match=r"^image: .*damaged"):
        read(content[: int(share * len(content))])


@pytest.mark.parametrize(
    "content", [b"", b"1,2\n3,4\n", b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>']
)
def test_other_files_reach_no_decoder(read, content):
    with pytest.raises(InputError, match="not an image"):
        read(content)


def test_the_pixel_limit_holds_at_its_value(read):
    assert read(encode(PHOTO), max_pixels=19_200).pixels.shape == PHOTO.shape
    with pytest.raises(LimitError, match=r"19,200; the limit is 19,199 \(set by RESTORA_MAX_PIXELS"):
        read(encode(PHOTO), max_pixels=19_199)


@pytest.mark.parametrize(("bits", "dtype"), [(8, np.uint8), (10, np.uint16)])
def test_heic_is_read_upright_at_its_depth_with_its_profile(read, bits, dtype):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = np.ascontiguousarray(np.rot90(PHOTO)).astype(dtype) * (1 if bits == 8 else 257)
    buffer = io.BytesIO()
    pillow_heif.encode(
        "RGB" if bits == 8 else "RGB;16",
        (120, 160),
        stored.tobytes(),
        buffer,
        quality=95,
        exif=exif.tobytes(),
        icc_profile=PROFILE,
    )
    picture = read(buffer.getvalue())
    assert (picture.pixels.dtype, picture.profile, picture.orientation) == (dtype, PROFILE, 6)
    assert psnr(picture.pixels, PHOTO) > 33
    with pytest.raises(InputError, match="damaged"):
        read(buffer.getvalue()[:-3000])


def test_a_second_picture_is_noted(read):
    pair = read(encode(PHOTO, "MPO", save_all=True, append_images=[Image.fromarray(PHOTO[::-1])]))
    assert "second picture" in pair.notes[0]
    assert psnr(pair.pixels, PHOTO) > 28


def test_a_jpeg_that_decodes_with_a_mere_warning_is_accepted(read):
    content = encode(PHOTO, "JPEG")
    at = content.index(b"\xff\xda")
    np.testing.assert_array_equal(read(content[:at] + b"\0\0\0" + content[at:]).pixels, read(content).pixels)


def test_location_and_resolution_can_be_kept(read, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (1.0, 2.0, 3.0)}
    write_image(read(encode(PHOTO, exif=exif, dpi=(300, 300))), tmp_path / "out", "jpeg", keep_location=True)
    result = Image.open(tmp_path / "out")
    assert result.getexif().get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] == (1, 2, 3)
    assert result.info["dpi"] == pytest.approx((300, 300), abs=0.1)


@pytest.mark.parametrize("format", ["AVIF", "HEIC"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_avif_and_heic_keep_the_orientation_that_they_were_stored_in(read, format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = np.ascontiguousarray(PHOTO[:64, :96])
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(encode(stored, exif=exif))))
    if format == "AVIF":
        content = encode(stored, format, exif=exif, speed=10)
    else:
        pillow_heif.encode("RGB", (96, 64), stored.tobytes(), buffer := io.BytesIO(), exif=exif.tobytes())
        content = buffer.getvalue()
    picture = read(content)
    assert picture.orientation == orientation
    assert psnr(picture.pixels, np.asarray(upright)) > 28
