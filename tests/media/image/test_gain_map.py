import io
import struct
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from scipy.ndimage import uniform_filter

from restora.compute.metrics import psnr
from restora.media.image.containers.heif import FULL, XMP_TYPE, Heif, Item, Property
from restora.media.image.gain_map.fitting import refitted
from restora.media.image.gain_map.model import GainMap, GainRange
from tests import photo_files as files
from tests.pictures import scene, to_bytes

PHOTO = to_bytes(scene(192, 256))
GAINS = to_bytes((PHOTO.mean(2) / 255) ** 2)
RANGE = GainRange(((0.0, 2.0, 1.0, 1 / 64, 1 / 64),), 0.0, 2.0)
APPLE = "<apdi:AuxiliaryImageType>urn:com:apple:photo:2020:aux:hdrgainmap</apdi:AuxiliaryImageType>"
HEADROOM = "<HDRGainMap:HDRGainMapHeadroom>4</HDRGainMap:HDRGainMapHeadroom>"


@pytest.mark.parametrize("format", ["jpeg", "avif"])
def test_a_gain_map_is_turned_and_reduced_with_its_picture(read, write, format):
    source = files.with_gain_map(PHOTO, GAINS, exif=files.exif(orientation=6))
    content, notes = write(read(source, max_side=128), format)
    found = read(content).gain_map
    expected = np.asarray(Image.fromarray(np.rot90(GAINS, -1)).resize((96, 128), Image.Resampling.LANCZOS))
    assert (notes, found.range, Image.open(io.BytesIO(content)).size) == ([], RANGE, (96, 128))
    assert psnr(found.pixels, expected[..., None]) > 36


def test_libultrahdr_shows_a_result_as_bright_as_its_gain_map_says(read, write, tmp_path):
    white, gains = np.full((32, 32, 3), 255, np.uint8), np.full((16, 16), 255, np.uint8)
    (tmp_path / "hdr.jpg").write_bytes(
        write(read(files.with_gain_map(white, gains) + files.located_video()), "jpeg")[0]
    )
    # Restora blocks that loader in its own process.
    script = "import pyvips; print(pyvips.Image.uhdrload('hdr.jpg').uhdr2scRGB().avg())"
    assert float(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) == pytest.approx(
        4, abs=0.1
    )


def test_a_gain_map_that_is_lost_is_told_of(read, write):
    assert "gain map was left out" in write(read(files.with_gain_map(PHOTO, GAINS)), "png")[1][0]
    broken = read(files.with_gain_map(PHOTO, GAINS, files.packet('hdrgm:GainMapMax="nan"')))
    assert (broken.gain_map, "gain map that cannot be read" in broken.notes[0]) == (None, True)


def test_apples_gain_is_converted_to_stops(read):
    gains = np.full((16, 16), 188, np.uint8)  # Half of white's light, and so a gain of 1 + 3 / 2.
    found = read(files.with_gain_map(PHOTO, gains, files.packet("", APPLE + HEADROOM))).gain_map
    assert 2 ** (found.pixels[0, 0, 0] / 255 * found.range.channels[0][1]) == pytest.approx(2.5, abs=0.03)
    # Older iPhones give the headroom in tags 33 and 48 of the maker note.
    note = b"Apple iOS\0\0\1MM" + struct.pack(">HHHIIIii", 1, 33, 10, 1, 32, 0, 3, 2)
    older = read(files.with_gain_map(PHOTO, gains, files.packet("", APPLE), exif=files.exif(maker_note=note)))
    assert older.gain_map.range.alternate_headroom == 3


def test_a_heics_gain_map_reaches_the_jpeg(read, write):
    def parsed(pixels):
        pillow_heif.from_pillow(Image.fromarray(pixels)).save(buffer := io.BytesIO(), quality=90)
        return Heif.parse(memoryview(buffer.getvalue()))

    heif, other = parsed(PHOTO[:64, :64]), parsed(GAINS[:64, :64])
    item = other.items[other.primary]
    item.properties.append(Property(b"auxC", FULL + b"urn:com:apple:photo:2020:aux:hdrgainmap\0"))
    item.references = {b"auxl": [heif.primary]}
    described = {b"cdsc": [heif.add(item)]}
    heif.add(
        Item(b"mime", [memoryview(files.packet("", HEADROOM))], references=described, content_type=XMP_TYPE)
    )
    picture = read(heif.serialize())
    found = read(write(picture, picture.return_format)[0]).gain_map
    assert picture.notes == ()
    assert psnr(found.pixels, GainMap.from_apple(GAINS[:64, :64, None], 2).pixels) > 38


def test_a_blurred_map_is_sharpened_with_its_picture_and_only_where_that_changed():
    before, blurred = (uniform_filter(x, (1, 9, 1)) for x in (PHOTO, GAINS[..., None]))
    after = np.vstack([PHOTO[:128], before[128:]])
    fitted, truth = refitted(GainMap(blurred, RANGE), before, after).pixels, GAINS[:128, :, None]
    assert psnr(fitted[:128], truth) > psnr(blurred[:128], truth) + 4
    np.testing.assert_array_equal(fitted[128:], blurred[128:])
