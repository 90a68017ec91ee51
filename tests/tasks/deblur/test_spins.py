"""Spins of up to a quarter turn, and parts that spin before a still background."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from restora.compute.metrics import psnr
from restora.compute.pixels import to_planes
from restora.errors import InputError
from restora.local import LocalRunner
from restora.media.image.files import read_image
from restora.service.settings import Settings
from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.method.spin.bands import unspin
from restora.tasks.deblur.method.spin.plan import plan_spin
from restora.tasks.registry import TASKS
from tests.compute.mock_gpu import GPU, MockGpu
from tests.parts import DISTANCES, RADIUS, SIDE, fan, frame_of, gear
from tests.pictures import blurred_pair, encode

BELT = data.gravel()[:SIDE, :SIDE, None] / 600


@pytest.fixture(scope="module")
def deblur(tmp_path_factory):
    runner = LocalRunner(Settings(device="cpu"))

    def run(photo, motion, **fields):
        (path := tmp_path_factory.mktemp("spin") / "photo.png").write_bytes(encode(photo))
        outcome = runner.run(TASKS["deblur"], {"image": [path]}, {"motion": motion, **fields}, path.parent)
        return read_image(outcome.result.path, "result", Settings()).pixels, outcome

    return run


@pytest.mark.parametrize(
    "motion",
    [
        {"rotation": math.pi / 4},
        {"rotation": -math.pi / 4, "center": (70, 90), "anchor": "start"},
        {"rotation": 1.6, "shift": (2, -1)},
    ],
)
def test_a_spin_of_a_textured_photo_gains_at_least_4_db(deblur, motion):
    photo, sharp = blurred_pair(160, 176, margin=60, noise=0.005, **motion)
    result, outcome = deblur(photo, motion)
    assert psnr(result, sharp) > psnr(photo, sharp) + 4.5
    assert (outcome.warnings, outcome.output["motion"]["rotation"]) == ([], pytest.approx(motion["rotation"]))


def test_a_wrong_centre_and_angle_are_corrected_and_a_spin_that_never_was_is_dropped(deblur):
    photo, sharp = blurred_pair(160, 176, margin=60, noise=0.005, rotation=0.6, center=(98, 72))
    result, outcome = deblur(photo, {"rotation": 0.7}, max_side=170)
    assert outcome.output["motion"]["center"] == pytest.approx([98, 72], abs=5)
    assert outcome.output["motion"]["rotation"] == pytest.approx(0.6, abs=0.04)
    result, outcome = deblur(sharp, {"rotation": 0.7})
    assert np.array_equal(result, sharp)
    assert "was not used" in outcome.warnings[0]


@pytest.mark.parametrize("rotation", [0.17, 0.55])
def test_a_still_background_stays_as_it_is(deblur, rotation):
    photo, sharp = (frame_of(gear(16), x, background=BELT) for x in (rotation, 0))
    result, outcome = deblur(photo, {"rotation": rotation})
    assert outcome.output["motion"]["spin_radius_px"] == pytest.approx(RADIUS + 3, abs=3)
    assert np.array_equal(result[DISTANCES > 80], photo[DISTANCES > 80])
    assert psnr(result, sharp) > psnr(photo, sharp) + 4


@pytest.mark.parametrize("crop", [np.s_[:], np.s_[40:-40, 40:-40]], ids=["whole", "filling the frame"])
def test_refining_cuts_no_slots_in_a_fan(deblur, crop):
    photo, sharp = (frame_of(fan(), x)[crop] for x in (0.21, 0))
    result, outcome = deblur(photo, {"rotation": 0.21})
    assert outcome.output["motion"]["rotation"] == pytest.approx(0.21, rel=0.03)
    assert psnr(result, sharp) > psnr(photo, sharp) + 6


def test_a_gpu_undoes_a_spin_as_the_cpu_does():
    def undone(device):
        image = to_planes(frame_of(gear(9), 0.4, background=BELT)[::2, ::2], device)
        spin = plan_spin(image, RigidMotion(0.45, (50, 46), start=0), 2.2, refine=True)
        return spin.confined(image, unspin(image, spin.motion, 2.2, spin.radius, rounds=4).image).cpu()

    expected = undone(None)
    with MockGpu():
        assert (undone(GPU) - expected).abs().max() < 1e-3


@settings(max_examples=12)
@given(
    st.integers(1, 40), st.integers(1, 40), st.floats(-0.5, 1.5), st.floats(0.26, 1.6), st.integers(0, 255)
)
def test_a_flat_picture_of_any_shape_stays_flat(height, width, place, rotation, level):
    image = to_planes(np.full((height, width, 1), level, np.uint8))
    result = unspin(image, RigidMotion(rotation, (place * width, height / 2)), 2.2, rounds=4).image
    assert (result - image).abs().max() < 0.004


@pytest.mark.parametrize("motion", [{"shift": [40, 0]}, {"center": [5000, 0]}])
def test_a_large_rotation_that_is_no_spin_is_refused(deblur, motion):
    with pytest.raises(InputError, match="must be a spin"):
        deblur(data.astronaut()[:64, :64], {"rotation": 0.8, **motion})
