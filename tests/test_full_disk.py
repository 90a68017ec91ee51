"""The whole service on a small disk of its own, which really fills."""

import subprocess
from contextlib import suppress

import pytest

from restora.cli.append_log import AppendLog
from tests.pictures import blurred_pair, encode
from tests.running import WAIT, Service, eventually

QUICK = {"image": encode(blurred_pair(32, 32)[0]), "motion": '{"shift": [4, 0]}'}
SLOW = {"image": encode(blurred_pair(400, 440)[0]), "motion": '{"shift": [9, 0], "rotation": 0.03}'}


@pytest.fixture
def disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", tmp_path]).returncode:
        pytest.skip("This user may not mount a tmpfs.")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(path):
    with suppress(OSError), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))


def test_jobs_wait_for_room_and_can_be_deleted_meanwhile(disk):
    with Service(disk, long_workers=0, threads=1, min_free_bytes=8_000_000) as service:
        serve = service.start("serve")
        service.await_ready()
        parts = serve.children()
        (worker,) = (part for part in parts if "worker" in part.cmdline())
        doomed = [service.post("deblur", WAIT, **QUICK).json()["id"] for _ in range(10)]
        waiting = [service.post("deblur", **SLOW).json()["id"]]
        eventually(lambda: service.job(waiting[0])["status"] != "queued")
        worker.suspend()
        waiting += [service.post("deblur", **QUICK).json()["id"] for _ in range(10)]
        fill(disk / "filler")
        worker.resume()

        log = AppendLog(service.data_dir / "broker").current()
        size = log.stat().st_size
        assert service.post("deblur", **QUICK).status_code == 507
        for job_id in doomed:
            assert service.http.delete(f"/v1/jobs/{job_id}").status_code == 204
            fill(disk / "filler")
        assert log.stat().st_size > size + 4096  # More than was left of its last block.
        assert service.job(waiting[1], {"Prefer": "wait=2"})["status"] == "queued"

        (disk / "filler").unlink()
        assert [service.job(job_id, WAIT)["status"] for job_id in waiting] == ["succeeded"] * 11
        assert serve.children() == parts
