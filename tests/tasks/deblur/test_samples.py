import pytest
import torch
from skimage import data

from restora.compute.pixels import to_planes
from restora.tasks.deblur.method.blind import samples
from restora.tasks.deblur.method.motion import RigidMotion


@pytest.mark.parametrize("scale", [1, 0.5])
def test_windows_that_are_reduced_one_by_one_are_those_of_the_whole_photo(monkeypatch, scale):
    photo = to_planes(data.astronaut()).repeat(1, 3, 5)
    motion = RigidMotion(0.01, (300, 200), (14, 5), start=0)
    places = samples.windows_of(*(round(side * scale) for side in photo.shape[1:]), 16)
    found = []
    for limit in (0, 10**9):
        monkeypatch.setattr(samples, "MANY_PIXELS", limit)
        found.append(samples.samples_of(photo, photo, motion, scale, places, photo.device))
    torch.testing.assert_close(*found, atol=0.01, rtol=0)
    assert (found[0][0] - found[0][1]).abs().mean() > 0.02  # The result is moved by half a streak.
