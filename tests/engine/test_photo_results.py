"""What the engine does for every task on a photo: unchanged files, `max_side`, masks and transfer curves."""

import json
import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from restora.compute.metrics import psnr
from restora.local import LocalRunner
from restora.media.image.files import read_image
from restora.service.settings import Settings
from restora.tasks.deblur.spec import MotionSpec
from restora.tasks.registry import TASKS
from tests import photo_files as files
from tests.pictures import blur_exactly, blurred_pair, decode, encode, hazy, npy, scene, to_bytes

CLEAR = to_bytes(scene(96, 128))
HAZY = hazy(CLEAR)
LINEAR = {"gAMA": struct.pack(">I", 100_000)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    runner = LocalRunner(Settings(device="cpu"))

    def run(task, **fields):
        folder = tmp_path_factory.mktemp("job")
        paths = {}
        for name in [name for name, value in fields.items() if isinstance(value, bytes | list)]:
            contents = fields.pop(name)
            paths[name] = []
            for index, content in enumerate(contents if isinstance(contents, list) else [contents]):
                paths[name].append(folder / f"{name}{index}")
                paths[name][-1].write_bytes(content)
        outcome = runner.run(TASKS[task], paths, fields, folder, with_charts=False)
        outcome.content = outcome.result.path.read_bytes()
        outcome.picture = read_image(outcome.result.path, "result", runner.settings, with_attachments=True)
        return outcome

    return run


def linear_png(pixels):
    light = ((pixels / 255) ** 2.2 * 65535).round().astype(np.uint16)
    return files.with_chunks(cv2.imencode(".png", light[..., ::-1])[1].tobytes(), **LINEAR)


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "tiff", "avif"])
def test_an_unchanged_photo_comes_back_as_it_came_less_its_location(run, format):
    source, fields = files.tagged(CLEAR, format), {"strength": 0, "format": format, "max_side": 128}
    kept = run("dehaze", image=source, keep_location=True, **fields)
    assert (kept.content, kept.result.media_type, kept.warnings) == (source, f"image/{format}", [])
    assert kept.output["unchanged"]["code"]
    content = run("dehaze", image=source, **fields).content
    np.testing.assert_array_equal(decode(content), decode(source))
    assert not any(place in content for place in files.PLACES)


def test_an_unchanged_photo_is_written_anew_for_another_format_or_size(run):
    source = files.tagged(CLEAR, "avif")
    assert run("dehaze", image=source, strength=0).content.startswith(b"\xff\xd8")
    assert run("dehaze", image=source, strength=0, format="avif", max_side=64).picture.size == (64, 48)


def test_a_photo_whose_location_cannot_be_erased_in_place_is_written_anew(run):
    outcome = run("dehaze", image=encode(CLEAR, "JPEG") + b'{"latitude": 48.8}', strength=0)
    assert (b"latitude" in outcome.content, "encoded again" in outcome.warnings[0]) == (False, True)


def test_a_restored_photo_keeps_a_gain_map_that_has_followed_it(run):
    gains = HAZY[..., 1]
    outcome = run("dehaze", image=files.with_gain_map(HAZY, gains))
    before, after = (
        np.diff(x.astype(int), axis=1).std() for x in (gains, outcome.picture.gain_map.pixels[..., 0])
    )
    assert after > 1.15 * before


def test_a_mask_confines_the_change(run):
    mask = np.zeros((96, 128), np.uint8)
    mask[:, 64:96], mask[:, 96:] = 128, 255
    whole, masked = (
        run("dehaze", image=encode(HAZY), **x).picture.pixels for x in ({}, {"mask": encode(mask)})
    )
    assert psnr(whole, HAZY) < 30
    np.testing.assert_allclose(masked, HAZY + (whole.astype(int) - HAZY) * (mask[..., None] / 255), atol=0.51)
    empty = run("dehaze", image=encode(HAZY), mask=encode(mask * 0))
    assert (empty.content, empty.output["unchanged"]["code"]) == (encode(HAZY), "empty_mask")


def test_a_linear_photo_is_dehazed_as_the_same_photo_with_a_display_curve_is(run):
    expected, found = (run("dehaze", image=source).picture for source in (encode(HAZY), linear_png(HAZY)))
    assert psnr(to_bytes((found.pixels / 65535) ** (1 / 2.2)), expected.pixels) > 42


@pytest.mark.parametrize("gamma", [None, 1])
def test_deblur_follows_a_linear_files_curve(run, gamma):
    blurred, sharp = blurred_pair(64, 80, shift=(9, 0))
    fields = {"motion": {"shift": [9, 0]}, "refine": False}
    expected = run("deblur", image=encode(blurred), **fields).picture.pixels
    found = run("deblur", image=linear_png(blurred), gamma=gamma, **fields).picture.pixels
    assert psnr(to_bytes((found / 65535) ** (1 / 2.2)), sharp) > psnr(expected, sharp) - 0.3


def line_kernel():
    kernel = np.zeros((21, 21), np.uint8)
    kernel[10, 2:19] = 255
    return encode(kernel)


@pytest.mark.parametrize(
    ("blur", "fields"),
    [
        ({"rotation": 0.1, "center": (20, 30), "shift": (8, 0)}, "motion"),
        ({"shift": (17, 0)}, {"kernel": line_kernel()}),
        ({"shift": (17, 0)}, {"motion_field": npy(np.full((128, 160, 2), (17, 0), np.float32))}),
        ({"shift": (17, 0)}, "gyro"),
    ],
    ids=["motion", "kernel", "motion_field", "gyro"],
)
def test_with_max_side_the_motion_and_the_reference_keep_the_inputs_coordinates(run, blur, fields):
    blurred, sharp = blurred_pair(128, 160, margin=30, **blur)
    if fields == "motion":
        fields = {"motion": json.dumps(blur)}
    elif fields == "gyro":
        log = "t,wx,wy,wz\n" + "".join(f"{tick / 100},0,0.17,0\n" for tick in range(20))
        camera = {"fx": 2000, "cx": 79.5, "cy": 63.5, "exposure_start": 0.05, "exposure_time": 0.05}
        fields = {"gyro": log.encode(), "camera": camera}
    outcome = run(
        "deblur", image=encode(blurred), reference=encode(sharp), max_side=80, refine=False, **fields
    )
    assert outcome.picture.size == (80, 64)
    assert outcome.metrics["psnr"] > outcome.metrics["input_psnr"] + 4
    if "center" in blur:
        assert (outcome.output["motion"]["center"], outcome.output["motion"]["shift"]) == ([20, 30], [8, 0])
    else:
        assert outcome.output["blur"]["length_px"] == pytest.approx(17, abs=1.5)


def test_a_reduced_stack_reports_its_alignment_in_the_inputs_coordinates(run):
    whole = to_bytes(scene(256, 336))
    outcome = run("fuse", images=[encode(whole[:, :320]), encode(whole[:, 8:328])], max_side=160)
    expected = Image.fromarray(whole[:, :320]).resize((160, 128), Image.Resampling.LANCZOS)
    assert psnr(outcome.picture.pixels, np.asarray(expected)) > 33
    assert abs(outcome.output["frames"][1]["matrix"][0][2]) == pytest.approx(8, abs=0.5)


def test_a_masked_subjects_own_blur_is_estimated(run):
    sharp, mask, part = to_bytes(scene(400, 400)), np.zeros((400, 400), np.uint8), np.s_[40:200, 90:250]
    photo = sharp.copy()
    photo[part] = to_bytes(blur_exactly(sharp / 255, MotionSpec(shift=(11, 0)), gamma=2.2))[part]
    mask[part] = 255
    outcome = run("deblur", image=encode(photo), mask=encode(mask))
    assert psnr(outcome.picture.pixels[part], sharp[part]) > psnr(photo[part], sharp[part]) + 1
    np.testing.assert_array_equal(outcome.picture.pixels[mask == 0], photo[mask == 0])
