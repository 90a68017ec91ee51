"""The batches in which dehaze, fuse and stabilize work on a GPU give what the CPU gives, and shrink when they must."""

import io

import numpy as np
import pytest
import torch
from skimage import data
from torch.nn import functional as F

from restora.compute.models import Model, load_model
from restora.compute.runtime import Runtime
from restora.engine.chain import stream_video_steps
from restora.engine.context import RunContext
from restora.engine.frames import VideoFrame
from restora.model_store import ModelStore
from restora.tasks.dehaze.method import frame
from restora.tasks.fuse.method import placement
from restora.tasks.fuse.method.placed import PlacedFrames
from restora.tasks.fuse.method.survey import survey
from restora.tasks.stabilize.method.compose import Warps
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.screen import Screen
from restora.tasks.stabilize.step import Stabilize, WarpPlan
from tests.compute.mock_gpu import CPU, GPU, MockGpu
from tests.pictures import hazy, scene
from tests.stacks import moved, sweep, terraces


@pytest.fixture(params=["mock", pytest.param("real", marks=pytest.mark.cuda)])
def gpu(request):
    if request.param == "mock":
        with MockGpu():
            yield GPU
    elif torch.cuda.is_available():
        yield GPU
    else:
        pytest.skip("no GPU")


def cramp(monkeypatch, owner, name, fits):
    """Make a function run out of memory on a GPU unless its first argument `fits`. Return what it refused."""
    function, refused = getattr(owner, name), []

    def cramped(first, *others, **options):
        if first.device.type == "cuda" and not fits(first):
            refused.append(first.shape)
            raise torch.OutOfMemoryError
        return function(first, *others, **options)

    monkeypatch.setattr(owner, name, cramped)
    return refused


@pytest.mark.parametrize(("dtype", "levels"), [(np.uint8, 1), (np.uint16, 2)])
def test_a_photo_is_dehazed_whole_or_in_the_strips_that_fit(gpu, monkeypatch, dtype, levels):
    photo = hazy(data.stereo_motorcycle()[0][::3, ::3]).astype(dtype) * dtype(np.iinfo(dtype).max // 255)
    plan = frame.plan_for(load_model(ModelStore(), "dehaze", CPU).network, photo, CPU)
    there = frame.HazePlan(plan.maps.to(gpu), plan.mean.to(gpu), plan.flat.to(gpu), plan.haze_score)
    refused = cramp(monkeypatch, frame, "change_by", lambda image: image.shape[2] < 50)
    np.testing.assert_allclose(frame.dehaze(photo, there), frame.dehaze(photo, plan).astype(int), atol=levels)
    assert [shape[2] for shape in refused] == [167, 83]


def test_frames_are_placed_in_one_batch_as_they_are_one_by_one(gpu, monkeypatch):
    motions = [(1, 0, (0, 0)), (1, 0, (0, 0)), (1.03, 1, (24, -9)), (1.01, 0, (1, 2)), (0.99, -0.5, (0, 0))]
    frames = sweep(scene(160, 200), terraces(160, 200, 5), 5, 3)
    frames = [moved(picture, *motion)[0] for picture, motion in zip(frames, motions, strict=True)]
    frames[3] = (0.85 * frames[3]).astype(np.uint8)
    stack = survey(frames, io.BytesIO(), print)
    expected = placement.place(stack, True, True, print)
    refused = cramp(monkeypatch, F, "grid_sample", lambda pictures: len(pictures) <= 2)
    found = placement.place(stack, True, True, print, gpu)
    assert [shape[0] for shape in refused] == [4]
    assert [x.matrix is None for x in found] == [True, True, False, False, False]
    for ours, theirs in zip(found[2:], expected[2:], strict=True):
        np.testing.assert_allclose(ours.matrix, theirs.matrix, atol=2e-3)
        np.testing.assert_allclose(ours.gain, theirs.gain, atol=1e-3)
    assert found[3].gain.mean() == pytest.approx(1 / 0.85, abs=0.02)


def test_a_deep_frame_with_alpha_is_moved_as_on_the_cpu(gpu):
    picture = (65535 * np.dstack([scene(90, 120), np.ones((90, 120))])).astype(np.uint16)
    picture[:30, :40, 3] = 0
    stack = survey([picture], io.BytesIO(), print)
    place = placement.Placement(np.array([[1.01, 0.02, -2.3], [-0.02, 1.01, 1.6]]), np.full((3, 2), 0.9), 3)
    found, expected = (PlacedFrames([picture], [place], stack, device).planes(0) for device in (gpu, CPU))
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours.cpu(), theirs, atol=0.01, rtol=0)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 1023)])
def test_a_clip_is_warped_in_order_in_the_batches_that_fit(gpu, monkeypatch, dtype, white):
    mesh, rng, shapes = Mesh(640, 480), np.random.default_rng(0), [(48, 64), (24, 32), (24, 32)]
    frames, warps = [], []
    for number in range(21):
        picture = (white * np.roll(scene(49, 65), 3 * number, 1)).astype(dtype)
        warps.append(0.9 * mesh.vertices + rng.normal(0, 9, 2))
        frames.append(VideoFrame([picture[..., 0], picture[::2, ::2, 1], picture[::2, ::2, 2]], number, 0))
    plan = WarpPlan(Warps(Screen((49, 65), 0, 4 / 3), np.array(warps), np.arange(21) % 5 > 0), None, None, [])

    def warped_on(device):
        runtime = Runtime(device)
        step = Stabilize(None, RunContext(runtime, Model(None, None, device), None))
        return stream_video_steps([(step, plan)], frames, 48 * 64, runtime)

    refused = cramp(monkeypatch, F, "grid_sample", lambda pictures: len(pictures) <= 7)
    with warped_on(gpu) as found, warped_on(CPU) as expected:
        for source, (given, result), (_, wanted) in zip(frames, found, expected, strict=True):
            ours, theirs = result.planes, wanted.planes
            assert given is source
            assert [(plane.shape, plane.dtype) for plane in ours] == [(shape, dtype) for shape in shapes]
            for plane, other in zip(ours, theirs, strict=True):
                np.testing.assert_allclose(plane, other.astype(int), atol=white / 100)
    assert [shape[0] for shape in refused] == [12]
