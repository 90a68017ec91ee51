"""A worker whose GPU fails for good."""

import sys
import threading

import psutil
import pytest

from restora.service.backend import Backend
from restora.service.jobs import MAX_ATTEMPTS
from restora.service.record import JobRecord
from restora.service.settings import Settings
from restora_worker.attempt import Attempt
from restora_worker.checkpoints import StoredCheckpoints
from restora_worker.worker import DEVICE_LOST_EXIT
from tests.pictures import blurred_pair, encode
from tests.running import WAIT, Service, clean_environment
from tests.worker import poisoned_worker

CUDA = pytest.param("cuda", marks=pytest.mark.cuda)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_a_fatal_error_ends_the_worker_and_fails_only_the_job_that_keeps_causing_it(
    tmp_path, redis_url, device
):
    with Service(tmp_path, redis_url=redis_url, device=device) as service:

        def start_worker():
            command = [sys.executable, "-P", poisoned_worker.__file__, "worker", "--tasks", "dehaze"]
            service.processes.append(psutil.Popen(command, env=clean_environment(**service.settings)))
            return service.processes[-1]

        service.start("api")
        service.await_ready("/healthz")
        image = encode(blurred_pair(32, 32)[0])
        poisonous = service.post("dehaze", image=image, strength=poisoned_worker.POISON).json()["id"]
        harmless = service.post("dehaze", image=image).json()["id"]
        for status in ["queued"] * (MAX_ATTEMPTS - 1) + ["failed"]:
            assert start_worker().wait(60) == DEVICE_LOST_EXIT
            assert [service.job(job_id)["status"] for job_id in (poisonous, harmless)] == [status, "queued"]
            assert service.http.get("/readyz").status_code == 503
        error = service.job(poisonous)["error"]
        assert (error["code"], "fatal GPU error" in error["message"]) == ("worker_lost", True)
        start_worker()
        assert service.job(harmless, WAIT)["status"] == "succeeded"


def test_writing_the_same_checkpoint_again_forgives_no_attempt(tmp_path, redis_url):
    backend = Backend(Settings(redis_url=redis_url, data_dir=tmp_path))
    backend.jobs.add(JobRecord(id="a", task="stabilize", owner="", params={}, inputs={}, created_at=0))
    for _ in range(MAX_ATTEMPTS):
        job = backend.jobs.claim("stabilize", "quick")
        attempt = Attempt(backend, job, None, None, None, threading.Event())
        backend.storage.path(attempt.folder).mkdir(parents=True)
        checkpoints = StoredCheckpoints(
            backend.storage, job.checkpoints, attempt.folder, attempt._on_checkpoint
        )
        with checkpoints.writing("frames"):
            pass
        assert backend.jobs.abandon(job, "It crashed.")
    assert backend.jobs.get("a").status == "failed"
