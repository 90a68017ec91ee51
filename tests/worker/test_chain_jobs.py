"""A chain on a video, with workers that are cancelled and killed."""

import io
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import av
import numpy as np
import pytest
from skimage import data

from tests.clips import film, tremor, write_video
from tests.pictures import hazy
from tests.running import WAIT, Service, eventually, lapse_lease, redis_running

SEGMENT, COUNT, SIZE = 16, 64, (192, 128)
STEPS = "stabilize,dehaze,deblur"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chains")
    settings = {
        "segment_frames": SEGMENT,
        "log_format": "json",
        "webhook_networks": "127.0.0.0/8",
        "threads": 1,
    }
    with redis_running(folder) as url, Service(folder, redis_url=url, **settings) as running:
        running.log = folder / "workers.log"
        running.start("api")
        start_worker(running)
        running.await_ready()
        yield running


def start_worker(api):
    with api.log.open("a") as log:
        api.worker = api.start("worker", "--tasks", "enhance", stderr=log)


def checkpoints(api, job_id):
    lines = (json.loads(line) for line in api.log.read_text().split("\n")[:-1] if line.startswith("{"))
    return [line["checkpoint"] for line in lines if line.get("job") == job_id and "checkpoint" in line]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """A hazy clip that is shaken and smeared, and the clear and steady one."""
    folder = tmp_path_factory.mktemp("clips")
    angles = tremor(COUNT + 1, 4, 200)
    clear = data.astronaut()[::2, ::2]
    views = [list(film(hazy(clear), angles[tick:], SIZE, 200))[:COUNT] for tick in range(5)]
    shaken = np.mean(views, 0).round().astype(np.uint8)
    steady = list(film(clear, 0 * angles, SIZE, 200))[:COUNT]
    return [write_video(folder / "clip.mp4", frames).read_bytes() for frames in (shaken, steady)]


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def pictures(api, job):
    with av.open(io.BytesIO(api.http.get(job["result_url"]).content)) as container:
        return np.array([frame.to_ndarray(format="gray") for frame in container.decode(video=0)], int)


def test_a_worker_for_enhance_holds_the_models_of_its_steps_and_no_others(api):
    held = {model["task"] for model in api.http.get("/v1/models").json()["models"] if model["devices"]}
    assert held == set(STEPS.split(","))


def test_a_chain_is_cancelled_while_its_steps_analyse_and_the_worker_goes_on(api, clips, tmp_path):
    long = write_video(tmp_path / "a.mp4", film(data.astronaut(), tremor(400, 3, 200), (96, 64), 200))
    job_id = api.post("enhance", video=long.read_bytes(), steps=STEPS).json()["id"]
    eventually(lambda: checkpoints(api, job_id))
    assert api.http.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "cancelled"
    assert api.post("enhance", WAIT, video=clips[0], steps="[]").json()["status"] == "succeeded"
    assert len(checkpoints(api, job_id)) < 400 // SEGMENT
    assert api.worker.poll() is None


def test_a_chain_resumes_after_a_kill_and_gives_the_same_result(api, clips, receiver):
    fields = {"video": clips[0], "reference": clips[1], "steps": STEPS}
    job_id = api.post("enhance", webhook=f"http://127.0.0.1:{receiver.server_port}/", **fields).json()["id"]
    eventually(lambda: sum("-frames-" in name for name in checkpoints(api, job_id)) >= 2)
    api.worker.kill()
    api.worker.wait()
    assert api.job(job_id)["status"] == "running"
    lapse_lease(api.settings["redis_url"], job_id)
    start_worker(api)
    job = api.job(job_id, WAIT)
    assert [step["task"] for step in job["output"]["steps"]] == ["deblur", "dehaze", "stabilize"]
    assert job["metrics"]["psnr"] > job["metrics"]["input_psnr"] + 3
    assert job["metrics"]["jitter"] < 0.3 * job["metrics"]["input_jitter"]
    assert {"path", "transforms"} <= job["artifacts"].keys()

    made = Counter(checkpoints(api, job_id))
    assert made.total() - len(made) <= 1  # One may have been written as its worker died.
    assert sum("whole" in name for name in made) == COUNT // SEGMENT  # Two steps tracked the clip once.
    (event,) = eventually(lambda: receiver.events)
    assert (event["type"], event["data"]["output"]) == ("job.succeeded", job["output"])

    undisturbed = api.post("enhance", WAIT, **fields).json()
    assert undisturbed["output"] == job["output"]
    assert np.abs(pictures(api, job) - pictures(api, undisturbed)).mean((1, 2)).max() < 2
