import json
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from restora.service import indexes
from restora.service.connection import connect
from restora.service.jobs import MAX_ATTEMPTS, Jobs
from restora.service.queue import announce, celery_app, queue_name
from restora.service.record import Ending, JobRecord
from tests.running import redis_server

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
    assert not jobs.finish(stale, Ending(output={"by": "stale"}))
    assert jobs.finish(fresh, Ending(output={"by": "fresh"}))
    assert not jobs.finish(fresh, Ending())
    assert jobs.claim(*QUEUE).id == "b"
    assert jobs.get("a").ending.output == {"by": "fresh"}


def test_a_job_that_keeps_killing_workers_fails_but_clean_shutdowns_do_not_count(jobs):
    for _ in range(MAX_ATTEMPTS):
        assert jobs.release(jobs.claim(*QUEUE))
        assert claim_and_die(jobs)
        jobs.reap()
    assert (jobs.get("a").status, jobs.get("a").ending.error.code) == ("failed", "worker_lost")


def test_a_record_of_format_1_opens_whole():
    stored = (Path(__file__).parent / "job_format_1.json").read_text()
    assert JobRecord.model_validate_json(stored).model_dump(mode="json") == json.loads(stored)


def test_the_queue_uses_the_database_that_a_sockets_url_names():
    with TemporaryDirectory() as folder, redis_server(folder, "--unixsocket", f"{folder}/socket"):
        url = f"unix://{folder}/socket?db=3"
        announce(celery_app(url), *QUEUE)
        assert connect(url).llen(queue_name(*QUEUE)) == 1


def test_the_queue_checks_certificates():
    assert celery_app("rediss://127.0.0.1").connection().ssl == {"ssl_cert_reqs": ssl.CERT_REQUIRED}


def test_a_dead_attempts_files_are_marked_for_removal_but_a_results_are_not(jobs):
    stale = claim_and_die(jobs)
    jobs.reap()
    assert jobs.finish(jobs.claim(*QUEUE), Ending())
    assert jobs.redis.zrange(indexes.TRASH, 0, -1) == [f"jobs/a/{stale.lease}"]


def test_a_cancelled_job_stays_cancelled_and_a_deleted_one_leaves_nothing(jobs):
    held = jobs.claim(*QUEUE)
    assert jobs.cancel("a").status == "cancelled"
    assert (jobs.renew(held, 0.5), jobs.finish(held, Ending()), jobs.get("a").status) == (
        False,
        False,
        "cancelled",
    )
    for job_id in "ab":
        jobs.delete(job_id)
    assert jobs.redis.keys() == [indexes.TRASH]
