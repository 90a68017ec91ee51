"""Job records in Redis, and every change that can happen to one.

A running job belongs to the holder of its lease. A lease that is not renewed lapses, the job is
queued again, and whatever the old holder then tries is refused: so a job ends exactly once.
"""

import logging
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast, get_args

from pydantic import ValidationError
from redis import Redis
from redis.client import Pipeline

from restora.errors import NotFoundError
from restora.job import JobError
from restora.service import indexes, stats, usage
from restora.service.connection import now, transaction
from restora.service.record import Delivery, Idempotency, JobRecord, JobResult, Queue, Size

log = logging.getLogger(__name__)

# A worker renews its lease twice a second, so a job is requeued only after many missed renewals.
LEASE_S = 10.0
MAX_ATTEMPTS = 3
DUE_BATCH_SIZE = 200
POSTPONE_S = 600  # What could not be dealt with is tried again after this long.
COUNT_ALL = "local n = 0 for _, key in ipairs(KEYS) do n = n + redis.call('ZCARD', key) end return n"
FRONTS = """
local fronts = {}
for index, key in ipairs(KEYS) do fronts[index] = redis.call('ZRANGE', key, 0, ARGV[1] - 1) end
return fronts
"""
FRONT_LENGTH = 32  # A worker tries this many jobs, because other workers are claiming from the front too.

Fields = dict[str, Any]
REQUEUED: Fields = {"status": "queued", "lease": None, "progress": 0.0, "model": None, "started_at": None}


class Jobs:
    def __init__(self, redis: Redis, retention_s: float, lease_s: float = LEASE_S) -> None:
        self.redis, self.retention_s, self.lease_s = redis, retention_s, lease_s

    def add(self, job: JobRecord) -> JobRecord:
        """Store and return `job`. If its idempotency key is in use, return the earlier job instead."""
        watched = [indexes.idempotency_key(job.owner, job.idempotency.key)] if job.idempotency else []

        def attempt(pipe: Pipeline) -> JobRecord:
            if first := self.find_by_idempotency_key(job.owner, job.idempotency):
                return first
            pipe.multi()
            indexes.write(pipe, None, job, job.created_at, self.lease_s)
            return job

        return transaction(self.redis, attempt, *watched)

    def get(self, job_id: str) -> JobRecord | None:
        stored = self.redis.get(indexes.record_key(job_id))
        return JobRecord.model_validate_json(stored) if stored else None

    def owned(self, job_id: str, owner: str) -> JobRecord:
        job = self.get(job_id)
        if job is None or job.owner != owner:
            raise NotFoundError("id", "there is no such job. It may have expired, or been deleted.")
        return job

    def find_by_idempotency_key(self, owner: str, idempotency: Idempotency | None) -> JobRecord | None:
        job_id = idempotency and self.redis.get(indexes.idempotency_key(owner, idempotency.key))
        return self.get(str(job_id)) if job_id else None

    def position(self, job: JobRecord) -> int | None:
        """How many jobs are ahead of this one in its queue."""
        if job.status != "queued":
            return None
        return cast(int | None, self.redis.zrank(indexes.queued_key(job.task, job.size), job.id))

    def count_queued(self, tasks: Iterable[str]) -> int:
        keys = [indexes.queued_key(task, size) for task in tasks for size in get_args(Size)]
        return cast(int, self.redis.eval(COUNT_ALL, len(keys), *keys))

    def count_queued_of(self, owner: str) -> int:
        return self.redis.zcard(indexes.listing_key(owner, None, "queued"))

    def fronts(self, queues: Sequence[Queue]) -> dict[Queue, list[str]]:
        """The ids of the first jobs in each of the `queues` that has any."""
        keys = [indexes.queued_key(*queue) for queue in queues]
        found = cast(list[list[str]], self.redis.eval(FRONTS, len(keys), *keys, FRONT_LENGTH))
        return {queue: ids for queue, ids in zip(queues, found, strict=True) if ids}

    def due(self, index: str, count: int = DUE_BATCH_SIZE) -> list[str]:
        """The members of a sorted set from `indexes` whose scheduled time has passed."""
        return cast(list[str], self.redis.zrangebyscore(index, "-inf", now(self.redis), start=0, num=count))

    def postpone(self, index: str, member: str) -> None:
        """Make a member of such a set due later, so that it does not hold up the others."""
        self.redis.zadd(index, {member: now(self.redis) + POSTPONE_S}, xx=True)

    def claim_job(self, job_id: str, size: Size) -> JobRecord | None:
        """Lease one job, if it is still in a queue of this size."""

        def fields(job: JobRecord, time: float) -> Fields | None:
            running = {
                "status": "running",
                "lease": secrets.token_hex(8),
                "attempts": job.attempts + 1,
                "started_at": time,
            }
            return running if (job.status, job.size) == ("queued", size) else None

        return self.change(job_id, fields)

    def claim(self, task: str, size: Size, front: Sequence[str] = ()) -> JobRecord | None:
        """Lease the next job in a queue. Return None if there is none, as after a duplicate message.

        A caller that has just read the queue's `front` passes it.
        """
        for job_id in front or self.fronts([(task, size)]).get((task, size), ()):
            try:
                if job := self.claim_job(job_id, size):
                    return job
            except ValidationError:
                log.error("The record of job %s cannot be read, so the job is passed over", job_id)
                self.move_to_back(job_id, task, size)
        return None

    def renew(self, held: JobRecord, progress: float) -> bool:
        """Extend the lease. False if it was lost."""
        return self._change_if_leased(held, lambda job, time: {"progress": progress})

    def note_checkpoint(self, held: JobRecord) -> bool:
        """Record a checkpoint and reset the attempts, since a job that makes progress is not in a crash loop."""
        return self._change_if_leased(held, lambda job, time: {"checkpointed": True, "attempts": 1})

    def finish(self, held: JobRecord, ending: JobResult, stages_s: Mapping[str, float] = {}) -> bool:
        """End the job. False if the lease was lost."""
        return self._change_if_leased(
            held, lambda job, time: self._finished_fields(job, ending, time), stages_s
        )

    def release(self, held: JobRecord) -> bool:
        """Hand a job back on a clean shutdown, which does not count as an attempt."""
        return self._change_if_leased(held, lambda job, time: REQUEUED | {"attempts": job.attempts - 1})

    def make_long(self, held: JobRecord, work_s: float) -> bool:
        """Hand back a job to the long queue, with a better estimate. That does not count as an attempt."""
        moved = REQUEUED | {"size": "long", "work_s": work_s}
        return self._change_if_leased(held, lambda job, time: moved | {"attempts": job.attempts - 1})

    def abandon(self, held: JobRecord, cause: str | JobError) -> bool:
        """Hand back a job that cannot go on. The job may be the reason, so the attempt counts.

        After its last attempt, the job fails with the error `cause`, or as lost with that explanation.
        """
        return self._change_if_leased(held, lambda job, time: self._fields_after_attempt(job, time, cause))

    def move_to_back(self, job_id: str, task: str, size: Size) -> None:
        """Move a job to the back of its queue, if it is queued."""
        queue = indexes.queued_key(task, size)
        for _, turn in cast(list[tuple[str, float]], self.redis.zrange(queue, -1, -1, withscores=True)):
            self.redis.zadd(queue, {job_id: turn + indexes.LEAST_TURN}, xx=True)

    def cancel(self, job_id: str) -> JobRecord | None:
        """Cancel a job and return its record. A job that has already ended is unchanged."""

        def fields(job: JobRecord, time: float) -> Fields | None:
            cancelled = {"status": "cancelled", "progress": job.progress}
            return None if job.finished else self._finished_fields(job, JobResult(), time) | cancelled

        return self.change(job_id, fields) or self.get(job_id)

    def delete(self, job_id: str) -> None:
        def attempt(pipe: Pipeline) -> None:
            job, time = self.get(job_id), now(self.redis)
            pipe.multi()
            indexes.write(pipe, job, None, time, self.lease_s)
            if job and not job.finished:
                usage.count(pipe, job.model_copy(update=_attempt_over(job, time)), time)

        transaction(self.redis, attempt, indexes.record_key(job_id))

    def reap(self) -> list[JobRecord]:
        """Requeue and return the jobs whose leases expired. Those with no attempts left fail instead."""

        def fields(job: JobRecord, time: float) -> Fields | None:
            lease_expires_at = self.redis.zscore(indexes.LEASES, job.id)
            if lease_expires_at is None or lease_expires_at > time:
                return None
            return self._fields_after_attempt(job, time, "It may need more memory.")

        changed = []
        for job_id in self.due(indexes.LEASES):
            try:
                changed.append(self.change(job_id, fields))
            except ValidationError:
                log.error("The record of job %s cannot be read, so its lease is left as it is", job_id)
                self.postpone(indexes.LEASES, job_id)
        return [job for job in changed if job and job.status == "queued"]

    def change(
        self,
        job_id: str,
        fields: Callable[[JobRecord, float], Fields | None],
        stages_s: Mapping[str, float] = {},
    ) -> JobRecord | None:
        """Atomically apply the update that `fields` returns for the job and the current time.

        `fields` is called again if another writer got there first. If it returns None, so does this method.
        """

        def attempt(pipe: Pipeline) -> JobRecord | None:
            job, time = self.get(job_id), now(self.redis)
            if job is None or (update := fields(job, time)) is None:
                return None
            if update.get("status", "running") != "running":
                update = update | _attempt_over(job, time)
            changed = job.model_copy(update=update)
            pipe.multi()
            indexes.write(pipe, job, changed, time, self.lease_s)
            stats.count(pipe, job, changed, stages_s)
            if changed.finished and not job.finished:
                usage.count(pipe, changed, time)
            return changed

        return transaction(self.redis, attempt, indexes.record_key(job_id))

    def _change_if_leased(
        self,
        held: JobRecord,
        fields: Callable[[JobRecord, float], Fields],
        stages_s: Mapping[str, float] = {},
    ) -> bool:
        def if_leased(job: JobRecord, time: float) -> Fields | None:
            return {"model": held.model} | fields(job, time) if job.lease == held.lease else None

        return bool(self.change(held.id, if_leased, stages_s))

    def _fields_after_attempt(self, job: JobRecord, time: float, cause: str | JobError) -> Fields:
        if job.attempts < MAX_ATTEMPTS:
            return REQUEUED
        if isinstance(cause, str):
            message = f"The worker died during each of {MAX_ATTEMPTS} attempts. {cause}"
            cause = JobError(code="worker_lost", message=message, retryable=False)
        return self._finished_fields(job, JobResult(error=cause), time)

    def _finished_fields(self, job: JobRecord, ending: JobResult, time: float) -> Fields:
        return {
            **({"status": "failed"} if ending.error else {"status": "succeeded", "progress": 1.0}),
            "lease": None,
            "finished_at": time,
            "expires_at": time + self.retention_s,
            "ending": ending,
            "delivery": Delivery(next_at=time) if job.params.get("webhook") else None,
        }


def _attempt_over(job: JobRecord, time: float) -> Fields:
    """Add the time of the job's current attempt, if it has one, to that of its earlier ones."""
    if job.status != "running" or job.started_at is None:
        return {}
    return {"worker_s": job.worker_s + max(time - job.started_at, 0)}
