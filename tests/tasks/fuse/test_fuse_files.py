"""Fuse on files as cameras write them."""

import numpy as np
import pytest
from PIL import Image

from restora.compute.metrics import psnr
from restora.engine.frames import Frames
from restora.local import LocalRunner
from restora.media.image import stack
from restora.media.image.files import read_image
from restora.media.image.picture import Picture
from restora.service.settings import Settings
from restora.tasks.fuse import frames as keeping
from restora.tasks.registry import TASKS
from tests import photo_files
from tests.pictures import encode, scene, to_bytes
from tests.stacks import moved, sweep, terraces

SCENE = scene(120, 160)
SHARP = to_bytes(SCENE)
FRAMES = sweep(SCENE, terraces(120, 160, 3), 3, 3)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    runner = LocalRunner(Settings(device="cpu"))

    def run(contents, **fields):
        folder = tmp_path_factory.mktemp("stack")
        paths = [folder / str(index) for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        outcome = runner.run(TASKS["fuse"], {"images": paths}, fields, folder)
        return read_image(outcome.result.path, "result", runner.settings, with_attachments=True), outcome

    return run


def tagged(pixels, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return encode(np.ascontiguousarray(pixels), exif=exif)


@pytest.mark.parametrize(
    ("odd", "turns", "orientation", "warned"),
    [(1, 0, 6, True), (0, 0, 8, True), (2, 0, 3, True), (1, 1, 1, True), (1, 1, 6, False)],
    ids=["tag", "first", "upside down", "pixels", "pixels and tag"],
)
def test_a_turned_frame_gives_the_same_result(run, odd, turns, orientation, warned):
    contents = [tagged(frame, 1) for frame in FRAMES]
    expected, _ = run(contents)
    contents[odd] = tagged(np.rot90(FRAMES[odd], turns), orientation)
    picture, outcome = run(contents)
    np.testing.assert_array_equal(picture.pixels, expected.pixels)
    assert [x.startswith(f"images[{odd}]") and "was turned" in x for x in outcome.warnings] == [True] * warned


def test_a_gain_map_follows_the_framing(run):
    gains = np.zeros((120, 160), np.uint8)
    gains[20:40, 20:50] = 200
    closer = moved(FRAMES[1], 1.08, 0, (0, 0))[0]
    picture, outcome = run([photo_files.with_gain_map(FRAMES[0], gains), encode(closer)])
    assert outcome.output["frames"][1]["matrix"] is None
    assert psnr(picture.gain_map.pixels, moved(gains, 1.08, 0, (0, 0))[0][..., None]) > 35


@pytest.mark.parametrize(
    ("memory", "disk"), [(10**9, 0), (0, 10**9)], ids=["kept in memory", "kept in a file"]
)
def test_each_frame_is_decoded_once(run, monkeypatch, memory, disk):
    decoded = []
    monkeypatch.setattr(keeping, "MAX_MEMORY_BYTES", memory)
    monkeypatch.setattr(keeping, "MAX_FILE_BYTES", disk)
    monkeypatch.setattr(stack, "read_image", lambda *x, **y: decoded.append(x[0]) or read_image(*x, **y))
    picture, _ = run([encode(frame) for frame in FRAMES], keep_aligned=True)
    assert len(decoded) == 3
    assert psnr(picture.pixels, SHARP) > 42


def test_frames_beyond_the_room_on_disk_are_decoded_again(tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(keeping, "MAX_FILE_BYTES", 2.5 * SHARP.nbytes)
    pixels = keeping.StackPixels(Frames(tuple(map(Picture, FRAMES))), tmp_path)
    np.testing.assert_array_equal([pixels[index % 3] for index in range(6)], FRAMES * 2)
    assert pixels.file.seek(0, 2) == 2 * SHARP.nbytes


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (701, 2, 3), (17, 33, 4), (9, 9, 2)])
def test_tiny_and_thin_stacks_get_every_artifact(run, shape):
    frame = np.random.default_rng(0).integers(1, 256, shape, np.uint8)
    picture, outcome = run([encode(frame)] * 3, keep_aligned=True)
    np.testing.assert_array_equal(picture.with_alpha, np.atleast_3d(frame))
    for name in ("depth", "indices", "aligned"):
        with Image.open(outcome.artifacts[name].path) as image:
            assert image.size == picture.size


def test_a_pair_with_a_dark_first_frame_gives_the_other_frame(run):
    picture, outcome = run([encode(FRAMES[0] // 40), encode(FRAMES[1])])
    np.testing.assert_array_equal(picture.pixels, FRAMES[1])
    assert [frame["share"] for frame in outcome.output["frames"]] == [0, 1]
