"""Where job records lie in Redis, and the indexes that follow from them."""

import hashlib
import json
from itertools import product

from redis.client import Pipeline

from restora.service.record import JobRecord, Size

FINISHED_CHANNEL = "restora:finished"  # A notice is a job's id, a space, and its record unless deleted.
# Sorted sets of job ids, each scored by when something is due.
LEASES = "restora:leases"
EXPIRIES = "restora:expiries"
WEBHOOKS = "restora:webhooks"
TRASH = "restora:trash"  # Of folders in the storage.
STOPPING_S = 15  # For a worker to notice that its lease has gone.

# Self-clocked fair queuing (Golestani, 1994). A queue is sorted by turn: a job's comes its own cost after
# that of its owner's last job, or of the queue's first. A job that had its turn goes back to the front.
ENQUEUE = """
local id, cost, time = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local turn = tonumber(redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2]) or time
if cost > 0 then
  turn = math.max(turn, tonumber(redis.call('ZRANGE', KEYS[2], -1, -1, 'WITHSCORES')[2]) or turn)
end
for _, key in ipairs(KEYS) do redis.call('ZADD', key, string.format('%.7f', turn + cost), id) end
"""
TURN = 1e-4  # For each megapixel, and one more for the job.


def record_key(job_id: str) -> str:
    return f"restora:job:{job_id}"


def queued_key(task: str, size: Size) -> str:
    return f"restora:queued:{task}:{size}"


def waiting_key(task: str, size: Size) -> str:
    """The same jobs as at `queued_key`, by age."""
    return f"restora:waiting:{task}:{size}"


def idempotency_key(owner: str, digest: str) -> str:
    return f"restora:idempotency:{digest}:{owner}"


def listing_key(owner: str, task: str | None, status: str | None) -> str:
    """A set of `cursor_of` each job, which sort by age."""
    return f"restora:listing:{task or '*'}:{status or '*'}:{owner}"


def labelled_key(owner: str, name: str, value: str, status: str | None) -> str:
    """As `listing_key`, for one item of metadata."""
    digest = hashlib.sha256(json.dumps([name, value]).encode()).hexdigest()[:32]
    return f"restora:labelled:{digest}:{status or '*'}:{owner}"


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
    _requeue(pipe, before, after, time)
    record = after.model_dump_json() if after else ""
    if after:
        pipe.set(record_key(after.id), record)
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
    if before and after and after.checkpointed and after.finished and not before.finished:
        pipe.zadd(TRASH, {after.checkpoints: time + STOPPING_S * (after.status == "cancelled")})
    if before and not before.finished and (not after or after.finished):
        pipe.publish(FINISHED_CHANNEL, f"{before.id} {record}")


def _requeue(pipe: Pipeline, before: JobRecord | None, after: JobRecord | None, time: float) -> None:
    was, is_now = (bool(job and job.status == "queued") for job in (before, after))
    if not (job := after or before) or was == is_now:
        return
    queues = queued_key(job.task, job.size), f"{queued_key(job.task, job.size)}:{job.owner}"
    if is_now:
        pipe.eval(ENQUEUE, 2, *queues, job.id, -TURN if before else TURN * (1 + job.megapixels), time)
    else:
        for key in queues:
            pipe.zrem(key, job.id)


def _entries(job: JobRecord, lapses: float) -> dict[tuple[str, str], float]:
    due = {
        waiting_key(job.task, job.size): job.created_at if job.status == "queued" else None,
        LEASES: lapses if job.status == "running" else None,
        EXPIRIES: job.expires_at,
        WEBHOOKS: job.delivery.next_at if job.delivery else None,
    }
    keys = [listing_key(job.owner, *kind) for kind in product((None, job.task), (None, job.status))]
    keys += [labelled_key(job.owner, *pair, x) for pair, x in product(job.labels.items(), (None, job.status))]
    listed = {(key, cursor_of(job)): 0.0 for key in keys}
    return listed | {(key, job.id): score for key, score in due.items() if score is not None}
