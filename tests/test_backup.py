"""`restora backup` and `restora restore`, between real services."""

import io
import json
import stat
import time
from dataclasses import replace
from zipfile import ZipFile

import pytest

from restora.errors import SetupError
from restora.model_store import ModelStore
from restora.service.backend import Backend
from restora.service.backup.restoring import Restorer
from restora.service.backup.writing import BackupWriter
from restora.service.record import JobRecord, JobResult
from restora.service.settings import Settings
from restora.service.usage import read
from tests.pictures import blurred_pair, encode
from tests.running import WAIT, Service, restora, tus_append, tus_create

PHOTO = encode(blurred_pair(32, 32)[0])


def test_a_running_service_is_restored_whole_and_overwrites_nothing(tmp_path):
    file, digits, settings = tmp_path / "backup.zip", ModelStore().entry("digits"), {"long_workers": 0}
    with Service(tmp_path / "old", **settings) as old, Service(tmp_path / "new", **settings) as new:
        assert "No service has run" in restora("backup", file, **old.settings).stderr
        ModelStore(old.data_dir / "files/models").add(replace(digits, name="own"), ModelStore().read(digits))
        serve = old.start("serve")
        old.await_ready()
        done = old.post("dehaze", WAIT | {"Idempotency-Key": "a"}, image=PHOTO).json()
        old.http.put("/v1/galleries/kept", files={"images": ("a.png", PHOTO)}).raise_for_status()
        upload = tus_create(old, len(PHOTO))
        tus_append(old, upload, 0, PHOTO[:100])
        paths = [f"/v1/jobs/{done['id']}", done["result_url"], *done["artifacts"].values()]
        paths += ["/v1/webhook-secret", "/v1/galleries/kept"]
        before = [old.http.get(path).raise_for_status().content for path in paths]
        (worker,) = (part for part in serve.children() if "worker" in part.cmdline())
        worker.suspend()
        queued = old.post("classify", image=PHOTO, model="own").json()["id"]
        assert (
            "jobs: 2, galleries: 1, uploads: 1, own models: 1"
            in restora("backup", file, **old.settings).stdout
        )
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        refused = restora("restore", file, **old.settings)
        assert (refused.returncode, "left as it is" in refused.stderr) == (2, True)
        serve.terminate()

        (tmp_path / "cut.zip").write_bytes(file.read_bytes()[:-100])
        assert "is damaged" in restora("restore", tmp_path / "cut.zip", **new.settings).stderr
        assert restora("restore", file, **new.settings).returncode == 0
        new.start("serve")
        new.await_ready()
        assert [new.http.get(path).content for path in paths] == before
        assert new.job(queued, WAIT)["model"]["name"] == "own"
        assert new.post("dehaze", WAIT | {"Idempotency-Key": "a"}, image=PHOTO).json() == done
        tus_append(new, upload, 100, PHOTO[100:])
        assert new.post("classify", WAIT, image_url=upload, gallery="kept").json()["output"]["matched"]
        assert len(new.http.get("/v1/jobs").json()["jobs"]) == 3


@pytest.fixture
def backends(tmp_path, redis_url):
    return [Backend(Settings(redis_url=f"{redis_url[:-1]}{n}", data_dir=tmp_path / n)) for n in "12"]


def add(backend, job_id):
    key = f"jobs/{job_id}/input/image.0"
    backend.storage.path(key).parent.mkdir(parents=True, exist_ok=True)
    backend.storage.path(key).write_text(job_id)
    fields = {"task": "fuse", "owner": "a:b", "params": {}, "created_at": ord(job_id)}
    return backend.jobs.add(JobRecord(id=job_id, inputs={"image": [key]}, **fields))


def test_jobs_that_end_or_go_during_a_backup_are_restored_whole_and_counted_once(backends, monkeypatch):
    source, target = backends
    for job_id in "abcde":
        add(source, job_id)
    held = [source.jobs.claim("fuse", "quick") for _ in range(4)]
    source.jobs.finish(held[1], JobResult())
    changes = {
        "b": lambda: (source.jobs.finish(held[0], JobResult()), source.jobs.delete("b"), source.sweep()),
        "c": lambda: source.jobs.finish(held[2], JobResult()),
    }

    def find(key, find=source.storage.find):
        changes.pop(key.split("/")[1], list)()
        return find(key)

    monkeypatch.setattr(source.storage, "find", find)
    (writer := BackupWriter(source, file := io.BytesIO())).write()
    Restorer(target, ZipFile(file)).restore()
    assert (writer.damaged, changes, target.jobs.get("b")) == (0, {}, None)
    assert [target.storage.path(f"jobs/{x}/input/image.0").read_text() for x in "acde"] == list("acde")
    for job_id in "cde":
        job = target.jobs.claim("fuse", "quick")
        assert job.id == job_id
        target.jobs.finish(job, JobResult())
    assert sum(row.jobs for row in read(target.redis, "a:b")) == 5


def test_an_old_backup_of_format_1_opens_unexpired_and_writes_nowhere_but_in_the_storage(backends, tmp_path):
    def restore(key, version=1, job_id="a"):
        job = {"format_version": 1, "id": job_id, "task": "fuse", "owner": "", "params": {}, "created_at": 0}
        job |= {"status": "succeeded", "expires_at": 600}
        with ZipFile(io.BytesIO(), "w") as file:
            file.writestr(
                "backup.json", json.dumps({"format_version": version, "created_at": "1970-01-01T00:00Z"})
            )
            file.writestr("jobs.jsonl", json.dumps(job | {"inputs": {"image": [key]}}))
            for name in ("galleries.jsonl", "uploads.jsonl", f"files/{key}"):
                file.writestr(name, "")
            Restorer(backends[0], file).restore()

    for key, job_id in (("../escaped", "a"), ("jobs/../../escaped", "../.."), ("jobs//escaped", "")):
        with pytest.raises(SetupError, match="outside their place"):
            restore(key, job_id=job_id)
    with pytest.raises(SetupError, match="later release"):
        restore("jobs/a/input/image.0", version=2)
    restore("jobs/a/input/image.0")
    assert not list(tmp_path.rglob("escaped"))
    assert backends[0].jobs.get("a").expires_at == pytest.approx(time.time() + 600, abs=120)
