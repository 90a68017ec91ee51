"""A client that waits learns of its job's end, wherever that falls."""

import asyncio
from types import SimpleNamespace

import pytest

from restora.service.connection import connect
from restora.service.indexes import FINISHED_CHANNEL
from restora.service.jobs import Jobs
from restora.service.record import JobRecord
from restora.service.settings import Settings
from restora_api import waiting


@pytest.mark.parametrize("ending", ["cancel", "delete"])
@pytest.mark.parametrize("notice", ["heard", "earlier than the subscription", "lost"])
def test_a_job_that_ends_before_the_wait_begins_is_seen_to_end(redis_url, monkeypatch, ending, notice):
    monkeypatch.setattr(waiting, "RECHECK_S", 0.01 if notice == "lost" else 60)
    jobs = Jobs(connect(redis_url), 60)
    waiters = waiting.JobWaiters(jobs, Settings(redis_url=redis_url))

    async def wait():
        request, listening = SimpleNamespace(receive=asyncio.Event().wait), None
        if notice == "heard":
            listening = asyncio.create_task(waiters.listen())
            while not jobs.redis.pubsub_numsub(FINISHED_CHANNEL)[0][1]:
                await asyncio.sleep(0.01)
        with waiters.subscribed("a") as notices:
            job = jobs.add(JobRecord(id="a", task="fuse", owner="ann", params={}, inputs={}, created_at=1))
            getattr(jobs, ending)(job.id)
            given = None if notice == "earlier than the subscription" else notices
            ended = await asyncio.wait_for(waiters.until_finished(job, 60, request, given), 20)
        if listening:
            listening.cancel()
        return ended

    assert asyncio.run(wait()).status == "cancelled"
    assert not waiters.subscribers
