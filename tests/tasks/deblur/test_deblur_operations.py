"""A GPU is kept busy only by few operations, between which the host seldom waits for it."""

import cv2
import numpy as np
import pytest
import torch
from scipy.signal import correlate2d
from skimage import data
from torch.utils._python_dispatch import TorchDispatchMode

from restora.compute import sizes
from restora.compute.pixels import to_planes
from restora.tasks.deblur.method import frame
from restora.tasks.deblur.method.blind.edge_kernel import estimate_kernel
from restora.tasks.deblur.method.motion import FieldMotion, KernelMotion, RigidMotion
from restora.tasks.deblur.method.noise import noise_bands
from restora.tasks.deblur.method.refine import refine
from restora.tasks.deblur.method.varying import VaryingBlur
from tests.compute.mock_gpu import GPU, MockGpu
from tests.pictures import blurred_pair

WAITING = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "linalg_eigh", "_linalg_eigh"}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.append(function.overloadpacket.__name__)
        return function(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def gpu_sizes(monkeypatch):
    monkeypatch.setattr(sizes, "CPU", sizes.GPU)


def test_the_solver_never_reads_a_value_and_a_wider_photo_adds_no_operations(deblur_network):
    motion, counts = RigidMotion(shift=(9, 3)), []
    for width in (1100, 2200):
        image, stages = torch.rand(3, 32, width), []
        bands = noise_bands(image)
        with Operations() as seen:
            frame.deblur(deblur_network, image, motion, bands, 2.2, lambda _: stages.append(len(seen.names)))  # noqa: B023
        assert not WAITING.intersection(seen.names[stages[0] : stages[-1]])
        assert len([name for name in seen.names if name in WAITING]) < 8
        counts.append(len(seen.names))
    assert counts[1] < 1.05 * counts[0]


def test_the_motion_is_refined_in_a_few_batches():
    image, told = to_planes(blurred_pair(160, 192, noise=0.005, shift=(15, 6))[0]), RigidMotion(shift=(18, 5))
    with Operations() as seen:
        assert refine(image, told, 2.2, 0.005) is not told
    assert len(seen.names) < 1800


def test_one_kernel_is_estimated_on_the_gpu_in_a_bounded_number_of_operations():
    arc = cv2.GaussianBlur(cv2.ellipse(np.zeros((21, 21)), (10, 13), (8, 5), 20, 180, 340, 1), (0, 0), 0.6)
    grey = cv2.filter2D(data.camera()[60:316, 130:386] / np.float32(255), -1, arc[::-1, ::-1] / arc.sum())
    with MockGpu(), Operations() as seen:
        found = estimate_kernel(grey, np.zeros_like(grey), 30, GPU, lambda _: None)
    likeness = correlate2d(found, arc).max() / np.linalg.norm(found) / np.linalg.norm(arc)
    assert likeness > 0.9
    assert len(seen.names) < 22_000


@pytest.mark.parametrize(
    "motion",
    [
        RigidMotion(0.01, shift=(11, 9)),
        FieldMotion(torch.full((128, 160, 2), 10.0)),
        KernelMotion(torch.eye(11)),
    ],
)
def test_every_kind_of_motion_works_on_an_image_that_is_on_the_gpu(motion):
    def work(image):
        blur = VaryingBlur(refine(image, motion, 2.2, 0.005).paths, 128, 160, 0.003, image.device)
        return noise_bands(image).cpu(), blur.forward(image[None]).cpu()

    image = to_planes(blurred_pair(128, 160, noise=0.005, shift=(9, 9))[0])
    with MockGpu():
        found = work(image.to(GPU))
    torch.testing.assert_close(found, work(image), atol=1e-3, rtol=0)
