"""Stabilizing in segments, stopped and started again in one process."""

from itertools import accumulate, cycle, islice

import av
import numpy as np
import pytest
import torch
from skimage import data

from restora.compute.models import load_model
from restora.compute.runtime import Runtime
from restora.engine.checkpoints import FolderCheckpoints
from restora.engine.request import Destination, StepRequest
from restora.engine.runner import Engine
from restora.errors import LimitError, StorageError
from restora.limits import Limits
from restora.media.upload import Upload
from restora.media.video import seeking as clips
from restora.media.video.encoding import Encoding
from restora.media.video.seeking import SeekPoint, VideoFile
from restora.model_store import ModelStore
from restora.tasks.registry import TASKS
from restora.tasks.stabilize.spec import StabilizeParams
from tests.clips import film, tremor, write_video

FRAMES = list(film(data.astronaut(), tremor(49, 2, 300), (160, 96), 300))
UNEVEN = list(accumulate(islice(cycle([1, 1, 1, 9, 1, 1, 14]), 49)))
KINDS = {
    "B-frames and PCM": {"name": "in.mov", "sound": "pcm_s16le", "options": {"g": "10"}},
    "variable rate": {"name": "in.mp4", "stamps": UNEVEN, "options": {"g": "10"}},
    "10 bits": {"name": "in.mp4", "codec": "libx265", "pix_fmt": "yuv420p10le"},
    "WebM": {"name": "in.webm", "codec": "libvpx-vp9", "sound": "libopus"},
    "transport stream": {"name": "in.ts", "options": {"g": "10"}},
}


@pytest.fixture(scope="module")
def model():
    return load_model(ModelStore(), "stabilize", torch.device("cpu"))


def stabilize(model, video, folder, progress=lambda share: None, size=16):
    folder.mkdir(exist_ok=True)
    uploads = {"video": [video if isinstance(video, Upload) else Upload(video, "")]}
    request = StepRequest(TASKS["stabilize"], StabilizeParams(), uploads)
    destination = Destination(folder, FolderCheckpoints(folder), progress)
    return Engine(Runtime(model.device), Limits(), size).run([request], destination, [model])


def times_of(path):
    with av.open(path) as container:
        times = np.array([frame.time for frame in container.decode(video=0)])
    return (times - times[0]).round(3).tolist()


def pictures_of(path):
    with av.open(path) as container:
        return np.array([frame.to_ndarray(format="gray") for frame in container.decode(video=0)], int)


def test_a_join_shows_no_more_than_the_key_frame_that_would_be_there_anyway(model, tmp_path):
    video = write_video(tmp_path / "in.mp4", film(data.astronaut(), tremor(300, 2, 300), (160, 96), 300))
    whole, joined = (
        pictures_of(stabilize(model, video, tmp_path / str(size), size=size).result.path)
        for size in (300, 250)
    )
    assert np.abs(joined[250] - joined[249]).mean() < 1.15 * np.abs(whole[250] - whole[249]).mean()
    assert abs(joined[250].mean() - joined[249].mean()) < 0.5


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_that_is_stopped_again_and_again_gives_the_same_video(model, tmp_path, kind):
    options = dict(KINDS[kind])
    video = write_video(tmp_path / options.pop("name"), FRAMES, **options)
    whole = stabilize(model, video, tmp_path / "whole")
    for limit in (0.12, 0.2, 0.6, 0.9):

        def stop(share, limit=limit):
            if share > limit:
                raise InterruptedError

        with pytest.raises(InterruptedError):
            stabilize(model, video, tmp_path / "parts", stop)
    next((tmp_path / "parts").glob("*frames-16-*")).unlink()
    resumed = stabilize(model, video, tmp_path / "parts", size=30)
    errors = np.abs(pictures_of(resumed.result.path) - pictures_of(whole.result.path)).mean((1, 2))
    assert errors.max() < 2  # The encoders do not repeat themselves to the bit.
    assert (resumed.metrics, resumed.output) == (whole.metrics, whole.output)
    assert times_of(whole.result.path) == times_of(video)


def test_a_marked_frame_is_found_by_seeking_and_a_false_mark_by_counting(tmp_path, monkeypatch):
    clip = VideoFile(write_video(tmp_path / "in.mp4", FRAMES * 4, options={"g": "10"}), "video", Limits())
    marks, decoded, decode = [SeekPoint.of(*pair) for pair in enumerate(clip.frames())], [], clips.decode
    monkeypatch.setattr(clips, "decode", lambda *a, **k: (decoded.append(x) or x for x in decode(*a, **k)))
    assert [SeekPoint.of(*pair) for pair in enumerate(clip.frames(marks[180]), 180)] == marks[180:]
    assert len(decoded) < 70
    assert SeekPoint.of(180, next(clip.frames(marks[100]._replace(number=180, checksum=1)))) == marks[180]


@pytest.mark.parametrize("reads", [1, 4, 9, 14])
def test_storage_that_fails_under_the_decoder_is_not_blamed_on_the_video(model, tmp_path, reads):
    path, left = write_video(tmp_path / "in.mp4", FRAMES * 4, sound="aac"), iter(range(reads))

    class Failing:
        def open(self, mode):
            file = path.open(mode)
            read = file.read

            def read_or_fail(size):
                if next(left, None) is None:
                    raise StorageError
                return read(size)

            file.read = read_or_fail
            return file

    with pytest.raises(StorageError):
        stabilize(model, Upload(path, "", Failing()), tmp_path / "out")


def test_a_video_that_is_longer_than_its_header_says_meets_the_limit(tmp_path):
    with av.open(write_video(tmp_path / "in.mp4", FRAMES * 2)) as container, pytest.raises(LimitError):
        list(clips.decode(container, "video", Limits(max_video_s=2)))


@pytest.mark.parametrize(
    ("gpu_index", "expected"), [(None, [("libx264", None)]), (99, [("h264_nvenc", "99"), ("libx264", None)])]
)
def test_only_the_workers_own_gpu_is_asked_to_encode_and_else_software_does(
    tmp_path, monkeypatch, gpu_index, expected
):
    tried, opened = [], Encoding.opened

    def note_and_open(encoding):
        tried.append((encoding.encoder_name, encoding.settings.get("gpu")))
        return opened(encoding)

    monkeypatch.setattr(Encoding, "opened", note_and_open)
    clip = VideoFile(write_video(tmp_path / "in.mp4", FRAMES[:2]), "video", Limits())
    Encoding(clip, clip.working_format(), 18, gpu_index=gpu_index)
    assert tried == expected
