"""Workers that hang, freeze or run long, as real processes."""

import json
import os
import sys
import time
from pathlib import Path

import psutil
import pytest

from restora.service.record import JobRecord
from restora_worker.timing import Pace, Silence
from tests.pictures import blurred_pair, encode
from tests.running import WAIT, Service, eventually

FAULTY = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent / "faulty"), *sys.path])}
PLAIN = {"image": encode(blurred_pair(32, 32)[0]), "model": "digits"}
STALL_S = 3


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("faulty"), long_workers=0, threads=1, stall_s=STALL_S) as service:
        service.start("serve", variables=FAULTY)
        service.await_ready()
        yield service


def worker_of(service):
    assert service.post("classify", WAIT, **PLAIN).json()["status"] == "succeeded"
    return next(part for part in service.processes[0].children() if "worker" in part.cmdline())


def start_faulty(service, fault, marker):
    metadata = json.dumps({"fault": fault, "marker": str(marker)})
    job_id = service.post("classify", metadata=metadata, **PLAIN).json()["id"]
    eventually(marker.exists)
    return job_id


def test_a_stuck_worker_is_replaced_and_its_job_runs_again(faulty, tmp_path):
    stuck = worker_of(faulty)
    assert faulty.job(start_faulty(faulty, "sleep", tmp_path / "m"), WAIT)["status"] == "succeeded"
    assert not stuck.is_running()


@pytest.mark.skipif(sys.platform != "linux", reason="It uses the C library, and waitid.")
def test_a_frozen_worker_or_api_is_replaced(faulty, tmp_path):
    deadlocked = worker_of(faulty)
    faulty.http.delete(f"/v1/jobs/{start_faulty(faulty, 'hold the interpreter', tmp_path / 'm')}")
    eventually(lambda: not deadlocked.is_running())
    eventually(lambda: len(faulty.processes[0].children()) == 3)
    stopped = [part for part in faulty.processes[0].children() if "redis.sock" not in str(part.cmdline())]
    for part in stopped:
        part.suspend()
    eventually(lambda: not any(map(psutil.Process.is_running, stopped)))
    faulty.await_ready()
    assert len(stopped) == 2
    assert worker_of(faulty)


@pytest.mark.parametrize("fault", ["advance slowly", "slow storage"])
def test_slow_work_keeps_its_worker(faulty, tmp_path, fault):
    worker, job_id = worker_of(faulty), start_faulty(faulty, fault, tmp_path / "m")
    time.sleep(1.5 * STALL_S)
    assert faulty.job(job_id)["status"] == "running"
    (tmp_path / "m").unlink()
    assert (faulty.job(job_id, WAIT)["status"], worker_of(faulty)) == ("succeeded", worker)


def test_a_quick_job_that_outruns_its_estimate_gives_way(faulty, tmp_path):
    slow = start_faulty(faulty, "advance slowly", tmp_path / "m")
    assert faulty.post("classify", WAIT, **PLAIN).json()["status"] == "succeeded"
    assert faulty.job(slow, WAIT)["status"] == "succeeded"  # Its first attempt would never have ended.


def test_a_cancel_ends_a_call_that_cannot_be_interrupted_even_without_a_supervisor(tmp_path, redis_url):
    with Service(tmp_path, redis_url=redis_url, stall_s=1000) as service:
        service.start("api")
        worker = service.start("worker", "--tasks", "classify", "--queues", "quick", variables=FAULTY)
        service.await_ready()
        unserved = service.http.get("/readyz").json()["unserved"]
        assert ("classify.long" in unserved, "fuse.quick" in unserved) == (True, True)
        assert "classify.quick" not in unserved
        service.http.post(f"/v1/jobs/{start_faulty(service, 'sleep', tmp_path / 'm')}/cancel")
        assert service.post("classify", WAIT, **PLAIN).json()["status"] == "succeeded"
        assert worker.poll() is None


def test_an_express_worker_takes_a_lone_small_job_and_no_backlog(tmp_path, redis_url):
    with Service(tmp_path, redis_url=redis_url, api_keys="bulk,app") as service:
        service.start("api")
        service.await_ready("/healthz")
        service.http.headers["Authorization"] = "Bearer bulk"
        service.post("classify", **PLAIN)
        service.start("worker", "--tasks", "classify", "--queues", "express")
        service.await_ready()
        second = service.post("classify", **PLAIN).json()["id"]
        lone = service.post("classify", WAIT | {"Authorization": "Bearer app"}, **PLAIN).json()
        assert (lone["status"], service.job(second)["queue_position"]) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("megapixels", "format", "core_share", "stuck_after_s"),
    [
        (200, None, 0, 31),
        (48, None, 1, 50),
        (200, None, 1, 111),
        (48, "avif", 1, 290),
        (0.1, None, 0.02, 1502),
    ],
    ids=["asleep", "spinning", "large photo", "slow format", "starved"],
)
def test_a_silent_job_is_given_the_processor_time_that_its_size_explains(
    megapixels, format, core_share, stuck_after_s
):
    job = JobRecord(
        id="a", task="", owner="", params={"format": format}, inputs={}, created_at=0, megapixels=megapixels
    )
    silence, seconds = Silence.of(job, 30), 0
    while not silence.is_stuck:
        silence.extend(1, core_share)
        seconds += 1
    assert seconds == pytest.approx(stuck_after_s, abs=1)


def test_a_slow_machine_learns_its_pace_but_one_slow_job_changes_nothing():
    pace = Pace()
    usual = pace.limit_s(10)
    pace.note(10, 500)
    assert pace.limit_s(10) == usual < 50
    pace.note(10, 50)
    assert pace.limit_s(10) > 50
