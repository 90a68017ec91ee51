import numpy as np
import pytest
import torch

from restora.compute import sizes
from restora.compute.pixels import to_planes
from restora.tasks.deblur.method.motion import KernelMotion, RigidMotion
from restora.tasks.deblur.method.refine import refine
from restora.tasks.deblur.method.search import minimise
from restora.tasks.deblur.method.spectra import PatchSpectra
from tests.pictures import blurred_pair


@pytest.fixture(scope="module")
def photo():
    return to_planes(blurred_pair(192, 256, noise=0.005, rotation=0.01, shift=(15, 6))[0])


def test_the_floor_of_a_narrow_valley_is_found_in_a_few_batches():
    floor, batches = np.array([0.7, -0.4, 0.3]), []

    def costs(points):
        batches.append(len(points))
        x, y, z = (points - floor).T
        return 900 * np.log1p((x + z / 2) ** 2) + 300 * y**2 + 20 * z**2

    starts = np.array([[-2.0, 0, 0], [1, 0, 0], [2, 2, 0]])
    assert minimise(costs, starts, 3) == pytest.approx(floor, abs=0.03)
    assert len(batches) <= 6


def test_a_minimum_beyond_reach_is_reported_at_the_bound():
    found = minimise(lambda points: 50 * np.square(points - [9, 0]).sum(1), np.array([[2.0, 0]]), 2.5)
    assert found == pytest.approx([2.5, 0], abs=0.01)


@pytest.mark.parametrize("others", [[], [KernelMotion(torch.eye(5)), KernelMotion(torch.eye(9))]])
def test_motions_cost_together_what_they_cost_alone(photo, monkeypatch, others):
    monkeypatch.setattr(sizes, "CPU", sizes.GPU)
    spectra = PatchSpectra(photo, 16, 2.2, 0.005)
    motions = [
        RigidMotion(0.01, (128, 96), (15, 6)),
        RigidMotion(-0.03, (-90, 20), (4, 9), 0),
        RigidMotion(),
        *others,
    ]
    alone = torch.stack([spectra.costs(motion) for motion in motions])
    # Paths are sampled anew.
    torch.testing.assert_close(spectra.costs_of(motions), alone, rtol=0.005, atol=0)
    assert alone.sum(1).argmin() == 0


def test_the_correction_does_not_depend_on_the_cores_or_the_batches(photo, monkeypatch):
    told, before, found = RigidMotion(0.012, (128, 96), (17.5, 6)), torch.get_num_threads(), []
    try:
        for threads, chosen in ((1, sizes.CPU), (3, sizes.GPU)):
            torch.set_num_threads(threads)
            monkeypatch.setattr(sizes, "CPU", chosen)
            found.append(refine(photo, told, 2.2, 0.005).shift)
    finally:
        torch.set_num_threads(before)
    assert found[0] == pytest.approx((15, 6), abs=0.4)
    assert found[1] == pytest.approx(found[0], abs=0.005)
