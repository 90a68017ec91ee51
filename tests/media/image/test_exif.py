import pytest
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from restora.media.image.metadata.exposure import exposure_of

# On a picture of 4000 by 3000, a 35 mm equivalent of 26 mm is 3005 px.
PHONE = {"FocalLengthIn35mmFilm": 26, "ExifImageWidth": 4000, "ExifImageHeight": 3000}
# A lens of 50 mm over 200 pixels a millimetre is 10,000 px.
CAMERA = {
    "FocalLength": 50,
    "FocalPlaneXResolution": 5080,
    "ExifImageWidth": 4000,
    "ExifImageHeight": 3000,
}


def exposure(tags, size, make="Other"):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = make
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
    return exposure_of(exif.tobytes(), *size)


@pytest.mark.parametrize(
    ("tags", "size", "lengths"),
    [
        pytest.param(PHONE, (4000, 3000), [3005], id="whole"),
        pytest.param(PHONE, (3000, 4000), [3005], id="turned"),
        pytest.param(PHONE, (3000, 3000), [3005], id="square"),
        pytest.param(PHONE, (2000, 1000), [3005, 1502], id="cropped"),
        pytest.param(PHONE, (2000, 1500), [1502, 3005], id="resized"),
        pytest.param(PHONE, (8000, 6000), [6009], id="enlarged"),
        pytest.param(PHONE | {"DigitalZoomRatio": 2}, (4000, 3000), [6009, 3005], id="zoomed"),
        pytest.param(PHONE | {"DigitalZoomRatio": IFDRational(0, 0)}, (4000, 3000), [3005], id="no zoom"),
        pytest.param(
            PHONE | {"FocalLengthIn35mmFilm": 69, "DigitalZoomRatio": 3},
            (4000, 3000),
            [7974, 23921],
            id="tele",
        ),
        pytest.param(CAMERA, (4000, 3000), [10_000], id="sensor"),
        pytest.param(CAMERA, (1000, 750), [2500, 10_000], id="sensor, resized"),
        pytest.param({"FocalLength": 50}, (4000, 3000), [], id="no sensor size"),
        pytest.param(PHONE | {"ExifImageWidth": 0}, (4000, 3000), [3005], id="no recorded size"),
    ],
)
def test_the_focal_length_follows_zoom_crops_and_resizing(tags, size, lengths):
    assert exposure(tags, size).focal_lengths == pytest.approx(lengths, abs=1)


def test_an_iphones_focal_length_includes_its_zoom():
    found = exposure(PHONE | {"DigitalZoomRatio": 2}, (4000, 3000), "Apple")
    assert found.focal_lengths == pytest.approx([3005], abs=1)


@pytest.mark.parametrize("blob", [None, b"Exif\0\0junk"])
def test_missing_or_broken_tags_say_nothing(blob):
    found = exposure_of(blob, 4000, 3000)
    assert (found.seconds, found.focal_lengths) == (None, ())
