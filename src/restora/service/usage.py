"""What each owner's jobs used, by task and UTC day. It is counted in the transaction that ends a job."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta

from redis import Redis
from redis.client import Pipeline

from restora.job import DailyUsage
from restora.service.connection import now
from restora.service.record import JobRecord

KEY_PREFIX = "restora:usage:1"  # The number is the format's version.
KEPT_DAYS = 400


def count(pipe: Pipeline, job: JobRecord, ended_at: float) -> None:
    """Queue the commands that count a job which ends now."""
    day = _day_of(ended_at)
    key = _key(job.owner, day)
    pipe.hincrby(key, f"{job.task} jobs")
    pipe.hincrbyfloat(key, f"{job.task} megapixels", job.megapixels if job.status == "succeeded" else 0)
    pipe.hincrbyfloat(key, f"{job.task} worker_seconds", job.worker_s)
    pipe.expireat(key, _expiry_of(day))


def restore(pipe: Pipeline, stored: Mapping[str, Mapping[str, str]]) -> None:
    """Queue the commands that add counters, which are given by their key without `KEY_PREFIX`."""
    for name, counters in stored.items():
        day, _, owner = name.partition(":")
        key = _key(owner, date.fromisoformat(day))
        for counter, value in counters.items():
            pipe.hincrbyfloat(key, counter, float(value))
        pipe.expireat(key, _expiry_of(date.fromisoformat(day)))


def read(redis: Redis, owner: str, first: date | None = None, last: date | None = None) -> list[DailyUsage]:
    """An owner's usage from the day `first` to the day `last`, both included, sorted by day and task."""
    today = _day_of(now(redis))
    kept = (today - timedelta(age) for age in reversed(range(KEPT_DAYS)))
    days = [day for day in kept if (first or day) <= day <= (last or day)]
    with redis.pipeline(transaction=False) as pipe:
        for day in days:
            pipe.hgetall(_key(owner, day))
        stored = pipe.execute()
    rows: dict[tuple[date, str], dict[str, float]] = defaultdict(dict)
    for day, counters in zip(days, stored, strict=True):
        for name, value in counters.items():
            task, counter = name.split(" ")
            rows[day, task][counter] = round(float(value), 6)
    return [
        DailyUsage.model_validate({"day": day, "task": task, **rows[day, task]}) for day, task in sorted(rows)
    ]


def key_at(owner: str, timestamp: float) -> str:
    return _key(owner, _day_of(timestamp))


def _day_of(timestamp: float) -> date:
    return datetime.fromtimestamp(timestamp, UTC).date()


def _expiry_of(day: date) -> datetime:
    return datetime.combine(day + timedelta(KEPT_DAYS), time(), UTC)


def _key(owner: str, day: date) -> str:
    return f"{KEY_PREFIX}:{day}:{owner}"
