import io
import json

import av
import numpy as np
from redis import Redis
from skimage import data

from restora.service.jobs import Jobs
from tests.clips import film, tremor, write_video
from tests.cluster.conftest import SEGMENT
from tests.running import WAIT, eventually, lapse_lease

COUNT = 10 * SEGMENT


def decoded(content):
    with av.open(io.BytesIO(content)) as container:
        parts = list(container.decode())
    frames = [x for x in parts if isinstance(x, av.VideoFrame)]
    sound = np.hstack([x.to_ndarray() for x in parts if isinstance(x, av.AudioFrame)])
    return [x.time for x in frames], np.array([x.to_ndarray(format="gray") for x in frames]), sound


def test_a_video_goes_from_bucket_to_bucket_through_a_kill_and_a_redeploy(cluster, tmp_path):
    frames = film(data.astronaut(), tremor(COUNT, 2, 300), (320, 144), 300)
    source = write_video(tmp_path / "in.mp4", frames, sound="aac", options={"g": "25"}).read_bytes()
    video, target = cluster.s3.put("in/long.mp4", source), "s3://media/out/long.mp4"
    job_id = cluster.post("stabilize", video_url=video, output_url=target).json()["id"]
    jobs = Jobs(Redis.from_url(cluster.settings["redis_url"], decode_responses=True), 60)

    def lines(worker):
        logged = map(json.loads, cluster.logs[worker].read_text().splitlines())
        return [line for line in logged if line.get("job") == job_id]

    def holder_after(kind, count):
        eventually(
            lambda: sum(kind in key for key in cluster.s3.keys(f"jobs/{job_id}/checkpoints/")) >= count
        )
        return max((x for x in cluster.logs if lines(x)), key=lambda worker: lines(worker)[-1]["time"])

    cluster.start_worker()
    holder_after("whole", 3).terminate()
    killed = holder_after("scores", 5)
    assert jobs.get(job_id).attempts == 1
    killed.kill()
    killed.wait()
    assert jobs.get(job_id).status == "running"
    lapse_lease(cluster.settings["redis_url"], job_id)
    job = cluster.job(job_id, WAIT)
    assert (job["status"], job["output"]["frames"]) == ("succeeded", COUNT)

    made = [
        [line["checkpoint"] for line in lines(x) if "checkpoint" in line] for x in cluster.logs if lines(x)
    ]
    segments = [name for names in made for name in names if "frames" in name or "whole" in name]
    assert (len(made), len(set(segments))) == (3, 2 * COUNT // SEGMENT)
    assert len(segments) - len(set(segments)) <= 1  # One that was written as its worker died.
    eventually(lambda: not cluster.s3.keys(f"jobs/{job_id}/checkpoints/"))

    times, pictures, sound = decoded(cluster.s3.get(target))
    source_times, _, source_sound = decoded(source)
    assert times == source_times
    np.testing.assert_array_equal(sound, source_sound)
    undisturbed = cluster.post(f"jobs/{job_id}/rerun", WAIT, smoothness=2).json()
    errors = np.abs(
        pictures.astype(int) - decoded(cluster.http.get(undisturbed["result_url"]).content)[1]
    ).mean((1, 2))
    assert errors.max() < 2  # The encoder does not repeat itself to the bit.
    assert job["metrics"] == undisturbed["metrics"]
    assert job["metrics"]["jitter"] < 0.15 * job["metrics"]["input_jitter"]
