import cv2
import numpy as np
import pytest
import torch

from restora.compute.metrics import psnr
from restora.compute.pixels import to_pixels, to_planes
from restora.tasks.deblur.method import half_size
from restora.tasks.deblur.method.fine_detail import with_fine_detail
from restora.tasks.deblur.method.frame import deblur
from restora.tasks.deblur.method.motion import FieldMotion, KernelMotion, RigidMotion
from restora.tasks.deblur.method.noise import noise_bands
from restora.tasks.deblur.method.resizing import resized
from tests.compute.mock_gpu import GPU, MockGpu
from tests.pictures import blurred_pair

SHIFT = (20, -9)


@pytest.fixture
def restore(deblur_network, monkeypatch):
    monkeypatch.setattr(half_size, "MIN_PIXELS", 0)

    def run(pixels, motion, method=half_size.deblur_at_fitting_size):
        image = to_planes(pixels)
        return to_pixels(method(deblur_network, image, motion, noise_bands(image), 2.2).image, pixels)

    return run


@pytest.mark.parametrize(("anchor", "start"), [("middle", -0.5), ("start", 0.0)])
def test_half_the_size_gains_nearly_as_much_as_the_full_size(restore, anchor, start):
    motion = {"rotation": 0.005, "center": (30, 70), "shift": SHIFT}
    blurred, sharp = blurred_pair(241, 323, noise=0.006, anchor=anchor, **motion)
    halved, whole = (restore(blurred, RigidMotion(**motion, start=start), *x) for x in ([], [deblur]))
    assert not np.array_equal(halved, whole)
    assert psnr(halved, sharp) > max(psnr(whole, sharp) - 1, psnr(blurred, sharp) + 4)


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
    np.testing.assert_array_equal(restore(blurred, motion), restore(blurred, motion, deblur))


def test_fine_lines_along_the_streak_come_back_and_a_flat_area_gains_no_noise():
    sharp = np.full((200, 400), 0.5, np.float32)
    sharp[:100:5] = 0.8
    blurred = cv2.blur(sharp**2.2, (21, 1)) ** (1 / 2.2) + np.random.default_rng(0).normal(0, 0.004, sharp.shape)
    sharp, blurred = (torch.from_numpy(x).float().expand(3, -1, -1) for x in (sharp, blurred))
    small = resized(sharp, (100, 200))
    arguments = RigidMotion(shift=(21, 0)), 2.2, 0.004, 0, 12
    result = with_fine_detail(small, blurred, *arguments)
    before, after = ((x - sharp)[:, 20:80, 40:-40].std() for x in (resized(small, (200, 400)), result))
    assert after < 0.3 * before
    assert (result - sharp)[:, 130:].std() < 1e-4
    with MockGpu():
        on_gpu = with_fine_detail(small.to(GPU), blurred.to(GPU), *arguments).cpu()
    torch.testing.assert_close(on_gpu, result, atol=1e-3, rtol=0)
