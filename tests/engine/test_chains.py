"""Steps run one after another in memory, with one decoding and one encoding."""

import tempfile
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import pyvips

import restora
from restora.engine import image_driver
from restora.engine.checkpoints import FolderCheckpoints
from restora.engine.frames import Frames
from restora.engine.request import Destination, StepRequest
from restora.engine.step import VideoStep
from restora.local import LocalRunner
from restora.service.settings import Settings
from restora.tasks.dehaze import step as dehaze_step
from restora.tasks.registry import TASKS
from restora.tasks.video_params import VideoParams
from tests.pictures import blurred_pair, decode, encode, hazy

SHAKY = Path(__file__).parents[2] / "samples/shaky.mp4"
MOTION = {"shift": [9, 0]}
PHOTO = hazy(blurred_pair(192, 256, shift=(9, 0))[0])


@pytest.fixture(scope="module")
def runner():
    return LocalRunner(Settings(device="cpu"))


def test_two_image_steps_give_what_they_give_one_by_one_with_one_encoding(runner, tmp_path, monkeypatch):
    (source := tmp_path / "in.png").write_bytes(encode(PHOTO))
    chain = [
        runner.request(TASKS["deblur"], {"image": [source]}, {"motion": MOTION}),
        StepRequest(TASKS["dehaze"], TASKS["dehaze"].params(), {}),
    ]
    written, shares, write = [], [], image_driver.write_image
    monkeypatch.setattr(image_driver, "write_image", lambda *given: written.append(given[1]) or write(*given))
    outcome = runner.engine.run(chain, Destination(tmp_path, FolderCheckpoints(tmp_path), shares.append))

    deblurred = restora.deblur(PHOTO, motion=MOTION)
    expected = restora.dehaze(deblurred)
    assert not np.array_equal(expected, deblurred)
    np.testing.assert_array_equal(decode(outcome.result.path.read_bytes()), expected)
    np.testing.assert_array_equal(runner.engine.run_in_memory(chain)[0].pixels, expected)
    assert written == [outcome.result.path]
    assert outcome.output.keys() >= {"motion", "haze_found"}
    assert outcome.artifacts.keys() == {"motion", "weights", "transmission"}
    assert shares == sorted(shares)


def test_an_array_is_dehazed_with_no_file_and_no_chart(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("This was not asked for.")

    expected = restora.dehaze(PHOTO)  # The first call reads the model's file.
    for owner, name in (
        (Path, "open"),
        (tempfile, "mkdtemp"),
        (pyvips.Source, "new_from_file"),
        (pyvips.Target, "new_to_file"),
        (dehaze_step, "draw_weights"),
        (dehaze_step, "draw_transmission"),
    ):
        monkeypatch.setattr(owner, name, refuse)
    result = restora.dehaze(PHOTO)
    monkeypatch.undo()
    np.testing.assert_array_equal(result, expected)


class Invert(VideoStep):
    def analyse(self, source):
        return None

    def apply(self, frames, plan):
        return Frames([replace(frame, planes=[255 - plane for plane in frame.planes]) for frame in frames])


@pytest.mark.parametrize("steadied", [False, True])
def test_a_video_step_that_scans_nothing_runs_alone_or_after_another(runner, tmp_path, steadied):
    def brightness(path):
        with av.open(path) as container:
            return [frame.to_ndarray(format="gray").mean() for frame in container.decode(video=0)]

    invert = replace(TASKS["stabilize"], params=VideoParams, step=f"{__name__}:Invert", model_names=())
    tasks = [TASKS["stabilize"], invert] if steadied else [invert]
    chain = [runner.request(task, {"video": [SHAKY]}, {}) for task in tasks]
    outcome = runner.engine.run(chain, Destination(tmp_path, FolderCheckpoints(tmp_path)))
    np.testing.assert_allclose(brightness(outcome.result.path), 255 - np.array(brightness(SHAKY)), atol=15)
    assert ("shots" in outcome.output) == steadied
