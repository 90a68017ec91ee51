"""The steps of a chain analyse a clip side by side, on one decoding."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from restora.compute.runtime import Runtime
from restora.engine.checkpoints import FolderCheckpoints
from restora.engine.context import RunContext, ignore_progress
from restora.engine.file_clip import FileClip
from restora.engine.frames import Frames
from restora.limits import Limits
from restora.media.video.seeking import VideoFile
from tests.clips import numbered_frames, write_video
from tests.engine.video_runs import Keep, run

COUNT, SEGMENT = 30, 12


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "a.mp4", numbered_frames(COUNT))


class CountedVideo(VideoFile):
    decoded = 0

    def frames(self, *start):
        for frame in super().frames(*start):
            self.decoded += 1
            yield frame


def opened(path, folder):
    video, checkpoints = CountedVideo(path, "video", Limits()), FolderCheckpoints(folder)
    context = RunContext(Runtime(torch.device("cpu")), None, Limits(), checkpoints=checkpoints)
    return FileClip(video, video.working_format(), SEGMENT, checkpoints, ignore_progress), context


def scanned(clip, context, name):
    def measure(frames, before):
        return {"sums": [frame.luma().sum() for frame in frames][:SEGMENT]}

    return np.concatenate([part["sums"] for part in clip.scan(context, name, measure, ignore_progress)])


@given(st.lists(st.integers(0, 2), min_size=2, max_size=4), st.sets(st.sampled_from([0, SEGMENT])))
def test_each_pass_is_decoded_once_however_many_steps_make_it(path, tmp_path_factory, passes, saved):
    clip, context = opened(path, folder := tmp_path_factory.mktemp("passes"))
    expected = scanned(clip, context, "0-0")
    for file in folder.iterdir():  # The first step resumes from these segments.
        if int(file.stem.rpartition("-")[2]) not in saved:
            file.unlink()
    clip.video.decoded = 0

    def analysis(step):
        return lambda: [scanned(clip, context, f"{step}-{index}") for index in range(passes[step])]

    found = clip.side_by_side([analysis(step) for step in range(len(passes))])
    assert [len(each) for each in found] == passes
    assert all(np.array_equal(sums, expected) for each in found for sums in each)
    assert clip.video.decoded <= max(passes) * COUNT + len(saved)


def test_what_two_steps_share_is_found_once_beside_a_third(path, tmp_path):
    (clip, context), calls = opened(path, tmp_path), []

    def sharing(position):
        def find(shared):
            calls.append(shared.position)
            return scanned(clip, shared, "tracks")

        return lambda: clip.shared("tracks", replace(context, position=position), find)

    first, own, second = clip.side_by_side([sharing(1), lambda: scanned(clip, context, "own"), sharing(3)])
    assert first is second
    np.testing.assert_array_equal(first, own)
    assert (calls, clip.video.decoded) == ([0], COUNT)


@pytest.mark.parametrize("at", [0, 5, SEGMENT + 1])
def test_a_step_that_fails_stops_the_others_and_its_error_is_raised(path, tmp_path, at):
    clip, context = opened(path, tmp_path)

    def measure(frames, before):
        return {"x": [1 / (frame.number - at) for frame in frames]}

    def failing():
        return clip.shared("x", context, lambda shared: clip.scan(shared, "x", measure, ignore_progress))

    with pytest.raises(ZeroDivisionError):
        clip.side_by_side([lambda: scanned(clip, context, "own"), failing, failing])
    assert clip.video.decoded < COUNT


def test_excerpts_are_spread_over_a_long_clip_and_cover_a_short_one(path, tmp_path):
    long = write_video(tmp_path / "long.mp4", numbered_frames(500), options={"g": "25"})
    for source, numbers in (
        (long, [range(115, 135), range(365, 385)]),
        (path, [range(20), range(20, COUNT)]),
    ):
        clip, _ = opened(source, tmp_path)
        times = [[frame.converted().time for frame in excerpt] for excerpt in clip.excerpts(2, 20)]
        assert [[round(time * clip.frame_rate) for time in run] for run in times] == list(map(list, numbers))


class Darken(Keep):
    def apply(self, frames, plan):
        return Frames([replace(x, planes=[x.planes[0] - 10, *x.planes[1:]]) for x in frames])


def test_the_driver_compares_with_a_reference_unless_a_step_does(tmp_path):
    grey = [frame // 2 + 64 for frame in numbered_frames(COUNT)]
    source = write_video(tmp_path / "grey.mp4", grey)
    metrics = run(source, Darken, reference=source).metrics
    assert metrics["psnr"] == pytest.approx(20 * np.log10(219 / 10), abs=0.01)
    assert (metrics["input_psnr"], metrics["input_ssim"]) == (100, 1)
    assert 0.9 < metrics["ssim"] < 1
