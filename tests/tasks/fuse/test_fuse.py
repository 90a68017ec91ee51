import io
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from restora.compute import sizes
from restora.compute.metrics import psnr
from restora.compute.models import load_model
from restora.model_store import ModelStore
from restora.tasks.fuse.method import blend as blending
from restora.tasks.fuse.method import quality
from restora.tasks.fuse.method.affine import max_displacement
from restora.tasks.fuse.method.maps import depth_map, frame_indices
from restora.tasks.fuse.method.placed import PlacedFrames
from restora.tasks.fuse.method.placement import SceneMismatchError, place
from restora.tasks.fuse.method.quality import SourceSamples, fusion_metrics
from restora.tasks.fuse.method.rpca import sparse_part
from restora.tasks.fuse.method.softmax import Fused
from restora.tasks.fuse.method.survey import survey
from tests.pictures import scene, to_bytes
from tests.stacks import moved, sweep, terraces

CPU = torch.device("cpu")
SCENE = scene(240, 320)
SHARP = to_bytes(SCENE)
FRAMES = sweep(SCENE, terraces(240, 320, 4), 4, 4)


@pytest.fixture(scope="module")
def fuse():
    network = load_model(ModelStore(), "fuse", CPU).network
    return lambda frames, **options: blending.blend(network, placed(frames, **options), ignore)


def ignore(share):
    pass


def placed(frames, align=True, match_exposure=True, auto_framing=False):
    stack = survey(frames, io.BytesIO(), ignore)
    return PlacedFrames(frames, place(stack, align, match_exposure, ignore, CPU, auto_framing), stack, CPU)


def metrics_of(fused, frames):
    samples = SourceSamples(stack := placed(frames))
    for index in stack.used:
        samples.add(index, *stack.planes(index))
    return fusion_metrics(fused, samples)


def defocused(light, radius):
    disc = cv2.circle(np.zeros((2 * radius + 1,) * 2, np.float32), (radius, radius), radius, 1, -1)
    return cv2.filter2D(light, -1, disc / disc.sum())


def photographed(light, seed, noise=0.004):
    return to_bytes(light.clip(0, 1) ** (1 / 2.2) + np.random.default_rng(seed).normal(0, noise, light.shape))


def misplacement(placement, matrix):
    found = np.eye(3)[:2] if placement.matrix is None else placement.matrix
    return float(max_displacement(torch.from_numpy(np.eye(3)[:2] + found - matrix), SCENE.shape))


def test_a_stack_becomes_sharp_and_the_map_names_the_frame_in_focus(fuse):
    fused = fuse(FRAMES)
    assert psnr(fused.pixels, SHARP) > 43 > 30 > max(psnr(frame, SHARP) for frame in FRAMES)
    assert (frame_indices(fused) == np.arange(320) // 80).mean() > 0.85


def test_the_order_of_the_frames_does_not_matter(fuse):
    assert psnr(fuse([FRAMES[index] for index in (2, 0, 3, 1)]).pixels, fuse(FRAMES).pixels) > 70


def test_an_aligned_stack_is_neither_resampled_nor_brightened():
    for placement in placed(FRAMES).placements:
        assert placement.matrix is None
        assert (placement.gain == 1).all()


@settings(max_examples=12)
@given(st.floats(0.94, 1.06), st.floats(-2, 2), st.floats(-30, 30), st.floats(-20, 20))
def test_scale_turn_and_shift_are_found(scale, degrees, dx, dy):
    second, matrix = moved(FRAMES[2], scale, degrees, (dx, dy))
    assert misplacement(placed([FRAMES[1], second]).placements[1], matrix) < 0.3


def test_a_deep_shuffled_stack_is_aligned_despite_dust_and_hot_pixels():
    rng = np.random.default_rng(1)
    dust = np.ones((240, 320), np.float32)
    for x, y in rng.integers(10, (310, 230), (40, 2)).tolist():
        cv2.circle(dust, (x, y), 2, 0.4, -1)
    hot = rng.random((240, 320)) < 0.002
    frames, matrices = [], []
    for index, frame in enumerate(sweep(SCENE, terraces(240, 320, 16), 16, 14)):
        frame, matrix = moved(frame, 1 + 0.003 * index, 0, (0.3 * index, 0))
        frames.append(
            np.where(hot[..., None], 255, frame * cv2.GaussianBlur(dust, (0, 0), 1)[..., None]).astype(
                np.uint8
            )
        )
        matrices.append(matrix)
    order = [0, *rng.permutation(range(1, 16))]
    placements = placed([frames[index] for index in order]).placements
    assert (
        max(misplacement(found, matrices[index]) for found, index in zip(placements, order, strict=True))
        < 1.2
    )


def test_a_strip_that_the_sharp_frame_misses_comes_from_one_that_covers_it(fuse):
    soft = cv2.GaussianBlur(SHARP, (0, 0), 2)
    fused = fuse([soft, moved(SHARP, 1, 0, (-25, 0))[0]]).pixels
    np.testing.assert_allclose(fused[:, :20], soft[:, :20].astype(int), atol=1)
    assert psnr(fused[20:-20, 50:-20], SHARP[20:-20, 50:-20]) > 40


def test_exposure_is_matched_to_the_first_frame_unless_that_is_off(fuse):
    frames = [FRAMES[0], *((frame * [0.8, 0.85, 0.9]).round().astype(np.uint8) for frame in FRAMES[1:])]
    assert psnr(fuse(frames).pixels, SHARP) > 41
    assert fuse(frames, match_exposure=False).pixels[:, 100:].mean() < 0.88 * SHARP[:, 100:].mean()


def test_a_near_edge_leaves_no_halo_on_a_plain_backdrop(fuse):
    mask = cv2.circle(np.zeros((240, 320), np.float32), (160, 120), 60, 1, -1)[..., None]
    backdrop, subject = np.float32(0.15), 0.5 + 0.5 * SCENE
    disc = cv2.circle(np.zeros((31, 31), np.float32), (15, 15), 15, 1, -1)
    near = backdrop + mask * (subject - backdrop)
    noise = np.random.default_rng(0).normal(0, 0.004, (2, 240, 320, 3))
    fused = fuse(
        [to_bytes(near + noise[0]), to_bytes(cv2.filter2D(near, -1, disc / disc.sum()) + noise[1])]
    ).pixels
    halo = cv2.blur((fused / 255 - near) * (1 - mask), (5, 5))
    assert np.abs(halo).max() < 0.012


def test_a_bright_coloured_pin_leaves_no_ring_on_a_detailed_background(fuse):
    pins = np.zeros((240, 320), np.float32)
    for x in (80, 160, 240):
        cv2.line(pins, (x, 90), (x, 240), 1, 26)
    pins, back = cv2.GaussianBlur(pins, (0, 0), 0.6), (SCENE.mean(2, keepdims=True) * [0.35, 0.5, 0.3]) ** 2.2
    gold = pins[..., None] * (0.7 + 0.3 * SCENE[::-1, :, :1]) * [0.9, 0.45, 0.02]
    frames = [
        photographed(
            defocused(gold, near) + (1 - defocused(pins, near)[..., None]) * defocused(back, 18 - near), near
        )
        for near in (0, 9, 18)
    ]
    truth = photographed(gold + (1 - pins[..., None]) * back, 0, noise=0)
    outside = cv2.dilate(pins, np.ones((7, 7))) < 0.01

    def orange(picture):
        error = cv2.blur(picture.astype(np.float32) - truth, (5, 5))
        return np.quantile((error[..., 0] - error[..., 2])[outside], 0.99)

    assert orange(fuse(frames).pixels) < 0.15 * orange(frames[2])


def test_equally_sharp_frames_are_averaged_unless_that_would_blur_them(fuse):
    noisy = [photographed(SCENE**2.2, seed, noise=0.015) for seed in range(4)]
    assert psnr(fuse(noisy).pixels, SHARP) > psnr(noisy[0], SHARP) + 4.5

    def detail(picture):
        return cv2.Laplacian(picture[..., 1], cv2.CV_32F).std()

    apart = [SHARP, np.roll(SHARP, (1, 2), (0, 1))]
    assert (
        detail(fuse(apart, align=False).pixels)
        > 0.9 * detail(SHARP)
        > 1.1 * detail(np.mean(apart, 0, np.float32))
    )


@pytest.mark.parametrize("order", [range(6), (1, 4, 0, 5, 3, 2)], ids=["in order", "shuffled"])
def test_depth_follows_a_slope_with_no_islands_at_highlights(fuse, order):
    light, slope = SCENE**2.2, np.linspace(0, 1, 320)
    for x, y in ((40, 60), (160, 180), (270, 100)):
        cv2.circle(light, (x, y), 3, (30, 30, 30), -1)
    blurred = np.stack([defocused(light, radius) for radius in range(15)])
    radii = [(14 * np.abs(slope - focus / 5)).round().astype(int) for focus in order]
    frames = [photographed(blurred[x, :, range(320)].swapaxes(0, 1), seed) for seed, x in enumerate(radii)]
    depth = depth_map(fuse(frames))
    assert (depth.shape, depth.dtype) == ((240, 320), np.uint16)
    error = np.abs(depth / 65535 - slope)
    assert error.mean() < 0.05
    assert error.max() < 0.25
    assert np.abs(np.diff(depth / 65535)).max() < 0.03


@pytest.mark.parametrize("step", [1, -1])
def test_automatic_framing_takes_the_most_magnified_frame_and_leaves_no_blurred_rim(fuse, step):
    frames = [moved(frame, 1 + 0.03 * index, 0, (0, 0))[0] for index, frame in enumerate(FRAMES)]
    pixels = fuse(frames[::step], auto_framing=True).pixels
    truth = moved(SHARP, 1.09, 0, (0, 0))[0]
    assert min(psnr(pixels[part], truth[part]) for part in (np.s_[:8], np.s_[:, :8], np.s_[:, -8:])) > 38


@pytest.mark.parametrize("photo", [data.coffee, data.astronaut, data.chelsea])
def test_very_blurred_frames_are_not_moved_unless_they_did_move(photo):
    sharp = photo()[10:250, 60:380]
    frames = [to_bytes(cv2.GaussianBlur(sharp / 255, (0, 0), sigma)) for sigma in (24, 20, 16, 12, 8, 4, 0.1)]
    assert [placement.offset_px for placement in placed(frames).placements] == [0] * 7
    second, matrix = moved(frames[4], 1, 0, (12, 0))
    assert misplacement(placed([frames[3], second]).placements[1], matrix) < 4


@pytest.mark.parametrize("gain", [1.15, 1.5, 2])
def test_a_brighter_frame_is_darkened_by_the_whole_gain_that_is_reported(fuse, gain):
    dim = [to_bytes(frame / 255 / gain) for frame in FRAMES]
    frames = [*dim[:2], FRAMES[2], dim[3]]
    np.testing.assert_allclose(placed(frames).placements[2].gain, 1 / gain, atol=0.02)
    assert psnr(fuse(frames).pixels, to_bytes(SCENE / gain)) > 42


def test_what_a_much_brighter_frame_clipped_comes_from_the_others(fuse):
    light = SCENE.copy()
    light[60:140, 170:230] = 0.85
    frames = sweep(light, terraces(240, 320, 4), 4, 4)
    frames[2] = to_bytes(frames[2] / 255 * 1.4)
    assert fuse(frames).pixels[80:120, 185:215].mean() == pytest.approx(0.85 * 255, abs=2)


@pytest.mark.parametrize(
    ("odd", "gain", "words"),
    [({0}, 0.03, "dark"), ({2}, 0.1, "dark"), ({0, 1, 3, 4, 6}, 0.02, "dark"), ({4}, 9, "overexposed")],
)
def test_frames_whose_exposure_failed_are_left_out(fuse, odd, gain, words):
    frames = list(FRAMES)
    for index in sorted(odd):
        frames.insert(index, photographed((FRAMES[1] / 255 * gain) ** 2.2, index))
    reasons = {index: x.left_out for index, x in enumerate(placed(frames).placements) if x.left_out}
    assert set(reasons) == odd
    assert all(words in reason for reason in reasons.values())
    assert psnr(fuse(frames).pixels, fuse(FRAMES).pixels) > 60


def test_a_stack_too_large_to_cache_gives_the_same(fuse, monkeypatch):
    frames = [*FRAMES[:3], moved(FRAMES[3], 1, 0, (6, 0))[0]]
    cached = fuse(frames).pixels
    monkeypatch.setattr(sizes, "CPU", replace(sizes.CPU, kept_stack_pixels=1))
    uncached = fuse(frames).pixels
    assert cv2.absdiff(uncached, cached).max() <= 1  # The cache holds float16.
    assert (uncached != cached).mean() < 0.02


def test_a_flat_area_does_not_turn_patchy(fuse):
    flat = SCENE.copy()
    flat[:140] = 0.6
    frames = sweep(flat, terraces(240, 320, 4), 4, 4, noise=0.01)
    frames = [
        to_bytes(frame / 255 * (1 + 0.008 * sign)) for frame, sign in zip(frames, (1, -1, 1, -1), strict=True)
    ]
    wall = fuse(frames, match_exposure=False).pixels[10:90, 10:-10, 1].astype(np.float32)
    assert wall.std() < 0.75 * frames[0][10:90, :, 1].std()
    assert cv2.blur(wall, (15, 15)).std() < 0.4


def test_sixteen_bits_are_kept_even_in_a_dim_stack(fuse):
    sharp = (SCENE * 4000 + np.random.default_rng(0).integers(0, 16, SCENE.shape)).astype(np.uint16)
    left, right = sharp.copy(), cv2.GaussianBlur(sharp, (0, 0), 3)
    left[:, 160:], right[:, 160:] = right[:, 160:], sharp[:, 160:]
    fused = fuse([left, right]).pixels
    assert fused.dtype == np.uint16
    assert (np.abs(fused.astype(int) - sharp) <= 1).mean() > 0.85


def test_tiles_leave_no_seam(fuse, monkeypatch):
    tall = np.vstack([SCENE[:, :96]] * 4)
    frames = sweep(tall, terraces(960, 96, 2), 2, 3)
    whole = fuse(frames).pixels
    monkeypatch.setattr(sizes, "CPU", replace(sizes.CPU, stack_tile=320))
    assert np.abs(fuse(frames).pixels.astype(int) - whole).max() <= 2


@pytest.mark.parametrize("odd", [0, 1, 4])
def test_a_frame_of_another_scene_is_found(odd):
    frames = list(FRAMES)
    frames.insert(odd, data.coffee()[:240, 100:420])
    with pytest.raises(SceneMismatchError) as caught:
        placed(frames)
    assert caught.value.odd == odd


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 700, 1), (17, 33, 3), (40, 40, 4)])
@pytest.mark.parametrize("level", [0, 255])
def test_tiny_thin_and_blank_stacks_come_back_as_they_are(fuse, shape, level):
    frame = np.full(shape, level, np.uint8)
    np.testing.assert_array_equal(fuse([frame, frame]).pixels, frame)


def test_metrics_of_a_picture_fused_with_itself_are_the_known_ones():
    ramp = np.tile(np.arange(256, dtype=np.uint8), (32, 1))[..., None]
    whole = 0.9994 * 0.9879 / (1 + np.exp(-7.5)) / (1 + np.exp(-4.4))
    assert metrics_of(ramp, [ramp, ramp]) == pytest.approx({"qabf": whole, "mi": 16, "entropy": 8}, 1e-4)


def test_the_metrics_of_a_large_stack_are_estimated_closely(monkeypatch):
    exact = metrics_of(SHARP, FRAMES)
    monkeypatch.setattr(quality, "MEASURED_PIXELS", 150_000)
    estimated = metrics_of(SHARP, FRAMES)
    assert estimated != exact
    assert estimated == pytest.approx(exact, rel=0.06)


def test_rpca_separates_specks_from_a_low_rank():
    low_rank = torch.outer(torch.linspace(0, 1, 32), torch.linspace(1, 0.5, 32))
    specks = 0.5 * (torch.rand(32, 32, generator=torch.Generator().manual_seed(0)) < 0.02)
    sparse = sparse_part((low_rank + specks)[None, None])[0, 0]
    assert sparse[specks > 0].median() > 0.3
    assert sparse[specks == 0].abs().mean() < 0.01


def test_depth_has_no_terraces_but_keeps_the_edge_of_an_object():
    slope = np.linspace(0.3, 1, 400)
    steps = np.tile((6 * slope).round() / 6, (100, 1)).astype(np.float32)
    steps[60:, 200:] = 0
    depth = np.stack([steps, np.zeros_like(steps), np.ones_like(steps)])
    found = depth_map(Fused(np.empty((400, 1600, 3)), None, None, depth, 7)) / 65535
    assert np.abs(np.diff(found[80])).max() < 1 / 6 / 40
    assert found[225, 1200] - found[255, 1200] > 0.7


def test_depth_in_a_blank_stripe_comes_from_beside_it():
    mean, lead = np.ones((100, 100), np.float32), np.full((100, 100), 3, np.float32)
    mean[:, 40:48], lead[:, 39:49] = 0.2, 0.5
    found = depth_map(Fused(np.empty((400, 400, 3)), None, None, np.stack([mean, 0 * mean, lead]), 7))
    assert found.min() > 0.95 * 65535


def test_depth_loses_a_long_reflection_and_specks_amid_doubt_but_keeps_a_hair():
    mean, variance = np.zeros((2, 400, 400), np.float32)
    mean[50:82, 50:58] = mean[100:300, 200:208] = mean[380:, :120] = 0.8
    variance[380:, :120] = 0.2 * (np.random.default_rng(0).random((20, 120)) > 0.15)
    depth = np.stack([mean, variance, np.ones_like(mean)])
    found = depth_map(Fused(np.empty((1600, 1600, 3)), None, None, depth, 7))[::4, ::4] / 65535
    assert found[:, :150].max() < 0.15
    assert found[200, 204] > 0.6
