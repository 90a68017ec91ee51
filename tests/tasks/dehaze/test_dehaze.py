from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data
from torch.nn import functional as F

from restora.compute import sizes
from restora.compute.metrics import psnr
from restora.compute.models import load_model
from restora.model_store import ModelStore
from restora.tasks.dehaze.method import frame
from restora.tasks.dehaze.method.blocks import enlarge
from restora.tasks.dehaze.method.fusion import (
    derived_images,
    fuse_candidates,
    mean_colour,
    soft_clip,
    split_maps,
    transmission,
)
from restora.tasks.dehaze.method.network import DehazeNetwork
from tests.pictures import decode, encode, hazy, to_bytes

CPU = torch.device("cpu")
CLEAR = data.stereo_motorcycle()[0][::2, ::2]


@pytest.fixture(scope="module")
def network():
    return load_model(ModelStore(), "dehaze", CPU).network


@pytest.fixture(scope="module")
def restore(network):
    return lambda pixels, strength=1.0: frame.dehaze(pixels, frame.plan_for(network, pixels, CPU), strength)


@pytest.fixture(scope="module")
def skyline():
    """Towers in grey haze under a smooth sky, as a poor JPEG. The sky is the top 110 rows."""
    y, x = np.indices(CLEAR.shape[:2])
    sky = np.float32([0.68, 0.7, 0.72]) + (y * 0.0003 + x * 0.0001)[..., None]
    ground = (y >= 110 + 40 * (x // 45 % 2))[..., None]
    return decode(
        encode(to_bytes(np.where(ground, 0.35 * CLEAR / 255 + 0.65 * sky, sky)), "JPEG", quality=70)
    )


@pytest.mark.parametrize(
    "airlight", [(0.95, 0.95, 0.95), (0.8, 0.72, 0.5), (0.5, 0.6, 0.7)], ids=["white", "yellow", "blue"]
)
@pytest.mark.parametrize("gamma", [1, 2.2])
def test_haze_of_any_colour_is_removed(restore, airlight, gamma):
    photo = hazy(CLEAR, airlight, gamma)
    assert psnr(restore(photo), CLEAR) > psnr(photo, CLEAR) + 3


@pytest.mark.parametrize(
    "photo", [CLEAR, data.coffee(), data.astronaut()], ids=["motorcycle", "coffee", "astronaut"]
)
def test_a_photo_without_haze_stays_as_it_is(restore, photo):
    np.testing.assert_array_equal(restore(photo), photo)


WITHOUT_HAZE = {
    "dim": lambda: to_bytes((CLEAR / 255) ** 0.8 * [0.5, 0.45, 0.36] + 0.03),
    "shaken": lambda: cv2.blur(data.chelsea(), (21, 3)),
    "out of focus": lambda: cv2.GaussianBlur(data.coffee(), (0, 0), 6),
    "dusk": data.rocket,
    "page": lambda: data.page()[..., None],
}


@pytest.mark.parametrize("kind", WITHOUT_HAZE)
def test_low_contrast_is_not_taken_for_haze(restore, kind):
    photo = WITHOUT_HAZE[kind]()
    np.testing.assert_array_equal(restore(photo), photo)


def test_the_score_grows_with_the_haze(network):
    photos = (to_bytes(CLEAR / 255 * through + 0.85 * (1 - through)) for through in (1, 0.88, 0.5))
    clear, faint, thick = (frame.plan_for(network, photo, CPU).haze_score for photo in photos)
    assert clear < faint < thick
    assert clear < 0.2
    assert thick > 0.9


@given(st.floats(0, 1))
def test_a_photo_is_dehazed_exactly_where_its_score_advises_it(score):
    level = frame.HazePlan(None, None, None, score).haze_level
    assert 0.5 <= level <= 1 if score >= 0.5 else level == 0


def test_dim_fog_clears_without_the_photo_going_dark(restore):
    photo = hazy(0.7 * CLEAR, (0.55, 0.56, 0.58), 2.2)
    result = restore(photo)
    assert result.std() > 1.7 * photo.std()
    assert result.mean() > 0.8 * photo.mean()


@pytest.mark.parametrize("factor", [2, 16])
def test_maps_are_enlarged_bilinearly(factor):
    maps = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        enlarge(maps, factor), F.interpolate(maps, scale_factor=factor, mode="bilinear")
    )


def test_strength_blends_from_untouched_to_full(restore):
    photo = hazy(CLEAR)
    np.testing.assert_array_equal(restore(photo, 0), photo)
    np.testing.assert_allclose(restore(photo, 0.25), 0.75 * photo + 0.25 * restore(photo), atol=1)


def test_a_preview_and_the_full_file_look_the_same(restore):
    small = hazy(data.stereo_motorcycle()[0])
    large = cv2.resize(small, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    assert psnr(*(frame.resize(restore(photo), 100, 100) for photo in (small, large))) > 38


def test_strips_leave_no_seam(restore, monkeypatch):
    monkeypatch.setattr(sizes, "CPU", replace(sizes.CPU, strip_pixels=10**9))
    whole = restore(hazy(CLEAR))
    monkeypatch.setattr(sizes, "CPU", replace(sizes.CPU, strip_pixels=7 * CLEAR.shape[1]))
    np.testing.assert_allclose(restore(hazy(CLEAR)), whole.astype(int), atol=1)


def test_sky_gains_no_blocks_cast_or_halo(restore, skyline):
    before, after = skyline.astype(np.float32), restore(skyline).astype(np.float32)
    assert after[160:].std() > 1.7 * before[160:].std()
    grain = [(sky - cv2.GaussianBlur(sky, (0, 0), 3))[8:-8, 8:-8].std() for sky in (before[:80], after[:80])]
    assert grain[1] < np.hypot(1.15 * grain[0], 12**-0.5)  # Rounding to 8 bits again adds the second.
    change = after - before
    assert np.ptp(after[:80].mean((0, 1))) < np.ptp(before[:80].mean((0, 1))) + 3
    assert change[100:107].mean() == pytest.approx(change[70:80].mean(), abs=6)


def textbook_plan(photo, through):
    """The plan of a network that knows the transmission exactly, and that the airlight is white."""
    maps = torch.zeros(1, 13, 128, 128)
    maps[:, 0] = torch.logit(torch.tensor((through - 0.12) / 0.93)) - 0.5
    maps[:, 3:6] = maps[:, 9:12] = 1

    def network(thumbnails):
        return [maps.expand(len(thumbnails), -1, -1, -1).clone()], torch.tensor([9.0])

    network.interface = replace(DehazeNetwork.interface, recordable=False)
    return frame.plan_for(network, photo, CPU)


def test_black_under_haze_comes_back_black():
    clear = CLEAR.copy()
    clear[60:160, 100:250] = 0
    photo = to_bytes(0.6 * clear / 255 + 0.4)
    assert 1 <= frame.dehaze(photo, textbook_plan(photo, 0.6))[80:140, 120:230].max() <= 3


def test_a_photo_with_deep_shadows_is_not_darkened_to_black():
    photo = CLEAR.copy()
    photo[60:160, 100:250] = 12
    assert frame.dehaze(photo, textbook_plan(photo, 0.6))[80:140, 120:230].min() >= 5


def test_a_plain_wall_gets_its_colour_back_and_a_grey_sky_gains_none():
    clear = CLEAR.copy()
    clear[:100], clear[150:] = (235, 225, 215), (110, 100, 90)
    photo = to_bytes(0.4 * clear / 255 + 0.6)
    result = frame.dehaze(photo, textbook_plan(photo, 0.4)).astype(int)
    np.testing.assert_allclose(result[200, 180], clear[200, 180], atol=2)
    assert np.ptp(result[50, 180]) <= np.ptp(photo[50, 180]) + 2


@given(st.floats(0, 1), st.floats(-5, 5), st.floats(0, 1), st.floats(0.004, 0.0217))
def test_easing_never_clips_and_keeps_order(value, result, more, black):
    eased, further = soft_clip(
        torch.tensor([value] * 2), torch.tensor([result, result + more]) - value, torch.tensor(black)
    ).tolist()
    assert min(value, black) - 2e-3 <= eased <= max(value, 0.9783) + 2e-3
    assert further >= eased - 1e-6


def test_sixteen_bits_and_grey_are_kept(restore):
    photo = hazy(CLEAR)
    deep = restore(photo.astype(np.uint16) * 257)
    assert psnr(deep, restore(photo)) > 45
    assert len(np.unique(deep)) > 10_000
    grey = restore(photo[..., 1:2])
    assert grey.shape == (*photo.shape[:2], 1)
    assert grey.std() > 1.3 * photo[..., 1].std()


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 1), (300, 300)])
@pytest.mark.parametrize("level", [0, 140, 255])
def test_a_flat_image_of_any_shape_has_no_haze_to_remove(restore, shape, level):
    flat = np.full((*shape, 3), level, np.uint8)
    np.testing.assert_array_equal(restore(flat), flat)


def test_rows_that_share_their_maps_differ_by_a_level_at_most(restore, skyline, monkeypatch):
    tall = cv2.resize(skyline, (300, 2563), interpolation=cv2.INTER_CUBIC)
    shared = restore(tall)
    monkeypatch.setattr(frame, "MAX_SHARED_ROWS", 1)
    difference = cv2.absdiff(shared, restore(tall))
    assert 0 < difference.mean() < 0.1
    assert difference.max() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_the_folded_coefficients_give_the_weighted_sum_of_the_candidates(seed):
    image, maps = torch.rand(2, 16, 5, 7, generator=torch.Generator().manual_seed(seed)).split([3, 13], 1)
    (haze, airlight, weights, scattered), mean = split_maps(maps), mean_colour(image)
    total = scattered * (airlight + (image - airlight) / transmission(image, haze))
    total += sum(map(torch.mul, weights.split(1, 1), derived_images(image, mean)))
    expected = total + maps[:, -1:] * ((total - image).mean(1, keepdim=True) - (total - image))
    torch.testing.assert_close(fuse_candidates(image, maps, mean), expected)
