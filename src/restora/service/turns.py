"""Which of a worker's queues goes next. Each queue is fair in itself, and this makes them fair together."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import cast

from redis import Redis

from restora.service import indexes
from restora.service.record import JobRecord, Queue

LOOKAHEAD = 4  # An owner who is this near the front of a queue speaks for it.
MAX_OWNERS_KEPT = 1000


class Turns:
    """Puts first the queue of the owner whom this worker served least recently, and rotates among equals."""

    def __init__(self, redis: Redis) -> None:
        self.redis, self.clock = redis, count(1)
        self.owners: dict[str, int] = {}  # When each was last served, the earliest first.
        self.queues: dict[Queue, int] = {}

    def in_order(self, queues: Sequence[Queue]) -> list[Queue]:
        """Those of `queues` that have jobs."""
        with self.redis.pipeline(transaction=False) as pipe:
            for queue in queues:
                pipe.zrange(indexes.queued_key(*queue), 0, LOOKAHEAD - 1)
            fronts = {queue: ids for queue, ids in zip(queues, pipe.execute(), strict=True) if ids}
        if len(fronts) < 2:
            return list(fronts)
        return sorted(fronts, key=lambda queue: (self._last_served(fronts[queue]), self.queues.get(queue, 0)))

    def note(self, job: JobRecord) -> None:
        self.owners.pop(job.owner, None)
        self.owners[job.owner] = self.queues[job.task, job.size] = next(self.clock)
        if len(self.owners) > MAX_OWNERS_KEPT:
            del self.owners[next(iter(self.owners))]

    def _last_served(self, job_ids: Sequence[str]) -> int:
        times = []
        for stored in cast(list[str], self.redis.mget(list(map(indexes.record_key, job_ids)))):
            with suppress(TypeError, ValueError, KeyError):  # The record is gone, or damaged.
                times.append(self.owners.get(json.loads(stored)["owner"], 0))
        return min(times, default=0)
