"""Which of a worker's queues goes next. Each queue is fair in itself, and this makes them fair together."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import cast

from restora.service import indexes
from restora.service.jobs import Jobs
from restora.service.record import JobRecord, Queue

LOOKAHEAD = 4  # An owner who is this near the front of a queue speaks for it.
MAX_OWNERS_KEPT = 1000


class Turns:
    """Puts first the queue of the owner whom this worker served least recently, and rotates among equals."""

    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self.clock = jobs, count(1)
        self.owners: dict[str, int] = {}  # When each was last served, the earliest first.
        self.queues: dict[Queue, int] = {}

    def claim(self, queues: Sequence[Queue]) -> JobRecord | None:
        """Lease the job whose turn it is among all the `queues`."""
        fronts = self.fronts_in_order(queues)
        return next(filter(None, (self.jobs.claim(*queue, front) for queue, front in fronts.items())), None)

    def fronts_in_order(self, queues: Sequence[Queue]) -> dict[Queue, list[str]]:
        """The ids of the first jobs in each of the `queues`, starting with the queue whose turn it is."""
        fronts = self.jobs.fronts(queues)
        order = list(fronts)
        if len(order) > 1:
            order.sort(key=lambda queue: (self._last_served(fronts[queue]), self.queues.get(queue, 0)))
        return {queue: fronts[queue] for queue in order}

    def note(self, job: JobRecord) -> None:
        self.owners.pop(job.owner, None)
        self.owners[job.owner] = self.queues[job.task, job.size] = next(self.clock)
        if len(self.owners) > MAX_OWNERS_KEPT:
            del self.owners[next(iter(self.owners))]

    def _last_served(self, front: Sequence[str]) -> int:
        times, keys = [], list(map(indexes.record_key, front[:LOOKAHEAD]))
        for stored in cast(list[str], self.jobs.redis.mget(keys)):
            with suppress(TypeError, ValueError, KeyError):  # The record is gone, or damaged.
                times.append(self.owners.get(json.loads(stored)["owner"], 0))
        return min(times, default=0)
