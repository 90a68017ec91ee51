"""Stabilize on files, through the engine: across segments, at a reduced size, and on awkward shapes."""

import json

import av
import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from restora.compute.runtime import Runtime
from restora.engine.checkpoints import FolderCheckpoints
from restora.engine.request import Destination, StepRequest
from restora.engine.runner import Engine
from restora.limits import Limits
from restora.media.image.picture import Picture
from restora.media.upload import Upload
from restora.tasks.registry import TASKS
from restora.tasks.stabilize.spec import StabilizeParams
from tests.clips import write_video
from tests.tasks.stabilize.in_memory import CPU, HEIGHT, SCENE, WIDTH, model, stabilize, sway, unrest, views


def run(folder, frames, files=(), **fields):
    paths = {"video": write_video(folder / "in.mp4", np.repeat(frames[..., None], 3, 3))} | dict(files)
    uploads = {name: [Upload(path, "")] for name, path in paths.items()}
    request = StepRequest(TASKS["stabilize"], StabilizeParams(quality=100, **fields), uploads)
    engine = Engine(Runtime(CPU), Limits(), 24)
    outcome = engine.run([request], Destination(folder, FolderCheckpoints(folder)), [model()])
    with av.open(outcome.result.path) as result:
        return outcome, np.array(
            [frame.to_ndarray(format="rgb24")[..., 1] for frame in result.decode(video=0)]
        )


def test_a_caption_stays_when_the_shake_stops_in_another_segment(tmp_path):
    ink = cv2.putText(np.zeros((HEIGHT, WIDTH), np.uint8), "CAM 2", (30, 50), 0, 1, 255, 3) == 255
    frames = np.where(ink, np.uint8(255), views(sway(54) * (np.arange(54) < 24)[:, None]))
    outcome, results = run(tmp_path, frames)
    assert outcome.output["fixed"] == ["overlays"]
    assert (results[:, ink] > 225).mean(1).min() > 0.98


def test_a_mask_and_a_reference_describe_the_source_of_a_trimmed_and_reduced_clip(tmp_path):
    frames, mask = views(sway(40)), np.full((HEIGHT, WIDTH), 255, np.uint8)
    frames[:, :, :80], mask[:, :80] = SCENE[:HEIGHT, :80], 0
    cv2.imwrite(tmp_path / "mask.png", mask)
    steady = np.repeat(views(0 * sway(40))[..., None], 3, 3)
    files = {"mask": tmp_path / "mask.png", "reference": write_video(tmp_path / "steady.mp4", steady)}
    outcome, results = run(tmp_path, frames, files, start_s=0.2, max_side=240, borders="fill")
    assert results.shape == (34, 80, 240)
    assert unrest(results) < 0.2 * unrest(frames[:, ::2, ::2])
    assert outcome.metrics["psnr"] > 30
    transforms = json.loads((tmp_path / "transforms.json").read_text())
    assert (transforms["picture"], transforms["frames"][0]["time"]) == ([40, 0, 200, 80], 0.2)


@settings(max_examples=6)
@given(st.integers(17, 160), st.integers(17, 200), st.integers(1, 7), st.integers(0, 3), st.booleans())
def test_a_clip_of_any_shape_can_be_filled_and_masked(height, width, count, turns, masked):
    mask = np.full((height, width, 1), 255, np.uint8)
    mask[-5:, -7:] = mask[:1] = 0
    done = stabilize(
        views(sway(count, 2))[:, :height, :width],
        {"mask": Picture(mask)} if masked else {},
        turns=turns,
        borders="fill",
    )
    assert done.lumas.shape == (count, height // 2 * 2, width // 2 * 2)
    assert SCENE.min() - 15 < done.lumas.min() <= done.lumas.max() < SCENE.max() + 15
