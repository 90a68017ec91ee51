"""A result means what its input meant, however the input said so."""

import io
import struct

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

from restora.compute.metrics import psnr
from restora.media.image.colour import icc
from restora.media.image.colour.tone import for_method, gamma_of
from restora.media.image.picture import Picture
from tests.photo_files import with_chunks
from tests.pictures import encode, scene, to_bytes

SRGB = scene(48, 64) * 0.7
LIGHT = np.where(SRGB < 0.04045, SRGB / 12.92, ((SRGB + 0.055) / 1.055) ** 2.4)
# From linear BT.709 to BT.2020 (ITU-R BT.2087) and to Display P3.
IN_2020 = LIGHT @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]).T
IN_P3 = LIGHT @ np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]).T
P3_CHROMATICITIES = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)


def pq(light):
    power = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(light):
    scene = (light * 203 / 1000) ** (1 / 1.2)
    return np.where(
        scene <= 1 / 12,
        np.sqrt(3 * scene),
        0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-6)) + 0.55991073,
    )


def srgb(light):
    return np.where(light < 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def deep(values):
    return (values * 65535).round().astype(np.uint16)


def png(values, **chunks):
    return with_chunks(cv2.imencode(".png", deep(values)[..., ::-1])[1].tobytes(), **chunks)


def heic(values, primaries, transfer):
    tags = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 6}
    pillow_heif.encode(
        "RGB;16",
        (64, 48),
        deep(values).tobytes(),
        buffer := io.BytesIO(),
        quality=-1,
        chroma=444,
        save_nclx_profile=True,
        full_range_flag=1,
        **tags,
    )
    return buffer.getvalue()


def avif(values, primaries, transfer):
    content = encode(to_bytes(values), "AVIF", quality=100, subsampling="4:4:4", speed=10)
    at = content.index(b"nclx") + 4
    return content[:at] + struct.pack(">HH", primaries, transfer) + content[at + 4 :]


def adobe_rgb_jpeg():
    light = LIGHT @ np.array([[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]]).T
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    return encode(to_bytes(light ** (1 / 2.2)), "JPEG", quality=100, subsampling=0, exif=exif)


def as_shown(content):
    image = Image.open(io.BytesIO(content))
    if profile := image.info.get("icc_profile"):
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    return np.asarray(image)


SOURCES = {
    "jpeg that names Adobe RGB in its EXIF": adobe_rgb_jpeg,
    "linear png": lambda: png(LIGHT, gAMA=struct.pack(">I", 100_000)),
    "png with gamma and primaries": lambda: png(
        IN_P3 ** (1 / 1.8), gAMA=struct.pack(">I", 55_556), cHRM=P3_CHROMATICITIES
    ),
    "png whose sRGB chunk overrides its gamma": lambda: png(
        SRGB, sRGB=b"\0", gAMA=struct.pack(">I", 100_000)
    ),
    "pq png": lambda: png(pq(IN_2020), cICP=bytes([9, 16, 0, 1])),
    "narrow png": lambda: png((SRGB * 219 + 16) / 256, cICP=bytes([1, 13, 0, 0])),
    "p3 heic": lambda: heic(srgb(IN_P3), 12, 13),
    "hlg heic": lambda: heic(hlg(IN_2020), 9, 18),
    "hlg heic tagged only in its stream": lambda: heic(hlg(IN_2020), 9, 18).replace(b"colrnclx", b"freenclx"),
    "pq avif": lambda: avif(pq(IN_2020), 9, 16),
    "2020 avif": lambda: avif(srgb(IN_2020), 9, 13),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_result_looks_as_its_input_did(read, write, name):
    picture = read(SOURCES[name]())
    for format in ("png", "tiff", "avif"):
        again = read(write(picture, format, quality=100)[0])
        assert psnr(as_shown(write(again, "jpeg", quality=100)[0]), to_bytes(SRGB)) > 38, format
    assert psnr(as_shown(write(picture, "png")[0]), to_bytes(SRGB)) > (28 if "linear" in name else 38)


@pytest.mark.parametrize(("quality", "gamma"), [(None, 1.0), (90, 2.2)])
def test_a_lossless_linear_webp_gets_srgbs_curve_if_it_becomes_lossy(read, write, quality, gamma):
    linear = Picture(to_bytes(LIGHT), lossless=True, profile=icc.profile_for_gamma(1.0, icc.SRGB, False))
    result = read(write(linear, "webp", quality=quality)[0])
    assert (result.lossless, gamma_of(result)) == (quality is None, gamma)


def test_hdr_stays_hdr_where_it_can_and_keeps_its_highlights_apart_elsewhere(read, write):
    ramp = np.linspace(0, 5, 64)[None, :, None].repeat(8, 0).repeat(3, 2)
    picture = read(png(pq(ramp), cICP=bytes([9, 16, 0, 1])))
    assert b"cICP" + bytes([9, 16, 0, 1]) in write(picture, picture.return_format)[0]
    assert b"nclx\0\x09\0\x10" in write(picture, "avif")[0]
    content, notes = write(picture, "jpeg", quality=100)
    assert "tone-mapped" in notes[0]
    assert (np.diff(as_shown(content)[0, [6, 12, 24, 63], 1].astype(int)) > 5).all()


def test_grey_in_the_narrow_range_is_widened(read):
    grey = to_bytes(SRGB[..., 1])
    assert (
        psnr(
            read(encode(grey, "AVIF", range="limited", quality=100, speed=10)).pixels[..., :1],
            grey[..., None],
        )
        > 45
    )


@given(st.sampled_from([8, 16, 18]), st.booleans(), st.integers(1000, 65535))
def test_the_values_that_a_method_sees_turn_back_into_the_stored_ones(transfer, proportional, top):
    stored = np.linspace(0, top, 300).astype(np.uint16).reshape(10, 10, 3)
    picture = Picture(stored, profile=icc.profile_for_cicp(9, transfer, grey=False))
    working, undo = for_method(picture, proportional)
    before, after = (icc.light_of(picture.profile, x.ravel() / 65535) for x in (stored, undo(working.pixels)))
    np.testing.assert_allclose(after, before, rtol=0.02, atol=1e-5)
    if proportional:
        np.testing.assert_allclose(
            (working.pixels.ravel() / 65535) ** 2.2 * max(before.max(), 1), before, rtol=1e-3, atol=1e-5
        )


def test_the_gamma_follows_the_profile():
    profiles = [None, ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"junk"]
    profiles.append(icc.profile_for_gamma(1.8, icc.SRGB, grey=False))
    assert [gamma_of(Picture(to_bytes(SRGB), profile=profile)) for profile in profiles] == [
        2.2,
        2.2,
        2.2,
        1.8,
    ]


@pytest.mark.parametrize(
    ("kinds", "stored", "colour", "alpha"),
    [
        (["unassalpha"], (200, 100, 50, 102), (200, 100, 50), 102),
        (["assocalpha"], (80, 40, 20, 102), (200, 100, 50), 102),
        (["unspecified"], (200, 100, 50, 0), (200, 100, 50), None),
        (["unspecified", "unassalpha"], (200, 100, 50, 0, 102), (200, 100, 50), 102),
    ],
)
def test_a_tiffs_extra_channels_mean_what_it_says(read, kinds, stored, colour, alpha):
    tifffile.imwrite(
        buffer := io.BytesIO(),
        np.full((4, 4, len(stored)), stored, np.uint8),
        photometric="rgb",
        planarconfig="contig",
        extrasamples=kinds,
    )
    picture = read(buffer.getvalue())
    np.testing.assert_allclose(picture.pixels[0, 0], colour, atol=1)
    assert (None if picture.alpha is None else picture.alpha[0, 0, 0]) == alpha
    assert bool(picture.notes) == ("unspecified" in kinds)


def test_an_avifs_premultiplied_alpha_is_undone(read):
    stored = np.full((16, 16, 4), (200, 100, 50, 100), np.uint8)
    picture = read(encode(stored, "AVIF", alpha_premultiplied=True, quality=100, speed=10))
    np.testing.assert_allclose(picture.with_alpha, stored, atol=4)
