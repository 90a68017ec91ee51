import numpy as np
import pytest
import torch

from restora.compute.pixels import to_pixels, to_planes, upload_all


def noise(dtype, channels=3):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (9, 14, channels), dtype, endpoint=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3])
def test_pixels_come_back_from_planes_as_they_were(device, dtype, channels):
    pixels = noise(dtype, channels)
    planes = to_planes(pixels, device)
    assert (planes.shape, planes.device.type) == ((3, 9, 14), device.type)
    np.testing.assert_allclose(planes[0].cpu(), pixels[..., 0] / np.iinfo(dtype).max, atol=1e-6)
    np.testing.assert_array_equal(to_pixels(planes, pixels), pixels, strict=True)


@pytest.mark.filterwarnings("error")
def test_read_only_and_turned_pixels_are_taken(device):
    pixels = noise(np.uint8)
    pixels.flags.writeable = False
    for view in (pixels, np.rot90(pixels), pixels[::2, :, :1]):
        np.testing.assert_array_equal(to_pixels(to_planes(view, device), view), view)
    np.testing.assert_array_equal(upload_all([pixels, pixels[::-1]], device).cpu(), [pixels, pixels[::-1]])


def test_values_out_of_range_are_clipped_and_the_image_is_left_alone(device):
    image = torch.tensor([[[-0.5, 0.5, 1.5]]] * 3, device=device)
    assert to_pixels(image, np.empty((1, 3, 3), np.uint8))[0, :, 0].tolist() == [0, 128, 255]
    assert image[0, 0].tolist() == [-0.5, 0.5, 1.5]


def test_a_copy_in_parts_is_whole(monkeypatch):
    monkeypatch.setattr("restora.compute.pixels.MIN_BYTES_PER_THREAD", 10)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    pixels = np.arange(7 * 5 * 3, dtype=np.uint16).reshape(7, 5, 3)[::-1]
    np.testing.assert_array_equal(upload_all([pixels], torch.device("cpu"))[0], pixels)
