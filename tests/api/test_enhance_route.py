"""Chains, and the tasks that take a photo or a video, through a running service."""

import json

import numpy as np
import pytest

from restora import Client
from tests.clips import write_video
from tests.pictures import blurred_pair, decode, encode, hazy, scene, to_bytes
from tests.running import WAIT

MOTION = {"shift": [9, 0]}
BLURRED, SHARP = blurred_pair(192, 256, shift=(9, 0))
PHOTO = encode(hazy(BLURRED))
STEPS = [{"task": "dehaze", "strength": 0.9}, {"task": "deblur", "motion": MOTION}]


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url, trust_env=False) as opened:
        yield opened


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "a.mp4", [hazy(SHARP)] * 6).read_bytes()


def test_a_chain_gives_what_its_steps_give_as_separate_jobs(client):
    job = client.run("enhance", PHOTO, steps=STEPS, reference=encode(SHARP))
    deblurred = client.run("deblur", PHOTO, motion=MOTION)
    dehazed = client.run("dehaze", deblurred, strength=0.9)
    np.testing.assert_array_equal(decode(client.read(job)), decode(client.read(dehazed)))
    assert job.output["steps"] == [{"task": x.task, "output": x.output} for x in (deblurred, dehazed)]
    assert job.artifacts.keys() == deblurred.artifacts.keys() | dehazed.artifacts.keys()
    assert (job.model.name, job.output["analysis"]) == ("deblur+dehaze", None)
    assert job.metrics["psnr"] > job.metrics["input_psnr"] + 3
    assert "enhance" in [row.task for row in client.usage()]

    again = client.wait(client.rerun(job, format="jpeg"))
    assert (again.output, again.result_type) == (job.output, "image/jpeg")
    fewer = client.wait(client.rerun(job, steps="dehaze"))
    assert [step["task"] for step in fewer.output["steps"]] == ["dehaze"]


def test_the_order_of_the_steps_does_not_make_a_request_another(service):
    first, second = (
        service.post("enhance", WAIT | {"Idempotency-Key": "chain"}, image=PHOTO, steps=json.dumps(steps))
        for steps in (STEPS, STEPS[::-1])
    )
    assert first.json()["id"] == second.json()["id"]


def test_with_no_steps_it_runs_what_analyze_advises(client):
    photo = encode(hazy(to_bytes(scene(256, 256))))
    job = client.run("enhance", photo, kernel=encode(np.full((1, 3), 255, np.uint8)))
    assert job.output["analysis"] == client.run("analyze", photo).output
    assert [step["task"] for step in job.output["steps"]] == ["dehaze"]
    assert [warning.partition(":")[0] for warning in job.warnings] == ["kernel was not used"]


@pytest.mark.parametrize(
    ("fields", "code"),
    [({}, "nothing_wrong"), ({"steps": "[]"}, "no_steps"), ({"steps": "dehaze"}, "no_step_helped")],
)
def test_a_photo_that_needs_nothing_comes_back_as_it_is(service, fields, code):
    photo = encode(to_bytes(scene(400, 400)), "JPEG", quality=93)
    answer = service.post("enhance", WAIT | {"Accept": "image/*"}, image=photo, **fields)
    assert (answer.headers["Restora-Unchanged"], answer.content) == (code, photo)


def test_accept_is_held_against_the_kind_of_file_that_was_sent(service, clip):
    answer = service.post("dehaze", WAIT | {"Accept": "image/*, video/quicktime"}, video=clip)
    assert answer.headers["content-type"] == "video/quicktime"
    assert service.post("dehaze", WAIT | {"Accept": "image/*"}, video=clip).status_code == 406
    assert service.post("dehaze", WAIT | {"Accept": "video/*"}, image=PHOTO).status_code == 406


@pytest.mark.parametrize(
    ("task", "kinds", "message"),
    [
        ("deblur", {"image": "clip"}, "image: this is a video. Send it as video."),
        ("enhance", {"video": "photo"}, "video: this is a photo. Send it as image."),
        ("stabilize", {"video": "photo"}, "video: this is a photo. stabilize takes only videos."),
        (
            "dehaze",
            {"video": "clip", "reference": "photo"},
            "reference: this is a photo. Here it must be a video.",
        ),
        ("deblur", {"video": "clip", "kernel": "photo"}, "kernel: deblur takes this only with a photo"),
    ],
)
def test_a_file_of_the_wrong_kind_is_named(service, clip, task, kinds, message):
    files = {name: clip if kind == "clip" else PHOTO for name, kind in kinds.items()}
    assert service.post(task, **files).json()["detail"].startswith(message)


def test_the_client_tells_a_video_in_every_kind_of_source_and_a_rerun_keeps_the_kind(client, service, clip):
    job = client.run("enhance", clip, steps=["dehaze"], reference=clip)
    assert job.metrics["psnr"] < 30 < job.metrics["input_psnr"]
    for source in (job, job.result_url, client.upload(clip)):
        assert client.run("enhance", source, steps=[]).result_type == "video/mp4"
    assert client.wait(client.rerun(job, format="mov")).result_type == "video/quicktime"
    assert service.post(f"jobs/{job.id}/rerun", image=PHOTO).json()["field"] == "image"
