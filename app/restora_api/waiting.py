"""Wakes the clients that wait for jobs. They all share one Redis subscription."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from redis import RedisError
from redis.asyncio import Redis

from restora.service.fairness import Seats, has_several_owners
from restora.service.indexes import FINISHED_CHANNEL
from restora.service.jobs import Jobs
from restora.service.record import JobRecord
from restora.service.settings import Settings

log = logging.getLogger(__name__)

RECHECK_S = 1.0  # Waiters also poll, because a notice is lost while the subscription is down.
MAX_POLLS_A_SECOND = 50  # For all of an owner's waiting clients together.

Notices = asyncio.Queue[str]  # Each is the record of a job that has ended, or is empty if it was deleted.


class JobWaiters:
    def __init__(self, jobs: Jobs, settings: Settings) -> None:
        self.jobs, self.redis_url = jobs, settings.required_redis_url()
        self.seats = Seats(settings.max_waiting_clients, has_several_owners(settings))
        self.subscribers: defaultdict[str, set[Notices]] = defaultdict(set)
        # Set on shutdown, so that waiting clients get their job instead of a dropped connection.
        self.closing = False

    def poll_s(self, owner: str, shortest_s: float) -> float:
        """The pause between a waiting client's polls. It grows with their number, to spare the other owners."""
        return max(shortest_s, self.seats.held[owner] / MAX_POLLS_A_SECOND)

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
                            for waiter in self.subscribers.get(job_id, ()):
                                waiter.put_nowait(record)
            except (RedisError, OSError) as error:
                log.warning("Redis does not answer: %s", error)
                await asyncio.sleep(RECHECK_S)

    @contextmanager
    def subscribed(self, job_id: str) -> Iterator[Notices]:
        self.subscribers[job_id].add(notices := Notices())
        try:
            yield notices
        finally:
            self.subscribers[job_id].discard(notices)
            if not self.subscribers[job_id]:
                del self.subscribers[job_id]

    async def until_finished(
        self, job: JobRecord, seconds: float, request: Request, notices: Notices | None = None
    ) -> JobRecord:
        """Return the job when it ends, the time is up or the client hangs up, or at once if there is no seat.

        A caller who `subscribed` before the job was stored passes its `notices`, which spares a look at the record.
        """
        if not seconds or job.finished or not self.seats.has_room(job.owner):
            return job
        with self.seats.holding(job.owner):
            watching = asyncio.create_task(
                self._follow(job, seconds, notices) if notices else self.watch(job, seconds)
            )
            tasks = watching, asyncio.create_task(_until_disconnected(request))
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                return watching.result() if watching.done() else job
            finally:
                for task in tasks:
                    task.cancel()

    async def watch(self, job: JobRecord, seconds: float) -> JobRecord:
        """Like `until_finished`, for a client that holds a seat already."""
        with self.subscribed(job.id) as notices:
            # The job may have ended between the caller's reading and this subscription.
            return await self._follow(await self._latest(job), seconds, notices)

    async def _follow(self, job: JobRecord, seconds: float, notices: Notices) -> JobRecord:
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        while not (job.finished or self.closing or clock() >= deadline):
            with suppress(TimeoutError):
                async with asyncio.timeout(min(self.poll_s(job.owner, RECHECK_S), deadline - clock())):
                    if record := await notices.get():
                        return JobRecord.model_validate_json(record)
            job = await self._latest(job)
        return job

    async def _latest(self, job: JobRecord) -> JobRecord:
        """A deleted job counts as cancelled."""
        try:
            latest = await run_in_threadpool(self.jobs.get, job.id)
        except RedisError:  # The job is stored, so the caller must get its id even during an outage.
            return job
        return latest or job.model_copy(update={"status": "cancelled"})


async def _until_disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
