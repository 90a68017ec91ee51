"""Lists an owner's jobs. The time that a page takes does not grow with the number of jobs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

from pydantic import ValidationError
from redis import Redis

from restora.job import Status
from restora.service import indexes
from restora.service.record import JobRecord

# This bounds the work for one page when records must be matched against several filters.
MAX_RECORDS_SCANNED = 2000


@dataclass(frozen=True)
class Selection:
    owner: str
    task: str | None = None
    status: Status | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)

    def matches(self, job: JobRecord) -> bool:
        return (
            self.task in (None, job.task)
            and self.status in (None, job.status)
            and self.metadata.items() <= job.labels.items()
        )


def page(
    redis: Redis, selection: Selection, cursor: str | None, count: int
) -> tuple[list[JobRecord], str | None]:
    """Up to `count` jobs from before `cursor`, newest first, and the next page's cursor."""
    keys = [
        indexes.metadata_index_key(selection.owner, *pair, selection.status)
        for pair in selection.metadata.items()
    ]
    keys.append(indexes.listing_key(selection.owner, selection.task, selection.status))
    key = min(keys, key=redis.zcard) if len(keys) > 1 else keys[0]
    found: list[JobRecord] = []
    for _ in range(max(MAX_RECORDS_SCANNED // count, 1)):
        cursors = cast(
            list[str], redis.zrevrangebylex(key, f"({cursor}" if cursor else "+", "-", 0, count + 1)
        )
        stored = (
            redis.mget([indexes.record_key(x.partition("-")[2]) for x in cursors[:count]]) if cursors else []
        )
        for cursor, text in zip(cursors, stored, strict=False):
            with suppress(ValidationError):  # A damaged record must not hide the others.
                if text and selection.matches(job := JobRecord.model_validate_json(text)):
                    found.append(job)
            if len(found) == count:
                return found, cursor if cursor != cursors[-1] else None
        if len(cursors) <= count:
            return found, None
    return found, cursor


def all_jobs(redis: Redis, selection: Selection) -> Iterator[JobRecord]:
    jobs, cursor = page(redis, selection, None, 200)
    yield from jobs
    while cursor:
        jobs, cursor = page(redis, selection, cursor, 200)
        yield from jobs
