"""Job records in Redis, and every change that can happen to one.

A running job belongs to the holder of its lease. A lease that is not renewed lapses, the job is
queued again, and whatever the old holder then tries is refused: so a job ends exactly once.
"""

import secrets
from collections.abc import Callable
from typing import Any, cast

from redis import Redis
from redis.client import Pipeline

from restora.service.record import Ending, JobError, JobRecord, ModelUsed

LEASE_S = 10.0
MAX_ATTEMPTS = 3
FINISHED_CHANNEL = "restora:finished"
LEASES = "restora:leases"  # Running jobs' ids, scored by when their leases lapse.
TIMEOUT_S = 5


def connect(url: str) -> Redis:
    return Redis.from_url(
        url, decode_responses=True, socket_timeout=TIMEOUT_S, socket_connect_timeout=TIMEOUT_S
    )


def now(redis: Redis) -> float:
    seconds, microseconds = redis.time()
    return float(seconds + microseconds / 1e6)


class Jobs:
    def __init__(self, redis: Redis, lease_s: float = LEASE_S) -> None:
        self.redis, self.lease_s = redis, lease_s

    def add(self, job: JobRecord) -> None:
        with self.redis.pipeline() as pipe:
            self._write(pipe, job, job.created_at)
            pipe.execute()

    def get(self, job_id: str) -> JobRecord | None:
        stored = self.redis.get(_key(job_id))
        return JobRecord.model_validate_json(stored) if stored else None

    def position(self, job: JobRecord) -> int | None:
        """How many queued jobs of its task are ahead of this one."""
        return (
            cast(int | None, self.redis.zrank(_queued(job.task), job.id)) if job.status == "queued" else None
        )

    def oldest_queued(self, task: str, count: int, older_than_s: float) -> list[str]:
        before = now(self.redis) - older_than_s
        return cast(list[str], self.redis.zrangebyscore(_queued(task), "-inf", before, start=0, num=count))

    def claim(self, job_id: str, model: ModelUsed) -> JobRecord | None:
        """Take a queued job's lease. None if the job is not queued, as when a message comes twice."""

        def change(job: JobRecord, time: float) -> dict[str, Any] | None:
            if job.status != "queued":
                return None
            lease = secrets.token_hex(8)
            return {
                "status": "running",
                "lease": lease,
                "attempts": job.attempts + 1,
                "model": model,
                "started_at": time,
            }

        return self._change(job_id, change)

    def renew(self, held: JobRecord, progress: float) -> bool:
        """Extend the lease. False if it was lost."""
        return self._change_held(held, lambda time: {"progress": progress})

    def finish(self, held: JobRecord, ending: Ending) -> bool:
        """End the job. False if the lease was lost."""
        return self._change_held(held, lambda time: _ended(ending, time))

    def release(self, held: JobRecord) -> bool:
        """Hand a job back on a clean shutdown, which does not count as an attempt."""
        return self._change_held(held, lambda time: _REQUEUED | {"attempts": held.attempts - 1})

    def reap(self) -> list[JobRecord]:
        """Queue again the jobs whose workers died, and return them; fail those out of attempts."""

        def change(job: JobRecord, time: float) -> dict[str, Any] | None:
            lapses = self.redis.zscore(LEASES, job.id)
            if lapses is None or lapses > time:
                return None
            if job.attempts < MAX_ATTEMPTS:
                return _REQUEUED
            message = f"The worker died during each of {MAX_ATTEMPTS} attempts. It may need more memory."
            return _ended(Ending(error=JobError(code="worker_lost", message=message, retryable=False)), time)

        lapsed = cast(list[str], self.redis.zrangebyscore(LEASES, "-inf", now(self.redis)))
        changed = [self._change(job_id, change) for job_id in lapsed]
        return [job for job in changed if job and job.status == "queued"]

    def _change_held(self, held: JobRecord, fields: Callable[[float], dict[str, Any]]) -> bool:
        return bool(
            self._change(held.id, lambda job, time: fields(time) if job.lease == held.lease else None)
        )

    def _change(
        self, job_id: str, change: Callable[[JobRecord, float], dict[str, Any] | None]
    ) -> JobRecord | None:
        """Set the fields that `change` returns, atomically. It runs again if another writer was first."""

        def attempt(pipe: Pipeline) -> JobRecord | None:
            job, time = self.get(job_id), now(self.redis)
            if job is None or (fields := change(job, time)) is None:
                return None
            job = job.model_copy(update=fields)
            pipe.multi()
            self._write(pipe, job, time)
            return job

        changed = self.redis.transaction(cast(Any, attempt), _key(job_id), value_from_callable=True)
        return cast(JobRecord | None, changed)

    def _write(self, pipe: Pipeline, job: JobRecord, time: float) -> None:
        """Store the record, and make the indexes agree with it."""
        pipe.set(_key(job.id), job.model_dump_json())
        pipe.zrem(_queued(job.task), job.id)
        pipe.zrem(LEASES, job.id)
        if job.status == "queued":
            pipe.zadd(_queued(job.task), {job.id: job.created_at})
        elif job.status == "running":
            pipe.zadd(LEASES, {job.id: time + self.lease_s})
        else:
            pipe.publish(FINISHED_CHANNEL, job.id)


_REQUEUED: dict[str, Any] = {
    "status": "queued",
    "lease": None,
    "progress": 0.0,
    "model": None,
    "started_at": None,
}


def _ended(ending: Ending, time: float) -> dict[str, Any]:
    outcome = {"status": "failed"} if ending.error else {"status": "succeeded", "progress": 1.0}
    return {**outcome, "lease": None, "finished_at": time, "ending": ending}


def _key(job_id: str) -> str:
    return f"restora:job:{job_id}"


def _queued(task: str) -> str:
    return f"restora:queued:{task}"
