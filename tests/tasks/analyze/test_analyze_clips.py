from itertools import chain

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import restora
from restora.tasks.analyze.excerpts import MAX_EXCERPTS, MIN_FRAMES, sampling_for
from restora.tasks.analyze.method.tremor import tremor_px_s
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.mesh_motion import MeshMotion
from tests.clips import RATE, film, tremor, write_video
from tests.pictures import hazy
from tests.running import WAIT

SCENE = data.stereo_motorcycle()[0]
SIZE, FOCAL = (480, 160), 500


def shaken(count, pixels, scene=SCENE):
    return film(scene, tremor(count, pixels, FOCAL), SIZE, FOCAL)


def view(x, length=1):
    return cv2.blur(SCENE[170:330], (length, 1))[:, x : x + SIZE[0]]


def steps_of(output):
    return [step["task"] for step in output["steps"]]


def test_the_shake_score_grows_with_the_shake(tmp_path):
    outputs = [restora.analyze(write_video(tmp_path / f"{x}.mp4", shaken(24, x))) for x in (1e-3, 0.1, 1, 3)]
    still, slight, clear, strong = (output["shake"]["score"] for output in outputs)
    assert still < slight < 0.5 < clear < strong
    assert [steps_of(output) for output in outputs] == [[], [], ["stabilize"], ["stabilize"]]


def test_a_pan_that_starts_abruptly_and_a_cut_are_no_shake(tmp_path):
    pan = (view(6 * max(number - 12, 0)) for number in range(45))
    path = write_video(tmp_path / "a.mp4", chain(pan, [SCENE[:160, :480]] * 15))
    assert restora.analyze(path)["steps"] == []


def test_shake_in_one_part_is_noticed_unless_that_part_is_trimmed_off(tmp_path, service):
    path = write_video(tmp_path / "a.mp4", chain([view(130)] * 3 * RATE, shaken(RATE, 3)))
    for fields, steps in (({}, ["stabilize"]), ({"end_s": 1}, []), ({"start_s": 3.2}, ["stabilize"])):
        job = service.post("analyze", WAIT, video=path.read_bytes(), **fields).json()
        assert steps_of(job["output"]) == steps
    assert service.http.get(job["result_url"]).json() == job["output"]


def test_a_hazy_shaken_clip_with_smeared_frames_needs_all_three_in_order(tmp_path):
    phases = 0.9 * np.arange(24)
    places, lengths = 130 + 22 * np.sin(phases), 0.6 * 22 * 0.9 * np.abs(np.cos(phases))
    frames = (
        hazy(view(round(x), 2 * round(length / 2) + 1)) for x, length in zip(places, lengths, strict=True)
    )
    output = restora.analyze(write_video(tmp_path / "a.mp4", frames))
    assert steps_of(output) == ["deblur", "dehaze", "stabilize"]
    assert (output["blur"]["kind"], output["blur"]["length_px"]) == ("motion", pytest.approx(12, rel=0.35))


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_blank_frames_need_nothing(tmp_path, count):
    path = write_video(tmp_path / "a.mp4", [np.zeros((16, 32, 3), np.uint8)] * count)
    assert restora.analyze(path)["steps"] == []


@given(st.integers(1, 10**7), st.floats(0.1, 2000))
def test_the_frames_that_are_tracked_are_bounded(frames, rate):
    count, length, stride = sampling_for(frames, rate)
    assert 1 <= count <= MAX_EXCERPTS
    assert MIN_FRAMES <= length / stride < 100


@given(st.lists(st.floats(0, 3), min_size=30, max_size=30), st.integers(1, 28))
def test_a_move_that_only_speeds_up_has_no_tremor_even_if_a_frame_is_dropped(accelerations, dropped):
    mesh, steps = Mesh.for_aspect(2), np.where(np.arange(30) == dropped, 2, 1)
    moves = (np.cumsum(accelerations) * steps)[:, None, None, None] * np.ones((*mesh.shape, 2), np.float32)
    times = np.concatenate([[0], steps.cumsum()]) / RATE
    assert tremor_px_s(mesh, MeshMotion(moves, moves, np.ones(30)), times) < 0.1
