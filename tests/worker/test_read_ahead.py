"""A worker that reads the next job from a bucket while it computes this one."""

import json

import pytest
from skimage import data

from restora.service.backend import Backend
from restora.service.record import JobRecord
from restora.service.settings import Settings
from restora.service.turns import Turns
from restora_worker.read_ahead import MAX_MEGAPIXELS, ReadAhead
from tests.pictures import encode, hazy
from tests.running import WAIT, S3Server, Service, eventually, redis_running
from tests.worker.test_stuck_workers import FAULTY, PLAIN, start_faulty

PHOTO = encode(hazy(data.coffee()[::2, ::2]), "JPEG")
QUEUES = [("dehaze", "quick")]


@pytest.fixture(scope="module")
def reading(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading")
    with S3Server(tmp_path_factory.mktemp("s3")) as s3, redis_running(folder) as redis_url:
        settings = {"redis_url": redis_url, "storage_url": "s3://restora/prod", "threads": 1, **s3.settings}
        with Service(folder, read_ahead=True, **settings) as service, (folder / "log").open("w") as log:
            service.start("api")
            arguments = ("worker", "--tasks", "classify,dehaze")
            service.start(*arguments, variables=FAULTY, stderr=log, data_dir=folder / "worker")
            service.await_ready("/healthz")
            service.folder = folder
            yield service


def behind_a_slow_job(service, markers, photo):
    """Queue `photo` behind a job that runs until the marker is removed. Return the ids and that marker."""
    start_faulty(service, "advance slowly", markers / "first")
    service.post("dehaze", image=PHOTO)  # The two tasks take turns.
    metadata = json.dumps({"fault": "advance slowly", "marker": str(markers / "second")})
    slow = service.post("classify", metadata=metadata, **PLAIN).json()["id"]
    waiting = service.post("dehaze", image=photo).json()["id"]
    (markers / "first").unlink()
    eventually((markers / "second").exists)
    return slow, waiting, markers / "second"


def copies_of(service, job_id):
    return [path for path in service.folder.glob(f"worker/scratch/*/jobs/{job_id}/**/*") if path.is_file()]


def test_the_next_job_is_decoded_while_it_stays_queued(reading, tmp_path):
    _, waiting, marker = behind_a_slow_job(reading, tmp_path, PHOTO)
    eventually(lambda: f"Job {waiting} was read ahead" in (reading.folder / "log").read_text())
    assert reading.job(waiting)["status"] == "queued"
    (copy,) = copies_of(reading, waiting)
    copy.write_bytes(b"It is not decoded again.")
    marker.unlink()
    assert reading.job(waiting, WAIT)["status"] == "succeeded"
    plain = reading.post("dehaze", WAIT | {"Accept": "image/*"}, image=PHOTO).content
    assert reading.http.get(f"/v1/jobs/{waiting}/result", follow_redirects=True).content == plain
    assert not copies_of(reading, waiting)


def test_a_damaged_photo_fails_its_own_job_alone(reading, tmp_path):
    slow, waiting, marker = behind_a_slow_job(reading, tmp_path, PHOTO[: len(PHOTO) // 2])
    eventually(lambda: copies_of(reading, waiting))
    marker.unlink()
    assert reading.job(slow, WAIT)["status"] == "succeeded"
    assert "damaged" in reading.job(waiting, WAIT)["error"]["message"]


def test_nothing_is_kept_of_a_job_that_is_cancelled(reading, tmp_path):
    slow, waiting, marker = behind_a_slow_job(reading, tmp_path, PHOTO)
    eventually(lambda: copies_of(reading, waiting))
    reading.http.delete(f"/v1/jobs/{waiting}").raise_for_status()
    eventually(lambda: not copies_of(reading, waiting), 10)
    marker.unlink()
    assert reading.job(slow, WAIT)["status"] == "succeeded"


def record(job_id, **fields):
    usual = {"task": "dehaze", "owner": "", "params": {}, "inputs": {"image": []}, "created_at": 0}
    return JobRecord(id=job_id, **usual | fields)


def choice_during(backend, running):
    ahead = ReadAhead(backend, Turns(backend.jobs))
    ahead.begin(running, QUEUES)
    return (job := ahead._choose()) and job.id


def test_workers_read_different_jobs_and_none_that_is_large_or_a_video(tmp_path, redis_url):
    backend = Backend(Settings(redis_url=redis_url, data_dir=tmp_path))
    large, video = record("b", megapixels=MAX_MEGAPIXELS + 1), record("c", inputs={"video": []})
    for job in (record("a"), large, video, record("d")):
        backend.jobs.add(job)
    # A job that has lost a worker already is not exposed to another job's file.
    assert choice_during(backend, record("running", attempts=2)) is None
    choices = [choice_during(backend, record("running", attempts=1)) for _ in range(5)]
    assert choices == ["a", None, None, "d", None]
