import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import restora
from restora.tasks.analyze.findings import Blur, output_of
from restora.tasks.analyze.method.photo_blur import representatives
from restora.tasks.analyze.method.scores import BLUR_CURVE, SHAKE_CURVE
from restora.tasks.analyze.spec import Fault
from tests.pictures import hazy

SMALL = data.coffee()[40:360, 60:540]
# Large enough to be judged from windows, with a real photo's detail everywhere.
LARGE = np.pad(np.hstack([data.astronaut()[:400], data.coffee()]), [(0, 800), (0, 400), (0, 0)], "symmetric")


def streaked(photo, length):
    return cv2.blur(photo, (length, 1))


def defocused(photo, diameter):
    disc = np.clip(diameter / 2 + 0.5 - np.hypot(*np.mgrid[-15:16, -15:16]), 0, 1)
    return cv2.filter2D(photo, -1, disc / disc.sum())


def with_middle(surround, middle, share=0.3):
    height, width, _ = surround.shape
    y, x = np.ogrid[:height, :width]
    inside = np.hypot(y / height - 0.5, x / width - 0.5) < share
    return np.where(inside[..., None], middle, surround)


def steps_of(output):
    return [step["task"] for step in output["steps"]]


def test_the_blur_score_grows_with_the_streak_and_gives_its_length():
    sharp, *blurred = (restora.analyze(streaked(SMALL, length))["blur"] for length in (1, 7, 13, 25))
    assert sharp["score"] < 0.2
    assert (sharp["kind"], sharp["length_px"]) == ("none", 0)
    assert 0.5 < blurred[0]["score"] < blurred[1]["score"] < blurred[2]["score"] < 1
    assert [found["kind"] for found in blurred] == ["motion"] * 3
    assert [found["length_px"] for found in blurred] == pytest.approx([7, 13, 25], rel=0.25)


@pytest.mark.parametrize(
    ("blur", "kind", "size"), [(streaked, "motion", 21), (streaked, "motion", 71), (defocused, "defocus", 12)]
)
def test_a_large_photos_blur_is_measured_in_its_own_pixels(blur, kind, size):
    found = restora.analyze(blur(LARGE, size))["blur"]
    assert (found["kind"], found["length_px"]) == (kind, pytest.approx(size, rel=0.3))


def test_a_streak_too_short_for_the_small_copy_is_found_up_close():
    assert restora.analyze(streaked(LARGE, 7))["blur"]["kind"] == "motion"


def test_a_small_subject_that_moved_is_found_in_a_large_photo():
    photo = with_middle(LARGE, streaked(LARGE[::-1], 21), share=0.17)
    assert restora.analyze(photo)["blur"]["kind"] == "motion"


@pytest.mark.parametrize(
    "make",
    [
        lambda: LARGE,
        lambda: with_middle(defocused(LARGE, 14), LARGE, share=0.2),
        lambda: with_middle(streaked(SMALL, 21), SMALL),
        lambda: SMALL // 4,
        lambda: np.linspace([70, 120, 220], [170, 200, 240], 300).astype(np.uint8)[:, None].repeat(400, 1),
    ],
    ids=["sharp", "portrait", "followed subject", "dim", "sky"],
)
def test_what_is_no_fault_is_not_called_blurred(make):
    assert restora.analyze(make())["blur"]["score"] < 0.5


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 250_000, 3), (6500, 70), (700, 700, 4)])
def test_a_blank_photo_of_any_shape_needs_nothing(shape):
    assert restora.analyze(np.full(shape, 30_000, np.uint16))["steps"] == []


def test_what_is_advised_is_what_the_tasks_change():
    scene = data.stereo_motorcycle()[0][::2, ::2]
    cases = [(scene, []), (hazy(scene), ["dehaze"]), (streaked(hazy(scene), 11), ["deblur", "dehaze"])]
    for photo, steps in cases:
        assert steps_of(restora.analyze(photo)) == steps
        assert [x for x in ("deblur", "dehaze") if (getattr(restora, x)(photo) != photo).any()] == steps


def test_the_haze_score_grows_with_the_haze():
    scene = data.stereo_motorcycle()[0][::2, ::2]
    clear, mist, fog = (restora.analyze(x)["haze"]["score"] for x in (scene, hazy(scene), hazy(hazy(scene))))
    assert clear < 0.5 < mist < fog


@given(st.floats(0, 1), st.floats(0, 1), st.none() | st.floats(0, 1))
def test_the_steps_are_the_rounded_scores_from_a_half_on(blur, haze, shake):
    for scores in ((blur, haze, shake), (0.49999, 0.5, 0.49999)):
        output = output_of(Blur(scores[0], "motion", 9), *scores[1:])
        faults = {"deblur": output["blur"], "dehaze": output["haze"], "stabilize": output["shake"]}
        assert steps_of(output) == [task for task, x in faults.items() if x and x["score"] >= 0.5]
        assert (output["blur"]["kind"] == "none") == ("deblur" not in steps_of(output))


@given(st.sampled_from([BLUR_CURVE, SHAKE_CURVE]), st.floats(0, 100), st.floats(0.01, 100))
def test_a_curve_rises_through_a_half_at_one(curve, amount, more):
    assert 0 <= curve.score(amount) < curve.score(amount + more) <= 1
    assert curve.score(1) == 0.5


@given(st.integers(1, 40), st.integers(0, 100))
def test_the_chosen_windows_stand_for_all_the_detail_and_include_an_odd_one(count, seed):
    random = torch.Generator().manual_seed(seed)
    features, weights = torch.rand(count, 4, generator=random), 0.1 + torch.rand(count, generator=random)
    features[-1] += 10
    chosen, counts = representatives(features, weights, 8)
    assert len(set(chosen)) == min(count, 8)
    assert count - 1 in chosen
    assert float(counts @ weights[chosen]) == pytest.approx(float(weights.sum()), rel=1e-4)


def test_a_score_is_printed_rounded_down_and_no_further():
    printed = [str(Fault(score=score)) for score in (0, 0.29, 0.4999, 0.57, 0.58, 1)]
    assert printed == ["0.00", "0.29", "0.49", "0.57", "0.58", "1.00"]
