import json
import random
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from restora.service import indexes, stats, usage
from restora.service.connection import connect
from restora.service.jobs import MAX_ATTEMPTS, Jobs
from restora.service.listing import Selection, all_jobs, page
from restora.service.queue import announce, celery_app, queue_name
from restora.service.record import JobRecord, JobResult
from tests.running import redis_running

QUEUE = "deblur", "quick"


@pytest.fixture
def jobs(redis_url):
    jobs = Jobs(connect(redis_url), retention_s=60)
    for index, name in enumerate("ab"):
        jobs.add(JobRecord(id=name, task="deblur", owner="local", params={}, inputs={}, created_at=index))
    return jobs


def claim_and_die(jobs):
    held = Jobs(jobs.redis, retention_s=60, lease_s=0).claim(*QUEUE)
    time.sleep(0.002)
    return held


def test_only_one_of_many_workers_gets_a_job(jobs):
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: jobs.claim(*QUEUE), range(8)))
    assert sorted(claim.id for claim in claims if claim) == ["a", "b"]


def test_the_queue_moves_up(jobs):
    assert jobs.position(jobs.get("b")) == 1
    jobs.claim(*QUEUE)
    assert (jobs.position(jobs.get("a")), jobs.position(jobs.get("b"))) == (None, 0)


def test_a_live_lease_is_not_reaped(jobs):
    assert jobs.renew(claim_and_die(jobs), 0.4)
    assert jobs.reap() == []
    assert (jobs.get("a").status, jobs.get("a").progress) == ("running", 0.4)


def test_a_worker_that_lost_its_lease_can_change_nothing(jobs):
    stale = claim_and_die(jobs)
    assert [job.id for job in jobs.reap()] == ["a"]
    fresh = jobs.claim(*QUEUE)
    assert not jobs.renew(stale, 0.9)
    assert not jobs.finish(stale, JobResult(output={"by": "stale"}))
    assert jobs.finish(fresh, JobResult(output={"by": "fresh"}))
    assert not jobs.finish(fresh, JobResult())
    assert jobs.claim(*QUEUE).id == "b"
    assert jobs.get("a").ending.output == {"by": "fresh"}


def test_a_job_that_keeps_killing_workers_fails_but_clean_shutdowns_do_not_count(jobs):
    for _ in range(MAX_ATTEMPTS):
        assert jobs.release(jobs.claim(*QUEUE))
        assert claim_and_die(jobs)
        jobs.reap()
    assert (jobs.get("a").status, jobs.get("a").ending.error.code) == ("failed", "worker_lost")


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_record_of_each_released_format_opens_whole(version):
    stored = (Path(__file__).parent / f"job_format_{version}.json").read_text()
    opened = JobRecord.model_validate_json(stored).model_dump(mode="json", exclude_unset=True)
    assert opened == json.loads(stored) | {"format_version": 4}


def add(jobs, job_id, owner="local", **fields):
    fields = {"task": "deblur", "params": {}, "inputs": {}, "created_at": time.time()} | fields
    return jobs.add(JobRecord(id=job_id, owner=owner, **fields))


def drain(jobs):
    return [job.id for job in iter(lambda: jobs.claim(*QUEUE), None)]


def test_a_job_that_was_queued_in_format_1_is_run_first_and_listed(redis_url):
    jobs = Jobs(connect(redis_url), retention_s=60)
    old = {"format_version": 1, "id": "old", "task": "deblur", "owner": "local", "params": {}, "inputs": {}}
    jobs.redis.set("restora:job:old", json.dumps(old | {"created_at": 1.7e9}))
    jobs.redis.zadd("restora:queued:deblur:quick", {"old": 1.7e9})
    add(jobs, "new")
    assert drain(jobs) == ["old", "new"]
    assert [job.id for job in all_jobs(jobs.redis, Selection("local", status="running"))] == ["new", "old"]


def test_owners_take_turns_by_the_size_of_their_jobs(jobs):
    drain(jobs)
    for index in range(6):
        add(jobs, f"bulk{index}", "bulk", work_s=10)
    for index in range(4):
        add(jobs, f"app{index}", "app", work_s=4)
    assert jobs.position(jobs.get("app0")) == 0
    assert drain(jobs)[:7] == ["app0", "app1", "bulk0", "app2", "app3", "bulk1", "bulk2"]


def test_owners_who_keep_one_job_queued_starve_no_other(jobs):
    drain(jobs)
    for index in range(20):
        add(jobs, f"bulk-{index}", "bulk", work_s=2.1)
    for owner in "xy":
        add(jobs, f"{owner}-first", owner, work_s=1)
    served = []
    for index in range(30):
        served.append(owner := jobs.claim(*QUEUE).owner)
        if owner != "bulk":
            add(jobs, f"{owner}-{index}", owner, work_s=1)
    assert served.count("bulk") >= 6


def test_a_checkpoint_forgives_earlier_attempts_and_goes_with_the_jobs_end(jobs):
    for _ in range(2 * MAX_ATTEMPTS):
        assert Jobs(jobs.redis, retention_s=60, lease_s=0).note_checkpoint(claim_and_die(jobs))
        time.sleep(0.002)
        assert [job.id for job in jobs.reap()] == ["a"]
    jobs.finish(jobs.claim(*QUEUE), JobResult())
    assert "jobs/a/checkpoints" in jobs.due(indexes.TRASH)


def test_pages_hold_each_selected_job_once(redis_url):
    jobs, rng = Jobs(connect(redis_url), retention_s=60), random.Random(0)
    for index in range(60):
        metadata = {"a": rng.choice([1, "x"]), "b": rng.choice([True, "y:*"])}
        add(
            jobs,
            f"j{index}",
            rng.choice("pq"),
            task=rng.choice(["fuse", "deblur"]),
            params={"metadata": metadata},
        )
    for index in rng.sample(range(60), 20):
        jobs.cancel(f"j{index}")
    records = [jobs.get(f"j{index}") for index in reversed(range(60))]
    filters = [{}, {"a": "1"}, {"a": "x", "b": "true"}, {"b": "y:*"}]
    for task, status, metadata, count in product([None, "fuse"], [None, "queued"], filters, [1, 4]):
        expected = [
            job.id
            for job in records
            if (job.owner, task or job.task, status or job.status) == ("p", job.task, job.status)
            and all(str(job.params["metadata"][name]).lower() == value for name, value in metadata.items())
        ]
        found, cursor = [], ""
        while cursor is not None:
            some, cursor = page(jobs.redis, Selection("p", task, status, metadata), cursor, count)
            found += [job.id for job in some]
        assert found == expected != []


def test_the_queue_uses_the_database_that_a_sockets_url_names():
    with TemporaryDirectory() as folder, redis_running(folder, "--unixsocket", f"{folder}/socket"):
        url = f"unix://{folder}/socket?db=3"
        announce(celery_app(url), *QUEUE)
        assert connect(url).llen(queue_name(*QUEUE)) == 1


def test_the_queue_checks_certificates():
    assert celery_app("rediss://127.0.0.1").connection().ssl == {"ssl_cert_reqs": ssl.CERT_REQUIRED}


def test_a_dead_attempts_files_are_marked_for_removal_but_a_results_are_not(jobs):
    stale = claim_and_die(jobs)
    jobs.reap()
    assert jobs.finish(jobs.claim(*QUEUE), JobResult())
    assert jobs.redis.zrange(indexes.TRASH, 0, -1) == [f"jobs/a/{stale.lease}"]


def test_a_cancelled_job_stays_cancelled_and_a_deleted_one_leaves_nothing(jobs):
    held = jobs.claim(*QUEUE)
    assert jobs.cancel("a").status == "cancelled"
    assert (jobs.renew(held, 0.5), jobs.finish(held, JobResult()), jobs.get("a").status) == (
        False,
        False,
        "cancelled",
    )
    for job_id in "ab":
        jobs.delete(job_id)
    assert {key for key in jobs.redis.scan_iter() if not key.startswith(usage.KEY_PREFIX)} == {
        indexes.TRASH,
        stats.KEY,
    }
