from datetime import timedelta

import pytest

from restora.job import JobError
from restora.service import usage
from restora.service.connection import connect
from restora.service.jobs import Jobs
from restora.service.record import JobRecord, JobResult


def test_each_job_is_counted_once_however_it_ends_and_the_count_outlives_it(redis_url):
    jobs = Jobs(connect(redis_url), retention_s=60)
    for index, owner in enumerate("aaaaab"):
        fields = {"task": "fuse", "params": {}, "inputs": {}, "created_at": index, "megapixels": 2.5}
        jobs.add(JobRecord(id=str(index), owner=owner, work_s=1 + 9 * (owner == "b"), **fields))
    assert (jobs.count_queued_of("a"), jobs.count_queued_of("b")) == (5, 1)
    jobs.release(stale := jobs.claim("fuse", "quick"))
    first_attempt_s = jobs.get("0").worker_s
    assert usage.read(jobs.redis, "a") == []
    held = jobs.claim("fuse", "quick")
    assert [jobs.finish(each, JobResult()) for each in (stale, held, held)] == [False, True, False]
    assert jobs.get("0").worker_s > first_attempt_s > 0
    jobs.finish(
        jobs.claim("fuse", "quick"), JobResult(error=JobError(code="gone", message="", retryable=False))
    )
    jobs.cancel(jobs.claim("fuse", "quick").id)
    held_s = sum(jobs.get(job_id).worker_s for job_id in "012")
    assert usage.read(jobs.redis, "a")[-1].worker_seconds == pytest.approx(held_s, abs=1e-5)
    jobs.claim("fuse", "quick")
    for job_id in "0123401234":
        jobs.delete(job_id)
    (row,) = usage.read(jobs.redis, "a")
    assert (row.task, row.jobs, row.megapixels, jobs.count_queued_of("a")) == ("fuse", 5, 2.5, 0)
    assert row.worker_seconds > held_s
    assert usage.read(jobs.redis, "b") == usage.read(jobs.redis, "a", last=row.day - timedelta(1)) == []
    assert usage.read(jobs.redis, "a", row.day, row.day) == [row]
    (key,) = jobs.redis.keys(f"{usage.KEY_PREFIX}:*")
    assert usage.KEPT_DAYS - 1 <= jobs.redis.ttl(key) / 86_400 <= usage.KEPT_DAYS
