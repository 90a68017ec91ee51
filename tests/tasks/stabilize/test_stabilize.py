import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from restora.compute.models import load_model
from restora.model_store import ModelStore
from restora.tasks.stabilize.method import plan
from restora.tasks.stabilize.method.analysis import analyse
from restora.tasks.stabilize.method.mesh import Mesh, Sampling
from restora.tasks.stabilize.method.mesh_motion import MeshMotion
from restora.tasks.stabilize.method.plan import StabilizeOptions, plan_shot
from restora.tasks.stabilize.method.quality import geometry, steadiness
from restora.tasks.stabilize.method.render import as_stored, render
from tests.clips import RATE, TICKS, film, tremor

CPU = torch.device("cpu")
MESH, FOCAL, COUNT = Mesh(640, 240), 600, 48
SCENE = np.pad(data.gravel() // 2 + data.camera() // 2, [(0, 0), (300, 300)], mode="reflect")
ANGLES = tremor(COUNT, 2.5, FOCAL)
TIMES = np.arange(COUNT) / RATE
USUAL = StabilizeOptions(2, 0.25, False)


def shoot(angles, readout=0.0, scene=SCENE):
    return list(film(scene, angles, (640, 240), FOCAL, readout))


def panning(pixels_a_frame):
    return np.outer(np.arange(len(ANGLES)) / TICKS - COUNT / 2, [0, pixels_a_frame / FOCAL, 0])


@pytest.fixture(scope="module")
def network():
    return load_model(ModelStore(), "stabilize", CPU).network


def stabilized(network, frames, options=USUAL, of=None):
    """The motion of the result, and its plan. With `of`, those frames are warped in place of `frames`."""
    shot = plan_shot(network, MESH, analyse(frames, MESH)[0], TIMES[: len(frames)], options, CPU)
    warped = [
        render([x], warp / MESH.half, [x.shape])[0] for x, warp in zip(of or frames, shot.warps, strict=True)
    ]
    return analyse(warped, MESH)[0], shot


def jitter(measured):
    return steadiness(MESH, measured)[1]


def test_shake_goes_and_a_pan_stays(network):
    frames = shoot(ANGLES + panning(3))
    after, _ = stabilized(network, frames)
    assert jitter(after) < 0.08 * jitter(analyse(frames, MESH)[0])
    assert after.motion[..., 0].mean() == pytest.approx(-3.3, abs=0.7)


def test_the_cascade_removes_wobble_that_the_path_leaves(network):
    frames = shoot(ANGLES, readout=0.9)
    assert jitter(stabilized(network, frames)[0]) < 0.7 * jitter(stabilized(None, frames)[0])


def test_a_person_who_comes_to_fill_most_of_the_frame_is_ignored(network):
    frames, crossed = shoot(ANGLES), []
    for index, frame in enumerate(frames):
        edge = 9 * index
        crossed.append(np.hstack([data.grass()[:240, 512 - edge :], frame[:, edge:]]))
    after, _ = stabilized(network, crossed, of=frames)
    assert jitter(after) < 0.15 * jitter(analyse(frames, MESH)[0])
    assert abs(after.motion[..., 0].mean()) < 0.2


def test_lock_holds_a_drifting_camera_still(network):
    frames = shoot(ANGLES + panning(0.6))
    locked, smoothed = (
        abs(stabilized(network, frames, StabilizeOptions(1, 0.25, lock))[0].motion[..., 0].mean())
        for lock in (True, False)
    )
    assert locked < 0.04 < 0.4 < smoothed


def test_repeated_frames_cause_no_jerk(network):
    frames = shoot(panning(4))
    repeated = [frames[index * 5 // 6] for index in range(COUNT)]
    assert jitter(stabilized(network, repeated)[0]) < 0.1 * jitter(analyse(repeated, MESH)[0])


def test_a_cut_is_found_but_a_flash_is_passed_through_without_a_jump(network):
    frames = shoot(ANGLES)
    other = shoot(ANGLES, scene=cv2.cvtColor(data.coffee(), cv2.COLOR_RGB2GRAY))
    assert analyse(frames[:10] + other[10:20], MESH)[1] == [0, 10]
    frames[20:23] = [np.full_like(frames[0], 255)] * 3
    measured, starts = analyse(frames, MESH)
    assert (starts, measured.trust[19:23].max()) == ([0], 0)
    warps = plan_shot(network, MESH, measured, TIMES, USUAL, CPU).warps
    assert np.abs(np.diff(warps[19:24], axis=0)).max() < 1


def shaken(count, pixels, seed):
    rng = np.random.default_rng(seed)
    motion = (
        rng.normal(0, pixels, (count, 1, 1, 2)) + rng.normal(0, pixels / 10, (count, *MESH.shape, 2))
    ).astype(np.float32)
    return MeshMotion(motion, np.ones_like(motion), (rng.random(count) < 0.9).astype(np.float32))


@settings(max_examples=15)
@given(
    st.integers(0, 40),
    st.floats(0, 25),
    st.floats(0, 0.75),
    st.floats(0, 20),
    st.booleans(),
    st.integers(0, 99),
)
def test_no_warp_leaves_the_frame_or_crops_too_much(network, count, pixels, max_crop, smoothness, lock, seed):
    times = np.cumsum(np.random.default_rng(seed).choice([1, 1, 3], count + 1)) / RATE
    shot = plan_shot(
        network, MESH, shaken(count, pixels, seed), times, StabilizeOptions(smoothness, max_crop, lock), CPU
    )
    assert (np.abs(shot.warps) <= MESH.half + 1e-3).all()
    assert geometry(MESH, shot.warps)["cropping"] > 1 - max_crop - 0.005


def test_crop_follows_the_need_and_smoothness_the_wish(network):
    def planned(pixels, smoothness):
        return plan_shot(
            network, MESH, shaken(COUNT - 1, pixels, 0), TIMES, StabilizeOptions(smoothness, 0.5, False), CPU
        )

    assert planned(0, 2).zoom == 1 > planned(0.3, 2).zoom > 0.97 > planned(3, 2).zoom > 0.75
    brief, long = (np.abs(np.diff(planned(1, smoothness).after, axis=0)).mean() for smoothness in (0.2, 2))
    assert long < brief / 5


@pytest.mark.parametrize(
    ("rate", "count", "lock"), [(960, 40, False), (960, 3000, False), (240, 700, True), (60, 900, False)]
)
def test_a_high_frame_rate_is_smoothed_for_as_long_as_is_allowed(rate, count, lock):
    times = np.arange(count) / rate
    path = 6 * np.sin(2 * np.pi * np.outer(times, [3, 5])) + np.sin(2 * np.pi * 0.37 * rate * times)[:, None]
    motion = np.broadcast_to(np.diff(path, axis=0)[:, None, None], (count - 1, *MESH.shape, 2)).astype(
        np.float32
    )
    measured, calls = MeshMotion(motion, np.ones_like(motion), np.ones(count - 1)), []
    shot = plan_shot(None, MESH, measured, times, StabilizeOptions(20, 0.25, lock), CPU, calls.append)
    assert (np.abs(shot.warps) <= MESH.half + 1e-3).all()
    assert np.diff(shot.after[:, :2], axis=0).std() < 0.01 * np.diff(path, 2, axis=0).std()
    assert shot.after[:, :2].cumsum(0).std(0).max() < 1 or count == 40
    assert 9 < len(calls) < 300  # The solver reports at each iteration, and converges.


@settings(max_examples=8)
@given(
    st.integers(3, 300),
    st.floats(0, 9),
    st.sampled_from([90, 240, 1000]),
    st.floats(0, 20),
    st.integers(0, 99),
)
def test_no_warp_leaves_the_frame_between_the_knots(count, pixels, rate, smoothness, seed):
    times = np.cumsum(np.random.default_rng(seed).choice([0, 1, 1, 1, 400], count + 1)) / rate
    shot = plan_shot(
        None, MESH, shaken(count, pixels, seed), times, StabilizeOptions(smoothness, 0.2, False), CPU
    )
    assert (np.abs(shot.warps) <= MESH.half + 1e-3).all()


@pytest.mark.parametrize("origin", [(0, 0.5), (0.5, 0.5), (0, 0)])
def test_chroma_is_sampled_where_it_is_sited(origin):
    """Each plane holds its own samples' x, so all must agree after a zoom."""
    luma = np.tile(np.uint16(400 * np.arange(64)), (32, 1))
    chroma = np.tile(np.uint16(400 * (2 * np.arange(32) + origin[0])), (16, 1))
    planes = [luma, chroma, chroma]
    result = render(
        planes, 0.5 * MESH.vertices / MESH.half, [x.shape for x in planes], Sampling((2, 2), origin)
    )
    np.testing.assert_allclose(
        result[1][8] / 400, 31.5 + (2 * np.arange(32) + origin[0] - 31.5) / 2, atol=0.04
    )


def test_the_cascades_windows_join_without_a_seam(network, monkeypatch):
    measured, times = shaken(599, 1, 0), np.arange(600) / RATE
    joined = plan_shot(network, MESH, measured, times, USUAL, CPU).warps
    monkeypatch.setattr(plan, "CHUNK", 1000)
    assert np.abs(joined - plan_shot(network, MESH, measured, times, USUAL, CPU).warps).max() < 0.05


@pytest.mark.parametrize("turns", range(4))
def test_a_warp_does_the_same_to_a_picture_that_is_stored_turned(turns):
    upright = SCENE[:240, :640].copy()
    warp = 0.8 * MESH.vertices + np.random.default_rng(0).normal([9, -4], 2, (*MESH.shape, 2))
    stored = np.ascontiguousarray(np.rot90(upright, -turns))
    result = np.rot90(render([stored], as_stored(warp, MESH, turns), [stored.shape])[0], turns)
    assert (
        np.abs(result.astype(int) - render([upright], as_stored(warp, MESH, 0), [upright.shape])[0]).max()
        <= 1
    )
