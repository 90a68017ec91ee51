"""Waking the clients that wait for a job, through one subscription for them all."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fastapi.concurrency import run_in_threadpool
from redis import RedisError
from redis.asyncio import Redis

from restora.service.indexes import FINISHED_CHANNEL
from restora.service.jobs import Jobs
from restora.service.record import JobRecord

log = logging.getLogger(__name__)

RECHECK_S = 1.0  # A notice is lost if it comes while the subscription is down.


class Waiting:
    def __init__(self, jobs: Jobs, redis_url: str, most: int) -> None:
        self.jobs, self.redis_url, self.most, self.count = jobs, redis_url, most, 0
        self.waiters: defaultdict[str, set[asyncio.Queue[str]]] = defaultdict(set)
        self.closing = False  # Set on shutdown, so that waiters get their job's id and not a cut line.

    @property
    def full(self) -> bool:
        return self.count >= self.most

    @contextmanager
    def seat(self) -> Iterator[None]:
        """Count a client that waits."""
        self.count += 1
        try:
            yield
        finally:
            self.count -= 1

    async def listen(self) -> None:
        while True:
            try:
                async with (
                    Redis.from_url(self.redis_url, decode_responses=True) as redis,
                    redis.pubsub() as notices,
                ):
                    await notices.subscribe(FINISHED_CHANNEL)
                    while True:
                        if notice := await notices.get_message(
                            ignore_subscribe_messages=True, timeout=RECHECK_S
                        ):
                            job_id, _, record = notice["data"].partition(" ")
                            for waiter in self.waiters.get(job_id, ()):
                                waiter.put_nowait(record)
            except (RedisError, OSError) as error:
                log.warning("Redis does not answer: %s", error)
                await asyncio.sleep(RECHECK_S)

    async def until_finished(self, job: JobRecord, seconds: float) -> JobRecord:
        """The job as it stands when it ends or the time is up; at once, if too many wait."""
        if self.full:
            return job
        with self.seat():
            return await self.watch(job, seconds)

    async def watch(self, job: JobRecord, seconds: float) -> JobRecord:
        """As `until_finished`, for a client that has a `seat`."""
        clock, notices = asyncio.get_running_loop().time, asyncio.Queue[str]()
        deadline = clock() + seconds
        self.waiters[job.id].add(notices)
        try:
            while seconds and not job.finished:
                with suppress(RedisError):  # The job is on record: an outage must not hide its id.
                    latest = await run_in_threadpool(self.jobs.get, job.id)
                    job = latest or job.model_copy(update={"status": "cancelled"})  # It was deleted.
                if job.finished or self.closing or clock() >= deadline:
                    break
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(RECHECK_S, deadline - clock())):
                        if record := await notices.get():
                            return JobRecord.model_validate_json(record)
            return job
        finally:
            self.waiters[job.id].discard(notices)
            if not self.waiters[job.id]:
                del self.waiters[job.id]
