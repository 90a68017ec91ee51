"""Tags stay and the location goes, both in a file that is written anew and in one that is only copied."""

import hashlib
import io
import re
import struct
from xml.etree import ElementTree

import av
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, IptcImagePlugin

from restora.errors import InputError
from restora.media.image.writing import write_original
from tests import photo_files as files
from tests.photo_files import CAPTIONS, PLACES, Tag
from tests.pictures import decode, encode, scene, to_bytes

PHOTO = to_bytes(scene(48, 64))
FORMATS = ["jpeg", "png", "webp", "tiff", "avif"]


@pytest.fixture
def copy(tmp_path):
    def run(content, format="jpeg", keep_location=False):
        (tmp_path / "source").write_bytes(content)
        copied = write_original(tmp_path / "source", tmp_path / "copy", format, keep_location)
        assert (tmp_path / "source").read_bytes() == content
        return (tmp_path / "copy").read_bytes() if copied else None

    return run


def legible(content):
    """The file's bytes, followed by its PNG texts without their compression and hexadecimal."""
    texts = getattr(Image.open(io.BytesIO(content)), "text", {})
    raw = [bytes.fromhex(text.split("\n", 3)[3]) for name, text in texts.items() if name.startswith("Raw")]
    return b"".join([content, *(text.encode() for text in texts.values()), *raw])


def places_in(content):
    return [place for place in PLACES if place in legible(content)]


@pytest.mark.parametrize("format", FORMATS)
def test_a_copy_loses_only_its_location(copy, format):
    source = files.tagged(PHOTO, format)
    result = copy(source, format)
    assert (len(places_in(source)), places_in(result)) == (3, [])
    assert all(text in legible(result) for text in CAPTIONS)
    assert (b"Example Studio" in legible(result)) == (b"Example Studio" in legible(source))
    np.testing.assert_array_equal(decode(result), decode(source))
    tags = Image.open(io.BytesIO(result)).getexif()
    assert (tags.get_ifd(ExifTags.IFD.Exif)[Tag.ExposureTime], ExifTags.IFD.GPSInfo in tags) == (0.25, False)
    assert copy(source, format, keep_location=True) == source


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_with_no_location_is_copied_byte_for_byte(copy, format):
    assert copy(source := files.tagged(PHOTO, format, located=False), format) == source


@pytest.mark.parametrize("result_format", FORMATS)
@pytest.mark.parametrize("format", FORMATS)
def test_tags_pass_from_every_format_to_every_other(read, write, format, result_format):
    source = files.tagged(PHOTO, format)
    result, notes = write(picture := read(source), result_format)
    opened = Image.open(io.BytesIO(result))
    assert (notes, places_in(result)) == ([], [])
    assert opened.getexif()[Tag.Make] == "Acme"
    assert opened.getexif().get_ifd(ExifTags.IFD.Exif)[Tag.ExposureTime] == 0.25
    assert "Pumpkins at dawn" in ElementTree.fromstring(opened.info["xmp"]).itertext()
    assert (b"Example Studio" in legible(result)) == (b"Example Studio" in legible(source))
    if format == "jpeg" and result_format in ("jpeg", "tiff"):
        assert IptcImagePlugin.getiptcinfo(opened)[2, 25] == b"farm"
    assert len(places_in(write(picture, result_format, keep_location=True)[0])) == 3


def test_extended_xmp_is_kept_without_a_place_that_straddles_two_segments(copy, read, write):
    start = files.packet("", "<dc:source>|").index(b"|")
    filler = "x" * (60_000 - start - len("</dc:source><photoshop:Ci"))
    source = files.with_extended_xmp(
        PHOTO, files.packet("", f"<dc:source>{filler}</dc:source><photoshop:City>Exampleton</photoshop:City>")
    )
    for result in (copy(source), write(read(source), "jpeg")[0]):
        extended = read(result).metadata.extended_xmp
        assert (filler.encode() in extended, places_in(result)) == (True, [])
        assert (
            hashlib.md5(extended).hexdigest().upper().encode() in Image.open(io.BytesIO(result)).info["xmp"]
        )
    merged = write(read(source), "png")[0]
    assert {filler, "Pumpkins at dawn"} <= set(ElementTree.fromstring(read(merged).metadata.xmp).itertext())


def test_a_packet_too_large_for_one_jpeg_segment_is_split(read, write):
    source = encode(PHOTO, "WEBP", xmp=files.packet("", f"<dc:source>{'x' * 140_000}</dc:source>"))
    assert b"x" * 140_000 in read(write(read(source), "jpeg")[0]).metadata.extended_xmp


def test_a_second_picture_and_a_video_lose_their_location(copy, read, write):
    video = files.located_video()
    first = encode(PHOTO, "JPEG", xmp=files.packet('GCamera:MotionPhotoPresentationTimestampUs="33"'))
    source = first + files.tagged(PHOTO, "jpeg") + video
    copied = copy(source)
    assert (len(copied), places_in(copied)) == (len(source), [])
    written = [write(read(source), format)[0] for format in ("jpeg", "avif")]
    for result in (copied, *written):
        with av.open(io.BytesIO(result[-len(video) :])) as clip:
            assert (len(list(clip.decode(video=0))), "location" in clip.metadata) == (2, False)
    for result in written:
        assert f'Item:Length="{len(video)}"'.encode() in result
        assert read(result).video.moment_us == 33
    assert write(read(source), "jpeg", keep_location=True)[0].endswith(video)
    assert "video was left out" in write(read(source), "png")[1][0]


@pytest.mark.parametrize(
    "trailer", [b'{"latitude": 48.8577}', files.located_video().replace(b"mp4v", b"camm")]
)
def test_a_file_is_not_copied_if_a_location_might_stay_in_it(copy, read, write, trailer):
    assert copy(source := encode(PHOTO, "JPEG") + trailer) is None
    assert not re.search(b"latitude|camm", write(read(source), "jpeg")[0])


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le"])
def test_xmp_in_utf_16_keeps_its_caption(copy, read, encoding):
    result = copy(encode(PHOTO, "JPEG", xmp=files.xmp().decode().encode(encoding)))
    assert "Exampleton".encode(encoding) not in result
    assert b"Pumpkins at dawn" in read(result).metadata.xmp


def test_xmp_that_cannot_be_parsed_goes_whole_if_it_may_hold_a_place(copy):
    assert places_in(copy(encode(PHOTO, "JPEG", xmp=files.xmp()[:-40]))) == []


NIKON_PLACE = (
    b"Nikon\0\2\x10\0\0MM\0*" + struct.pack(">IHHHIII", 8, 1, 0x39, 7, 20, 26, 0) + b"0100\0FRA\0\0Exampleton"
)


@pytest.mark.parametrize(
    ("note", "located", "stays"),
    [
        (b"secret settings", False, True),
        (b"secret settings", True, False),
        (b"Apple iOS\0\0\1MM\0\0", True, True),
        (NIKON_PLACE, False, False),
    ],
)
def test_a_maker_note_stays_unless_it_may_repeat_the_location(copy, read, write, note, located, stays):
    source = encode(PHOTO, "JPEG", exif=files.exif(located, note))
    copied, written = copy(source), write(read(source), "jpeg")[0]
    assert (note in copied, note in written) == (stays, stays)
    if note.startswith(b"secret") and stays:  # Its offsets count from the start of the EXIF data.
        assert written.index(note) - written.index(b"Exif") == source.index(note) - source.index(b"Exif")


@pytest.mark.parametrize("bigtiff", [False, True])
def test_every_page_of_a_tiff_loses_its_location(copy, bigtiff):
    tags = [
        (Tag.XMLPacket, "B", len(files.xmp()), files.xmp()),
        (33922, "d", 6, (0, 0, 0, 2.295, 48.8577, 0)),
    ]
    with tifffile.TiffWriter(buffer := io.BytesIO(), bigtiff=bigtiff) as file:
        for page in (PHOTO, PHOTO[::-1]):
            file.write(page, extratags=tags, metadata=None)
    result = copy(buffer.getvalue(), "tiff")
    assert (places_in(result), struct.pack("<d", 48.8577) in result) == ([], False)
    np.testing.assert_array_equal(tifffile.imread(io.BytesIO(result)), [PHOTO, PHOTO[::-1]])


def test_a_face_region_turns_with_the_picture(read, write):
    area = '<rs:Area stArea:x="0.25" stArea:y="0.1" stArea:w="0.2" stArea:h="0.05"/>'
    source = encode(PHOTO, "JPEG", exif=files.exif(orientation=6), xmp=files.packet("", area))
    assert b'x="0.9" stArea:y="0.25" stArea:w="0.05" stArea:h="0.2"' in write(read(source), "jpeg")[0]


@pytest.mark.parametrize("format", FORMATS)
def test_damaged_bytes_give_a_result_or_a_refusal(copy, read, write, format):
    source, rng = files.tagged(PHOTO[:16, :16], format), np.random.default_rng(0)
    refusals = 0
    for _ in range(60):
        damaged = np.frombuffer(source, np.uint8).copy()
        damaged[rng.integers(len(source), size=3)] = rng.choice([0, 1, 127, 255], 3)
        try:
            picture = read(damaged.tobytes(), max_pixels=100_000)
        except InputError:
            refusals += 1
            continue
        copy(damaged.tobytes(), format)
        assert (
            decode(write(picture, rng.choice(["jpeg", "png", "tiff"]))[0]).shape[:2]
            == picture.pixels.shape[:2]
        )
    assert refusals < 60
