import os
import shutil
import time
import uuid

import pytest

from restora.errors import RefusedError
from restora.service import indexes
from restora.service.backend import Backend
from restora.service.gallery_record import Segment
from restora.service.listing import Selection, all_jobs
from restora.service.record import JobRecord
from restora.service.settings import Settings
from restora.service.turns import Turns
from tests.running import Service, eventually


@pytest.fixture
def backend(tmp_path, redis_url):
    return Backend(Settings(redis_url=redis_url, data_dir=tmp_path / "data", retention_s=1))


def add(backend, task="fuse", owner="", work_s=0.0):
    job = JobRecord(
        id=uuid.uuid4().hex,
        task=task,
        owner=owner,
        params={},
        inputs={},
        work_s=work_s,
        created_at=time.time(),
    )
    backend.storage.path(job.folder).mkdir(parents=True)
    return backend.jobs.add(job)


def test_an_undeletable_folder_and_a_damaged_record_hold_up_no_other(backend, monkeypatch):
    jobs = locked, damaged, _ = [backend.jobs.cancel(add(backend).id) for _ in range(3)]
    backend.redis.set(indexes.record_key(damaged.id), "{")
    assert len(list(all_jobs(backend.redis, Selection("")))) == 2

    def remove(folder):
        if folder == locked.folder:
            raise RefusedError(folder, "AccessDenied")
        shutil.rmtree(backend.storage.path(folder))

    monkeypatch.setattr(backend.storage, "remove", remove)
    eventually(lambda: backend.sweep() or list(backend.storage.names_in("jobs")) == [locked.id])
    assert not backend.redis.exists(indexes.EXPIRIES, *(indexes.record_key(job.id) for job in jobs))
    assert (backend.redis.zrange(indexes.TRASH, 0, -1), backend.jobs.due(indexes.TRASH)) == (
        [locked.folder],
        [],
    )


def test_a_damaged_record_blocks_neither_its_queue_nor_the_recovery_of_other_jobs(backend):
    running, lost, queued, sound = (add(backend) for _ in range(4))
    backend.jobs.lease_s = 0
    backend.jobs.claim("fuse", "quick"), backend.jobs.claim("fuse", "quick")
    for job in (running, queued):
        backend.redis.set(indexes.record_key(job.id), "{")
    assert [job.id for job in eventually(backend.jobs.reap)] == [lost.id]
    assert [backend.jobs.claim("fuse", "quick").id for _ in range(2)] == [lost.id, sound.id]


def test_an_owner_with_one_job_goes_before_another_with_jobs_in_every_queue(backend):
    turns, queues = Turns(backend.jobs), [(task, "quick") for task in ("deblur", "dehaze", "fuse")]

    def serve():
        turns.note(job := turns.claim(queues))
        return job.owner, job.task

    for task, _ in queues * 3:
        add(backend, task, "bulk", work_s=2)
    assert [serve()[1] for _ in range(4)] == ["deblur", "dehaze", "fuse", "deblur"]
    add(backend, "deblur", "app", work_s=1)  # With equal work, its turn would tie with the next in its queue.
    assert serve() == ("app", "deblur")


def test_folders_without_a_record_go_only_after_this_redis_has_missed_them_for_long(backend, tmp_path):
    version, root = uuid.uuid4().hex, backend.storage.root
    gallery = Segment(id=version, count=1)
    restored, lost = add(backend), [add(backend).folder, f"galleries/{uuid.uuid4().hex}"]
    kept = [restored.folder, gallery.folder, "jobs/not ours"]
    for folder in lost + kept:
        (root / folder).mkdir(parents=True, exist_ok=True)
        os.utime(root / folder, (0, 0))
    backend.redis.flushall()
    with Service(tmp_path, redis_url=backend.settings.redis_url, retention_s=1) as service:
        service.start("api")
        found = eventually(lambda: backend.redis.zrange(indexes.ORPHANS, 0, -1, withscores=True))
        assert len(found) == 4
        assert all(due > time.time() + 29 * 86_400 for _, due in found)
        assert all((root / folder).exists() for folder in lost + kept)
        backend.jobs.add(restored)
        backend.galleries.put("ann", "a", gallery)
        backend.redis.zadd(indexes.ORPHANS, {folder: 0 for folder, _ in found})  # Thirty days pass.
        eventually(lambda: not any((root / folder).exists() for folder in lost))
        assert all((root / folder).exists() for folder in kept)
