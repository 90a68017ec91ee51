from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
import torch
from skimage import data

import restora
from restora.compute.metrics import psnr
from restora.compute.models import load_model
from restora.compute.runtime import Runtime
from restora.engine.checkpoints import FolderCheckpoints
from restora.engine.clip import MemoryClip
from restora.engine.context import RunContext
from restora.engine.frames import Frames, VideoFrame
from restora.limits import Limits
from restora.media.image.colour.curves import HDR_CURVES, HLG, PQ
from restora.media.video.colour import VideoColour
from restora.model_store import ModelStore
from restora.tasks.dehaze.method.frame import dehaze, plan_for
from restora.tasks.dehaze.method.keyframes import steady_levels
from restora.tasks.dehaze.spec import DehazeVideoParams
from restora.tasks.dehaze.video_step import DehazeVideo
from tests.clips import write_video
from tests.pictures import encode, hazy, to_bytes

CPU = torch.device("cpu")
WHOLE = data.stereo_motorcycle()[0][:496, :736]
CLEAR = WHOLE[::4, ::4]
HAZY = hazy(CLEAR)
FULL = VideoColour(subsampling=(1, 1), full_range=True, matrix=6)  # What OpenCV's YCrCb is.


@pytest.fixture(scope="module")
def model():
    return load_model(ModelStore(), "dehaze", CPU)


class SegmentedClip(MemoryClip):
    def scan(self, context, name, measure, progress):
        parts = []
        for start in range(0, len(self.frames), 5):
            parts.append(measure(iter(self.frames[start : start + 6]), parts[-1] if parts else None))
        return parts


@pytest.fixture
def restore(model, tmp_path_factory):
    def restore(frames, clip=MemoryClip, saved=False, **options):
        checkpoints = FolderCheckpoints(tmp_path_factory.mktemp("saved")) if saved else None
        context = RunContext(Runtime(CPU, ModelStore()), model, Limits(), checkpoints=checkpoints)
        step = DehazeVideo(DehazeVideoParams(**options), context)
        plan = step.analyse(clip(frames))
        assert bool(plan.store.unsaved) != saved
        return list(step.apply(Frames(frames), plan))

    return restore


def frame_of(rgb, number=0, colour=FULL):
    """`rgb` is from 0 to 255."""
    y, cr, cb = cv2.split(cv2.cvtColor(np.float32(rgb / 255), cv2.COLOR_RGB2YCrCb))
    span, (across, down) = colour.white if colour.full_range else 224 << colour.bits - 8, colour.subsampling
    chroma = (cv2.resize(x, None, fx=1 / across, fy=1 / down, interpolation=cv2.INTER_AREA) for x in (cb, cr))
    planes = [colour.black + y * (colour.white - colour.black)]
    planes += [2 ** (colour.bits - 1) + (x - 0.5) * span for x in chroma]
    dtype = np.uint8 if colour.bits == 8 else np.uint16
    return VideoFrame([x.round().astype(dtype) for x in planes], number, number / 30, colour=colour)


def frames_of(pictures):
    return [frame_of(picture, number) for number, picture in enumerate(pictures)]


def luma_of(frame):
    return to_bytes(
        (frame.luma()[..., None] - np.float32(frame.colour.black)) / (frame.colour.white - frame.colour.black)
    )


def rgb_of(frame):
    return cv2.cvtColor(np.dstack([frame.planes[i] for i in (0, 2, 1)]), cv2.COLOR_YCrCb2RGB)


def test_a_reduced_frame_gets_the_look_and_the_detail_of_a_photo(restore, model):
    photo = hazy(WHOLE)
    assert (
        psnr(
            rgb_of(restore(frames_of([photo]))[0]),
            dehaze(photo, plan_for(model.network, photo, CPU, mirror=False)),
        )
        > 35
    )


@pytest.mark.parametrize("clip", [MemoryClip, SegmentedClip])
def test_the_look_follows_a_pan_and_is_steady(restore, clip):
    results = restore(
        frames_of([HAZY[:, 2 * n : 2 * n + 140] for n in range(16)]), clip, clip is SegmentedClip
    )
    shared = np.array([rgb_of(frame)[:, 32 - 2 * n : 140 - 2 * n] for n, frame in enumerate(results)])
    assert min(psnr(x, CLEAR[:, 32:140]) for x in shared) > psnr(HAZY[:, 32:140], CLEAR[:, 32:140]) + 6
    assert min(map(psnr, shared, shared[1:])) > 42
    assert np.abs(np.diff(shared.mean((1, 2, 3)), 2)).max() < 0.5


@pytest.mark.parametrize("cut", [4, 5])
def test_a_shot_starts_afresh_and_a_clear_one_is_untouched(restore, cut):
    other = hazy(cv2.resize(data.coffee(), CLEAR.shape[1::-1]), (0.5, 0.6, 0.7))
    frames = frames_of([HAZY] * cut + [other] * 3 + [CLEAR] * 3)
    results = restore(frames, SegmentedClip, saved=True)
    for number, picture in ((cut - 1, HAZY), (cut, other), (cut + 2, other)):
        assert psnr(rgb_of(results[number]), rgb_of(restore(frames_of([picture]))[0])) > 48
    np.testing.assert_array_equal(results[cut + 3].planes, frames[cut + 3].planes)


@pytest.mark.parametrize("wobble", [(2.0, 2.0, 2.0), (-2.0, 0.0, 2.0)])
def test_the_inputs_flicker_in_brightness_or_colour_is_removed(restore, wobble):
    results = restore(
        frames_of([HAZY + number % 2 * np.array(wobble) for number in range(12)]), SegmentedClip
    )
    means = [[plane.mean() for plane in frame.planes] for frame in results[3:-3]]
    assert np.abs(np.diff(means, axis=0)).max() < 0.4


def test_one_misjudged_keyframe_changes_nothing():
    scores = np.array([0.1] * 4 + [0.9] + [0.1] * 4 + [0.9] * 4 + [0.2] + [0.9] * 4)
    starts = np.arange(18) % 9 == 0
    np.testing.assert_allclose(steady_levels(scores, starts), [0] * 9 + [1] * 9)


@pytest.mark.parametrize(("bits", "subsampling", "turns"), [(8, (2, 2), 1), (10, (2, 1), 0), (10, (2, 2), 3)])
def test_the_look_does_not_depend_on_how_a_frame_is_stored(restore, bits, subsampling, turns):
    frame = frame_of(np.rot90(HAZY, -turns), colour=VideoColour(bits, subsampling, matrix=6))
    (result,), (expected,) = restore([replace(frame, turns=turns)]), restore(frames_of([HAZY]))
    assert [(x.shape, x.dtype) for x in result.planes] == [(x.shape, x.dtype) for x in frame.planes]
    assert psnr(np.rot90(luma_of(result), turns), luma_of(expected)) > 32


def hdr_frame(light, transfer, number=0):
    levels, colour = np.linspace(0, 1, 4096), VideoColour(10, matrix=6, transfer=transfer)
    return frame_of(255 * np.interp(light, HDR_CURVES[transfer](levels), levels), number, colour)


@pytest.mark.parametrize("transfer", [PQ, HLG])
@pytest.mark.parametrize("white", [1, 3])
def test_hdr_is_judged_and_dehazed_as_it_is_shown(restore, transfer, white):
    clear, foggy = (hdr_frame(white * (x / 255) ** 2.2, transfer) for x in (CLEAR, HAZY))
    np.testing.assert_array_equal(restore([clear])[0].luma(), clear.luma())
    assert psnr(luma_of(restore([foggy])[0]), luma_of(clear)) > psnr(luma_of(foggy), luma_of(clear)) + 9


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_a_lamp_that_lights_up_in_hdr_stays_bright_and_leaves_the_rest_as_it_was(restore, transfer):
    dark = (HAZY / 255) ** 2.2
    lit = dark.copy()
    lit[:24, :32] = 4
    frames = [hdr_frame(lit if number >= 20 else dark, transfer, number) for number in range(60)]
    results = [luma_of(frame) for frame in restore(frames)]
    assert results[-1][4:20, 4:28].min() > luma_of(hdr_frame(0 * lit + 2.5, transfer)).max()
    assert results[-1][60:].mean() == pytest.approx(results[0][60:].mean(), abs=4)


@pytest.mark.parametrize(("down", "across"), [(20, 0), (0, 160), (10, 30)])
def test_black_bars_hide_no_haze_and_stay_black(restore, down, across):
    bars, colour = ((down, down), (across, across), (0, 0)), VideoColour(matrix=6)
    boxed, bare = (restore([frame_of(x, colour=colour)])[0] for x in (np.pad(HAZY, bars), HAZY))
    np.testing.assert_array_equal(luma_of(boxed), np.pad(luma_of(bare), bars))


@pytest.mark.parametrize("size", [(2, 2), (185, 3), (3, 125), (185, 125)])
def test_frames_of_odd_and_thin_sizes_come_out_even(restore, size):
    luma = cv2.resize(HAZY[..., 1], size)
    chroma = np.full([-(-side // 2) for side in luma.shape], 128, np.uint8)
    frames = [VideoFrame([luma, chroma, chroma], number, number / 30) for number in range(3)]
    assert [plane.shape for plane in restore(frames)[1].planes] == frames[1].even_shapes


def test_strength_scales_the_change(restore):
    frames = frames_of([HAZY])
    half, full = (restore(frames, strength=strength)[0].luma() for strength in (0.5, 1))
    np.testing.assert_allclose(half, frames[0].luma() / 2 + full / 2, atol=1.1)


def test_a_turned_file_is_dehazed_where_its_mask_is_white(tmp_path):
    source = write_video(tmp_path / "in.mp4", [np.rot90(HAZY, -1)] * 4, rotation=90)
    (mask := tmp_path / "mask.png").write_bytes(encode(to_bytes(np.indices(HAZY.shape[:2])[1] < 92)))
    output = restora.dehaze(source, tmp_path / "out.mp4", mask=mask, quality=100)
    assert (output["haze_found"], output["frames"]) == (True, 4)
    with av.open(source) as first, av.open(tmp_path / "out.mp4") as second:
        before, after = (
            np.rot90(next(x.decode(video=0)).to_ndarray(format="rgb24")) for x in (first, second)
        )
    assert psnr(after[:, :88], CLEAR[:, :88]) > psnr(before[:, :88], CLEAR[:, :88]) + 5
    assert psnr(after[:, 96:], before[:, 96:]) > 40


def test_a_clear_clip_is_left_unchanged(tmp_path):
    source = write_video(tmp_path / "in.mp4", [CLEAR] * 4)
    assert restora.dehaze(source, tmp_path / "out.mp4")["unchanged"]["code"] == "clear"
