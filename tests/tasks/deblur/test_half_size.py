from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from restora.compute import sizes
from restora.compute.metrics import psnr
from restora.compute.models import load_model
from restora.compute.pixels import to_pixels, to_planes
from restora.model_store import ModelStore
from restora.tasks.deblur.method import half_size
from restora.tasks.deblur.method.detail_network import DetailNetwork
from restora.tasks.deblur.method.fine_detail import Enlarged, evened, with_fine_detail
from restora.tasks.deblur.method.fine_step import fine_step
from restora.tasks.deblur.method.frame import deblur
from restora.tasks.deblur.method.motion import FieldMotion, KernelMotion, RigidMotion
from restora.tasks.deblur.method.noise import noise_bands
from restora.tasks.deblur.method.resizing import resized
from tests.compute.mock_gpu import GPU, MockGpu
from tests.pictures import blurred_pair

SHIFT = (20, -9)


@pytest.fixture(scope="module")
def detail_network():
    return load_model(ModelStore(), "deblur-detail", torch.device("cpu")).network


@pytest.fixture
def restore(deblur_network, detail_network, monkeypatch):
    monkeypatch.setattr(half_size, "MIN_PIXELS", 0)

    def run(pixels, motion, full_size=False):
        image = to_planes(pixels)
        arguments = image, motion, noise_bands(image), 2.2
        if full_size:
            return to_pixels(deblur(deblur_network, *arguments).image, pixels)
        return to_pixels(
            half_size.deblur_at_fitting_size(deblur_network, detail_network, *arguments).image, pixels
        )

    return run


@pytest.mark.parametrize(("anchor", "start"), [("middle", -0.5), ("start", 0.0)])
def test_half_the_size_gains_nearly_as_much_as_the_full_size(restore, anchor, start):
    motion = {"rotation": 0.005, "center": (30, 70), "shift": SHIFT}
    blurred, sharp = blurred_pair(241, 323, noise=0.006, anchor=anchor, **motion)
    halved, whole = (restore(blurred, RigidMotion(**motion, start=start), x) for x in (False, True))
    assert not np.array_equal(halved, whole)
    assert psnr(halved, sharp) > max(psnr(whole, sharp) - 1.2, psnr(blurred, sharp) + 4)


def test_a_field_and_a_kernel_give_what_the_same_shift_does(restore):
    blurred, _ = blurred_pair(160, 200, noise=0.006, shift=(21, 0))
    expected = restore(blurred, RigidMotion(shift=(21, 0)))
    for motion in (FieldMotion(torch.tensor([21.0, 0]).expand(160, 200, 2)), KernelMotion(torch.ones(1, 21))):
        assert psnr(restore(blurred, motion), expected) > 36


@pytest.mark.parametrize(
    ("noise", "motion"),
    [(0.006, {"shift": (9, 4)}), (0, {"shift": (17, 0)}), (0.006, {"rotation": 0.2, "center": (64, 48)})],
    ids=["short", "clean", "still in the middle"],
)
def test_a_photo_that_holds_finer_detail_is_solved_at_its_full_size(restore, noise, motion):
    blurred, _ = blurred_pair(96, 128, noise=noise, **motion)
    motion = RigidMotion(**motion)
    np.testing.assert_array_equal(restore(blurred, motion), restore(blurred, motion, full_size=True))


@pytest.fixture(scope="module")
def lines():
    """Lines that are too fine for half the size lie along the streak, above a flat area. The height is odd."""
    sharp = np.full((201, 400), 0.5, np.float32)
    sharp[:100:3] = 0.8
    noise = np.random.default_rng(0).normal(0, 0.004, sharp.shape)
    blurred = cv2.blur(sharp**2.2, (21, 1)) ** (1 / 2.2) + noise
    return [torch.from_numpy(x).float().expand(3, -1, -1) for x in (sharp, blurred)]


def with_detail(network, sharp, blurred):
    solved = resized(evened(sharp), (101, 200))
    result = resized(solved, (202, 400))[:, :201].clone()
    step = fine_step(result, blurred, RigidMotion(shift=(21, 0)), 2.2, 0.004, 0, 12)
    return result.clone(), with_fine_detail(network, Enlarged(blurred, solved, result, step, 2.2, 0.004))


def test_fine_lines_along_the_streak_come_back_and_a_flat_area_gains_no_noise(detail_network, lines):
    before, after = (x - lines[0] for x in with_detail(detail_network, *lines))
    assert after[:, 20:80, 40:-40].std() < 0.7 * before[:, 20:80, 40:-40].std()
    assert after[:, 130:].std() < 0.002


def test_strips_and_a_gpu_add_the_same_detail(detail_network, lines, monkeypatch):
    _, expected = with_detail(detail_network, *lines)
    plain = DetailNetwork().eval().requires_grad_(False)
    plain.load_state_dict(detail_network.state_dict())
    with MockGpu():
        on_gpu = with_detail(plain.to(GPU), *(x.to(GPU) for x in lines))[1].cpu()
    monkeypatch.setattr(sizes, "CPU", replace(sizes.CPU, strip_pixels=3000, window_pixels=1))
    for found in (on_gpu, with_detail(detail_network, *lines)[1]):
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
