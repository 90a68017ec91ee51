"""Deblurring a clip."""

import av
import cv2
import numpy as np
import pytest
import torch

from restora.local import LocalRunner
from restora.media.gyro.log import GyroLog
from restora.media.image.picture import Picture
from restora.media.video.colour import VideoColour
from restora.service.settings import Settings
from restora.tasks.deblur.method.video import burst
from restora.tasks.deblur.method.video.streaks import blur_score, lengths_of, run_lengths
from restora.tasks.deblur.method.video.windows import Windows
from restora.tasks.deblur.spec import DEBLUR
from restora.tasks.deblur.video_spec import DeblurVideoOutput
from restora.tasks.stabilize.method.analysis import analyse
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.tracking import proxy_from
from tests.clips import write_video
from tests.tasks.deblur.shaken import COUNT, HEIGHT, SCENES, WIDTH, deblur, filmed, gains, sway, truth


@pytest.fixture(scope="module")
def plain():
    return deblur(filmed())


def test_blurred_frames_gain_and_none_loses(plain):
    gained = gains(plain.lumas, filmed(), truth())
    assert gained.mean() > 11
    assert gained.min() >= 0
    assert plain.output["shots"][0]["shutter"] == pytest.approx(0.8, abs=0.12)


def test_sharpness_no_longer_pulses(plain):
    before, after = (
        np.log([cv2.Laplacian(np.float32(x), -1).std() for x in clip]) for clip in (filmed(), plain.lumas)
    )
    assert after.std() < 0.4 * before.std()


def test_the_chroma_is_deblurred_too(plain):
    sharp = [cv2.resize(x, None, None, 0.5, 0.5, cv2.INTER_AREA) for x in truth()]
    after, before = ([frame.planes[1] for frame in frames] for frames in (plain.after, plain.before))
    assert gains(after, before, sharp).mean() > 4


def test_a_sharp_frame_is_passed_on_untouched():
    result = deblur(filmed(0.5))
    assert result.after[3] is result.before[3]
    assert result.after[1] is not result.before[1]


@pytest.mark.parametrize(
    "lumas",
    [truth(), filmed()[:1], filmed()[[1] * 5], np.full((4, 18, 16), 90, np.uint8)],
    ids=["shaken but sharp", "one frame", "still", "blank and tiny"],
)
def test_a_clip_with_no_motion_blur_is_left_unchanged(lumas):
    assert deblur(lumas, render=False).output["unchanged"]["code"] == "sharp"


def test_blur_is_found_in_a_clip_that_was_stabilized_before():
    """Each frame is moved back to where the first was, so the path says nothing."""
    moves = [np.array([[1, 0, x], [0, 1, y]]) for x, y in (sway(n) - sway(3) for n in range(COUNT))]
    before, sharp = (
        np.array(
            [
                cv2.warpAffine(x, move, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC)[12:-12, 24:-24]
                for x, move in zip(clip, moves, strict=True)
            ]
        )
        for clip in (filmed(), truth())
    )
    gained = gains(deblur(before).lumas, before, sharp)
    assert gained.mean() > 11
    assert gained.min() > -0.5


def test_a_thing_that_crosses_the_scene_leaves_no_ghost():
    lumas = filmed().copy()
    for number, luma in enumerate(lumas):
        luma[50:80, 10 + 30 * number : 24 + 30 * number] = 235
    result = deblur(lumas).lumas
    for number in range(COUNT):
        elsewhere = np.abs(np.arange(WIDTH) - 17 - 30 * number) > 14
        assert (result[number] - truth()[number])[45:85, elsewhere].max() < 45
        assert np.abs(result[number, 52:78, 12 + 30 * number : 22 + 30 * number] - 235).mean() < 5


def test_a_subject_that_the_camera_follows_is_not_harmed():
    lumas, subject = filmed().copy(), np.rint(255 * SCENES[1][100:170, 100:170])
    places = [np.s_[n, 35 + n % 2 : 105 + n % 2, 100 + n : 170 + n] for n in range(COUNT)]
    for place in places:
        lumas[place] = subject
    result = deblur(lumas).lumas
    errors = [np.sqrt(np.square(result[place] - subject)[4:-4, 4:-4].mean()) for place in places]
    assert max(errors) < 3.5
    assert gains(result, lumas, truth(), np.s_[8:-8, 200:-8]).mean() > 4


def test_nothing_is_borrowed_across_a_cut():
    first = filmed()[:6]
    results = [
        deblur(np.concatenate([first, second[:6]])) for second in (filmed(scene=1), filmed(0, scene=1))
    ]
    assert [shot["first_frame"] for shot in results[0].output["shots"]] == [0, 6]
    assert np.array_equal(results[0].lumas[:6], results[1].lumas[:6])
    assert [shot["deblurred_frames"] > 0 for shot in results[1].output["shots"]] == [True, False]


def test_bars_and_a_caption_stay_as_they_are():
    lumas, stamp = filmed(count=20).copy(), np.zeros((HEIGHT, WIDTH), np.uint8)
    cv2.putText(stamp, "CAM 2 2026", (20, 40), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
    lumas[:, stamp > 127] = 235
    boxed = np.pad(lumas, ((0, 0), (20, 20), (0, 0)), constant_values=16)
    result = deblur(boxed).lumas
    assert (result[:, :20] == 16).all()
    assert (result[:, -20:] == 16).all()
    assert np.abs(result - boxed)[:, 20:-20][:, stamp > 127].max() <= 2
    assert gains(result[:, 20:-20], lumas, truth(20), np.s_[64:-8, 8:-8]).mean() > 4.5


@pytest.mark.parametrize(
    ("colour", "turns"),
    [
        (VideoColour(bits=10, subsampling=(2, 1), transfer=18), 1),
        (VideoColour(bits=10, subsampling=(1, 1), transfer=16, full_range=True), 2),
    ],
)
def test_every_layout_is_deblurred_within_the_mask_alone(colour, turns):
    white, alpha = np.zeros((HEIGHT, WIDTH, 1), np.uint8), colour.subsampling == (1, 1)
    white[:100, :200] = 255
    result = deblur(filmed()[:6], {"mask": Picture(white)}, colour, alpha, turns)
    assert gains(result.lumas, filmed()[:6], truth()[:6], np.s_[8:100, 8:200]).mean() > 4
    assert np.array_equal(result.lumas[:, white[..., 0] == 0], filmed()[:6, white[..., 0] == 0])
    for before, after in zip(result.before, result.after, strict=True):
        assert [(x.shape, x.dtype) for x in after.planes] == [(x.shape, x.dtype) for x in before.planes]
        assert not alpha or np.array_equal(after.planes[3], before.planes[3])


def test_a_black_mask_leaves_the_clip_unchanged():
    mask = Picture(np.zeros((HEIGHT, WIDTH, 1), np.uint8))
    assert deblur(filmed()[:4], {"mask": mask}, render=False).output["unchanged"]["code"] == "empty_mask"


def test_a_large_frame_takes_its_finest_detail_from_a_sharper_neighbour(monkeypatch):
    monkeypatch.setattr(burst, "MAX_PIXELS", WIDTH * HEIGHT // 4)
    with_detail = gains(deblur(filmed()[:6]).lumas, filmed()[:6], truth()[:6])
    monkeypatch.setattr("restora.tasks.deblur.method.video.frame.MAX_SCALE_FOR_DETAIL", 0)
    without = gains(deblur(filmed()[:6]).lumas, filmed()[:6], truth()[:6])
    assert with_detail.mean() > without.mean() + 0.5


def test_a_file_is_deblurred_across_its_segments_and_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("restora.tasks.deblur.video_survey.BLOCK", 9)
    source = write_video(tmp_path / "in.mp4", np.stack([filmed(count=17)] * 3, -1), options={"crf": "12"})
    outcome = LocalRunner(Settings(segment_frames=16)).run(DEBLUR, {"video": [source]}, {}, tmp_path)
    after, before = (
        [frame.to_ndarray(format="rgb24")[..., 1] for frame in av.open(path).decode(video=0)]
        for path in (outcome.result.path, source)
    )
    gained = gains(after, before, truth(17))
    assert gained.min() > -0.5
    assert gained[10:].mean() > 4.5
    assert DeblurVideoOutput(**outcome.output).blur.length_px == pytest.approx(6, abs=1.5)


@pytest.mark.parametrize(("shutter", "advised"), [(0, False), (0.1, False), (0.6, True)])
def test_a_repair_is_advised_only_where_the_step_acts(shutter, advised):
    mesh = Mesh.for_aspect(WIDTH / HEIGHT)
    proxies = [proxy_from(luma, mesh, 0) for luma in filmed(shutter)]
    assert (blur_score(run_lengths(proxies, mesh, analyse(proxies, mesh)[0])) >= 0.5) == advised
    assert (deblur(filmed(shutter), render=False).output["unchanged"] is None) == advised


@pytest.mark.parametrize("seed", range(4))
def test_windows_blur_a_picture_as_its_streak_does(seed):
    rng = np.random.default_rng(seed)
    shape, streak = tuple(rng.integers(70, 150, 2).tolist()), rng.uniform(-10, 10, 2)
    picture, windows = SCENES[0][: shape[0], : shape[1]], Windows(shape, 64, torch.device("cpu"))
    spectra = windows.spectra(torch.from_numpy(picture)[None])
    assert np.allclose(windows.planes(spectra, torch.ones(spectra.shape[1:]))[0], picture, atol=1e-5)

    streaks = torch.tensor(streak).float().expand(windows.rows, windows.columns, 2)
    moves = [np.column_stack([np.eye(2), share * streak]) for share in (np.arange(32) - 15.5) / 32]
    expected = np.mean([cv2.warpAffine(picture, x, shape[::-1], flags=cv2.INTER_LANCZOS4) for x in moves], 0)
    blurred = windows.planes(spectra, windows.blur(streaks, 0 * streaks, 14))[0].numpy()
    assert np.abs(blurred - expected)[10:-10, 10:-10].max() < 0.005


def test_a_gyro_log_gives_the_speed_within_each_exposure():
    """A tremor of 11 Hz is too fast for a path through 30 frames a second."""

    def tremor(moment):
        return sway(moment) / 3 + np.array([2.5 * np.sin(2.3 * moment), 2 * np.cos(2.4 * moment)])

    ticks = np.arange(-2, 26, 1 / 16)
    x, y = np.transpose([tremor(tick) for tick in ticks]) / 400
    log = GyroLog(ticks / 30, np.gradient(np.column_stack([-y, x, 0 * x]), ticks / 30, axis=0), True)
    true = np.array([2 * np.linalg.norm(tremor(n + 0.3) - tremor(n - 0.3)) for n in range(24)])
    alone, helped = (deblur(filmed(0.6, 24, path=tremor), x, render=False) for x in ({}, {"gyro": log}))
    errors = [np.abs(lengths_of(x.plan.blur.streaks) - true).mean() for x in (alone, helped)]
    assert helped.output["gyro"]["used"]
    assert errors[1] < 0.95 * errors[0]
    assert 0.55 < helped.output["shots"][0]["shutter"] < alone.output["shots"][0]["shutter"] - 0.05
