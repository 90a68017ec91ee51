"""Deblurring with no motion data, and with wrong motion data. The floors lie about 1 dB under what was measured."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from skimage import data

from restora.compute.metrics import psnr
from restora.compute.pixels import to_planes
from restora.compute.shift import best_shift, overlap
from restora.local import LocalRunner
from restora.service.settings import Settings
from restora.tasks.deblur.method.blind import repair
from restora.tasks.deblur.method.blind.edges import lost_edges
from restora.tasks.deblur.method.blind.proposal import REACH, fit_kernels
from restora.tasks.deblur.spec import MotionSpec
from restora.tasks.registry import TASKS
from tests.pictures import blur_exactly, blurred_pair, decode, encode, npy, to_bytes

LIGHT = (data.stereo_motorcycle()[0][100:388, 160:544] / np.float32(255)) ** 2.2
ARC = cv2.ellipse(np.zeros((19, 19), np.float32), (9, 12), (8, 5), 20, 180, 340, 1)
STREAK = cv2.line(np.zeros((15, 15), np.float32), (0, 4), (14, 10), 1)
DISC = np.clip(4.5 - np.hypot(*np.mgrid[-5:6, -5:6]), 0, 1)
COVER = cv2.GaussianBlur(cv2.circle(np.zeros_like(LIGHT), (190, 140), 85, (1, 1, 1), -1), (0, 0), 0.7)
SUBJECT = (data.astronaut()[:288, 30:414] / np.float32(255)) ** 2.2
AWAY = cv2.dilate(COVER[..., 0], np.ones((81, 81))) == 0


def blurred(light, kernel):
    return cv2.filter2D(light, -1, kernel / kernel.sum())


def shot(light, noise=0.004):
    return to_bytes(light.clip(0) ** (1 / 2.2) + np.random.default_rng(0).normal(0, noise, light.shape))


def gain(result, photo, light):
    sharp = shot(light, 0)
    after, before = (psnr(*overlap(x, sharp, best_shift(x, sharp))) for x in (result, photo))
    return after - before


@pytest.fixture(scope="module")
def deblur(tmp_path_factory):
    runner = LocalRunner(Settings(device="cpu"))

    def run(photo, files=None, **values):
        folder, paths = tmp_path_factory.mktemp("deblur"), {}
        for name, content in ({"image": encode(photo)} | (files or {})).items():
            (folder / name).write_bytes(content)
            paths[name] = [folder / name]
        outcome = runner.run(TASKS["deblur"], paths, values, folder)
        return decode(outcome.result.path.read_bytes()), outcome

    return run


def test_shake_that_varies_across_the_frame_is_removed(deblur):
    photo, sharp = blurred_pair(256, 320, noise=0.004, rotation=0.06, shift=(9, 3))
    result, outcome = deblur(photo)
    assert psnr(result, sharp) - psnr(photo, sharp) > 4
    assert outcome.output["blur"]["kind"] == "motion"


def test_missed_focus_is_removed_and_measured(deblur):
    result, outcome = deblur(photo := shot(blurred(LIGHT, DISC)))
    assert gain(result, photo, LIGHT) > 5.5
    assert outcome.output["blur"] == {"kind": "defocus", "length_px": pytest.approx(8, abs=1.5)}


def test_a_lamps_streak_shrinks_to_the_lamp(deblur):
    night = 0.08 * LIGHT
    for x, y in np.random.default_rng(1).integers(30, (350, 260), (8, 2)).tolist():
        cv2.circle(night, (x, y), 2, (14, 11, 6), -1)
    result, _ = deblur(photo := shot(blurred(night, ARC)))
    assert gain(result, photo, night) > 7.5
    assert (result[..., 0] > 200).sum() < 0.4 * (photo[..., 0] > 200).sum()


def test_a_subject_that_moved_is_repaired_and_the_rest_stays(deblur):
    photo = shot(blurred(COVER * SUBJECT, STREAK) + (1 - blurred(COVER, STREAK)) * LIGHT)
    result, _ = deblur(photo)
    assert gain(result, photo, COVER * SUBJECT + (1 - COVER) * LIGHT) > 5
    assert (result[AWAY] == photo[AWAY]).mean() > 0.95


@pytest.mark.parametrize(
    ("photo", "code"),
    [
        (shot(LIGHT), "sharp"),
        (data.gravel()[:256, :256], "sharp"),
        (shot(COVER * SUBJECT + (1 - COVER) * blurred(LIGHT, DISC)), "partly_sharp"),
        (shot(LIGHT * 0 + 0.2), "too_little_detail"),
    ],
    ids=["sharp", "pattern", "portrait", "blank"],
)
def test_a_photo_that_needs_nothing_stays_and_the_reason_is_true(deblur, photo, code):
    result, outcome = deblur(photo)
    np.testing.assert_array_equal(result, photo)
    assert (outcome.output["unchanged"]["code"], outcome.output["blur"]["kind"]) == (code, "none")


@settings(max_examples=12)
@example(height=41, width=1)
@example(height=64, width=64)
@given(height=st.integers(1, 150), width=st.integers(1, 150))
def test_a_blurred_photo_of_any_size_keeps_its_size_and_level(deblur, height, width):
    photo = shot(blurred(LIGHT, STREAK))[100 : 100 + height, 150 : 150 + width]
    result, _ = deblur(photo)
    assert result.shape == photo.shape
    assert result.mean() == pytest.approx(photo.mean(), rel=0.15)


@pytest.mark.parametrize(
    ("most_pixels", "least_gain"), [(60_000, 4.5), (20_000, 2)], ids=["reduced", "one pass"]
)
def test_a_large_photo_is_repaired_at_a_smaller_size(deblur, monkeypatch, most_pixels, least_gain):
    monkeypatch.setattr(repair, "MOST_PIXELS", most_pixels)
    result, outcome = deblur(photo := shot(blurred(LIGHT, STREAK)))
    assert gain(result, photo, LIGHT) > least_gain
    kernel = decode(outcome.artifacts["kernel"].path.read_bytes())
    assert np.ptp(np.nonzero(kernel > 0.3 * kernel.max())[1]) == pytest.approx(14, abs=3)


def test_the_number_of_threads_changes_no_decision(deblur):
    photo, threads, found = shot(blurred(LIGHT, ARC)), torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            found.append(deblur(photo))
    finally:
        torch.set_num_threads(threads)
    (first, one), (second, other) = found
    assert one.output["blur"] == pytest.approx(other.output["blur"], abs=0.1)
    assert psnr(first, second) > 45


def test_metrics_take_out_the_shift_of_an_estimate(deblur):
    photo, reference = shot(blurred(LIGHT, STREAK)), np.roll(shot(LIGHT, 0), -4, 1)
    metrics = deblur(photo, {"reference": encode(reference)})[1].metrics
    assert metrics["shift_x"] == pytest.approx(4, abs=0.7)
    assert metrics["psnr"] > metrics["input_psnr"] + 3


@pytest.mark.parametrize(
    ("field", "files", "values"),
    [
        ("motion", {}, {"motion": {"shift": [-6, 14]}}),
        ("kernel", {"kernel": encode(to_bytes(np.rot90(STREAK)))}, {}),
        ("motion_field", {"motion_field": npy(np.broadcast_to(np.float32([-6, 14]), (288, 384, 2)))}, {}),
    ],
)
def test_motion_that_the_photo_contradicts_is_dropped_unless_the_caller_insists(deblur, field, files, values):
    photo = shot(blurred(LIGHT, STREAK))
    result, outcome = deblur(photo, files, **values)
    assert outcome.warnings[0].startswith(f"{field} was not used")
    assert outcome.output["motion"]["source"] == "estimate"
    assert gain(result, photo, LIGHT) > 5.5
    result, outcome = deblur(photo, files, **values, refine=False)
    assert (outcome.warnings, outcome.output["motion"]["source"]) == ([], field)
    assert gain(result, photo, LIGHT) < 0


@pytest.mark.parametrize("shift", [(4, 1.5), (6, 3), (24, -9)])
def test_exact_motion_on_crisp_texture_is_kept_whole(deblur, shift):
    scene = cv2.resize(data.gravel(), None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA)
    scene, motion = np.dstack([scene] * 3) / np.float32(255), {"shift": shift, "anchor": "start"}
    photo, sharp = to_bytes(blur_exactly(scene, MotionSpec(**motion), 28)), to_bytes(scene[28:-28, 28:-28])
    judged, unjudged = (deblur(photo, motion=motion, gamma=1, refine=refine)[0] for refine in (True, False))
    assert psnr(judged, sharp) > psnr(unjudged, sharp) - 0.3


def test_motion_given_for_a_sharp_photo_changes_nothing(deblur):
    result, outcome = deblur(photo := shot(LIGHT), motion={"shift": [14, 6]})
    np.testing.assert_array_equal(result, photo)
    assert outcome.warnings[0].startswith("motion was not used")


def test_a_sharp_subject_survives_motion_that_fits_only_the_rest(deblur):
    photo, inner = shot(COVER * SUBJECT + (1 - COVER) * blurred(LIGHT, STREAK)), np.s_[100:180, 150:230]
    result, _ = deblur(photo, motion={"shift": [15, 6.4]})
    assert psnr(result[inner], photo[inner]) > 40
    sharp = shot(LIGHT, 0)[AWAY][None]
    assert psnr(result[AWAY][None], sharp) - psnr(photo[AWAY][None], sharp) > 4


def test_the_kernel_that_links_two_pictures_is_found():
    photo, sharp = (to_planes(shot(x))[None, :, :256, :256] for x in (blurred(LIGHT, ARC), LIGHT))
    found = fit_kernels(photo, sharp)[0, REACH - 9 : REACH + 10, REACH - 9 : REACH + 10].numpy()
    assert found.sum() > 0.95
    assert np.corrcoef(found.ravel(), ARC[::-1, ::-1].ravel())[0, 1] > 0.9


def test_a_result_that_is_softer_is_refused_unless_lamps_explain_it():
    page, lamps = np.ones((96, 96, 3), np.float32), np.zeros((96, 96, 3), np.float32)
    page[::16], lamps[8::32, 20:50] = 0.3, 1
    everywhere = torch.ones(1, 96, 96)
    page, soft_page, lamps, soft_lamps = (
        to_planes(shot(x)) for x in (page, blurred(page, DISC), lamps, blurred(lamps, DISC))
    )
    assert lost_edges(page, soft_page, everywhere)
    assert not lost_edges(soft_page, page, everywhere)
    assert not lost_edges(lamps, soft_lamps, everywhere)


def test_a_doubted_blur_needs_a_result_that_is_clearly_sharper():
    photo, everywhere = to_planes(shot(blurred(LIGHT, STREAK))), torch.ones(1, *LIGHT.shape[:2])
    assert not lost_edges(photo, 1.1 * photo, everywhere)
    assert lost_edges(photo, 1.1 * photo, everywhere, doubted=True)
    assert not lost_edges(photo, to_planes(shot(LIGHT)), everywhere, doubted=True)


def test_grain_that_a_repair_removes_does_not_count_as_lost_edges():
    disc = 0.1 + 0.3 * COVER
    grainy, everywhere = to_planes(shot(blurred(disc, STREAK), 0.05)), torch.ones(1, *LIGHT.shape[:2])
    assert not lost_edges(grainy, to_planes(shot(disc, 0)), everywhere)
    assert lost_edges(grainy, to_planes(shot(blurred(disc, STREAK), 0)), everywhere)
