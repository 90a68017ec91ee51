"""Where job records lie in Redis, and the indexes that follow from them."""

from itertools import product

from redis.client import Pipeline

from restora.service.record import JobRecord, Size

FINISHED_CHANNEL = "restora:finished"
# Sorted sets of job ids, each scored by when something is due.
LEASES = "restora:leases"
EXPIRIES = "restora:expiries"
WEBHOOKS = "restora:webhooks"
TRASH = "restora:trash"  # Of folders in the storage.
STOPPING_S = 15  # For a worker to notice that its lease has gone.


def record_key(job_id: str) -> str:
    return f"restora:job:{job_id}"


def queued_key(task: str, size: Size) -> str:
    return f"restora:queued:{task}:{size}"


def idempotency_key(owner: str, digest: str) -> str:
    return f"restora:idempotency:{digest}:{owner}"


def listing_key(owner: str, task: str | None, status: str | None) -> str:
    """A set of `cursor_of` each job, which sort by age."""
    return f"restora:listing:{task or '*'}:{status or '*'}:{owner}"


def cursor_of(job: JobRecord) -> str:
    return f"{round(job.created_at * 1e6):017d}-{job.id}"


def write(
    pipe: Pipeline, before: JobRecord | None, after: JobRecord | None, time: float, lease_s: float
) -> None:
    """Queue the commands that put `after` in the place of `before`. None is no record."""
    old, new = (_entries(job, time + lease_s) if job else {} for job in (before, after))
    for key, member in old.keys() - new.keys():
        pipe.zrem(key, member)
    for (key, member), score in new.items():
        if key == LEASES or old.get((key, member)) != score:
            pipe.zadd(key, {member: score})
    if after:
        pipe.set(record_key(after.id), after.model_dump_json())
    if after and not before:
        pipe.zrem(TRASH, after.folder)
        if after.idempotency:
            pipe.set(idempotency_key(after.owner, after.idempotency.key), after.id)
    if before and not after:
        pipe.delete(record_key(before.id))
        pipe.zadd(TRASH, {before.folder: time + STOPPING_S * bool(before.lease)})
        if before.idempotency:
            pipe.delete(idempotency_key(before.owner, before.idempotency.key))
    if before and after and before.lease and not after.lease and after.status != "succeeded":
        pipe.zadd(TRASH, {f"{before.folder}/{before.lease}": time + STOPPING_S})
    if before and not before.finished and (not after or after.finished):
        pipe.publish(FINISHED_CHANNEL, before.id)


def _entries(job: JobRecord, lapses: float) -> dict[tuple[str, str], float]:
    due = {
        queued_key(job.task, job.size): job.created_at if job.status == "queued" else None,
        LEASES: lapses if job.status == "running" else None,
        EXPIRIES: job.expires_at,
        WEBHOOKS: job.delivery.next_at if job.delivery else None,
    }
    listed = {
        (listing_key(job.owner, *kind), cursor_of(job)): 0.0
        for kind in product((None, job.task), (None, job.status))
    }
    return listed | {(key, job.id): score for key, score in due.items() if score is not None}
