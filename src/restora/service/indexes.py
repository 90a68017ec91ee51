"""The Redis keys of job records, and the indexes that are derived from the records."""

import hashlib
import json
from itertools import product

from redis.client import Pipeline

from restora.service.record import JobRecord, Size

# Each message is a job's id, a space, and its record unless it was deleted.
FINISHED_CHANNEL = "restora:finished"
# Sorted sets of job ids, each scored by when something is due.
LEASES = "restora:leases"
EXPIRIES = "restora:expiries"
WEBHOOKS = "restora:webhooks"
TRASH = "restora:trash"  # This one holds storage folders, scored by when they may be removed.
ORPHANS = "restora:orphans"  # The same, for folders that were found without a record.
WEBHOOK_SECRETS = "restora:webhook-secrets"  # A hash, by owner.
STOP_GRACE_S = 15  # Files are kept this long, so that a worker can notice that it has lost its lease.

# Self-clocked fair queuing (Golestani, "A self-clocked fair queueing scheme for broadband applications", 1994).
# A queue is sorted by virtual finish time, called `turn` here, and its clock is the turn of the job that last
# started. A new job's turn is its cost plus the later of that clock and its owner's last turn. A requeued job has
# a negative cost, which puts it at the front. The keys are the queue, the owner's part of it, and the clock.
ENQUEUE = """
local id, cost, time = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local front = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2]
if not front then redis.call('SET', KEYS[3], time) end
local turn = math.min(tonumber(front or time), tonumber(redis.call('GET', KEYS[3]) or front))
if cost > 0 then
  turn = math.max(turn, tonumber(redis.call('ZRANGE', KEYS[2], -1, -1, 'WITHSCORES')[2]) or turn)
end
for index = 1, 2 do redis.call('ZADD', KEYS[index], string.format('%.7f', turn + cost), id) end
"""
DEQUEUE = """
local id, starts = ARGV[1], ARGV[2] == '1'
local turn = redis.call('ZSCORE', KEYS[1], id)
for index = 1, 2 do redis.call('ZREM', KEYS[index], id) end
if redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call('DEL', KEYS[3])
elseif starts and turn then
  redis.call('SET', KEYS[3], turn)
end
"""
TURN_PER_WORK_S = 1e-4
LEAST_TURN = 2e-6  # The step between two turns must survive the rounding of a score.


def read_ahead_key(job_id: str) -> str:
    return f"restora:read-ahead:{job_id}"


def record_key(job_id: str) -> str:
    return f"restora:job:{job_id}"


def galleries_key(owner: str) -> str:
    return f"restora:galleries:{owner}"


def upload_key(upload_id: str) -> str:
    return f"restora:upload:{upload_id}"


def queued_key(task: str, size: Size) -> str:
    return f"restora:queued:{task}:{size}"


def queued_by_age_key(task: str, size: Size) -> str:
    """The key of the same jobs as `queued_key`, sorted by creation time."""
    return f"restora:waiting:{task}:{size}"


def idempotency_key(owner: str, digest: str) -> str:
    return f"restora:idempotency:{digest}:{owner}"


def listing_key(owner: str, task: str | None, status: str | None) -> str:
    """The key of a set that holds `cursor_of` each matching job. Cursors sort by creation time."""
    return f"restora:listing:{task or '*'}:{status or '*'}:{owner}"


def metadata_index_key(owner: str, name: str, value: str, status: str | None) -> str:
    """Like `listing_key`, for the jobs that have one metadata value."""
    digest = hashlib.sha256(json.dumps([name, value]).encode()).hexdigest()[:32]
    return f"restora:labelled:{digest}:{status or '*'}:{owner}"


def cursor_of(job: JobRecord) -> str:
    return f"{round(job.created_at * 1e6):017d}-{job.id}"


def write(
    pipe: Pipeline, before: JobRecord | None, after: JobRecord | None, time: float, lease_s: float
) -> None:
    """Queue the commands that replace the record `before` with `after`, and update every index.

    `before` is None for a new job, and `after` is None for a deleted one.
    """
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
        pipe.zadd(TRASH, {before.folder: time + (STOP_GRACE_S if before.lease else 0)})
        if before.idempotency:
            pipe.delete(idempotency_key(before.owner, before.idempotency.key))
    if before and after and before.lease and not after.lease and after.status != "succeeded":
        pipe.zadd(TRASH, {f"{before.folder}/{before.lease}": time + STOP_GRACE_S})
    if before and after and after.checkpointed and after.finished and not before.finished:
        pipe.zadd(TRASH, {after.checkpoints: time + (STOP_GRACE_S if after.status == "cancelled" else 0)})
    if before and not before.finished and (not after or after.finished):
        pipe.publish(FINISHED_CHANNEL, f"{before.id} {record}")


def _requeue(pipe: Pipeline, before: JobRecord | None, after: JobRecord | None, time: float) -> None:
    was, is_now = (bool(job and job.status == "queued") for job in (before, after))
    if not (job := after or before) or was == is_now:
        return
    queue = queued_key(job.task, job.size)
    keys = queue, f"{queue}:{job.owner}", f"restora:clock:{job.task}:{job.size}"
    if is_now:
        returns = before and before.size == job.size
        cost = -LEAST_TURN if returns else max(TURN_PER_WORK_S * job.work_s, LEAST_TURN)
        pipe.eval(ENQUEUE, len(keys), *keys, job.id, cost, time)
    else:
        pipe.eval(DEQUEUE, len(keys), *keys, job.id, int(bool(after and after.status == "running")))


def _entries(job: JobRecord, lease_expires_at: float) -> dict[tuple[str, str], float]:
    due = {
        queued_by_age_key(job.task, job.size): job.created_at if job.status == "queued" else None,
        LEASES: lease_expires_at if job.status == "running" else None,
        EXPIRIES: job.expires_at,
        WEBHOOKS: job.delivery.next_at if job.delivery else None,
    }
    keys = [listing_key(job.owner, *kind) for kind in product((None, job.task), (None, job.status))]
    keys += [
        metadata_index_key(job.owner, *pair, x) for pair, x in product(job.labels.items(), (None, job.status))
    ]
    listed = {(key, cursor_of(job)): 0.0 for key in keys}
    return listed | {(key, job.id): score for key, score in due.items() if score is not None}
