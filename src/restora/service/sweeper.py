"""Removes expired jobs and the files that nothing needs. What cannot be removed holds up nothing else."""

import logging
import time
from collections.abc import Callable

from pydantic import ValidationError

from restora.errors import RestoraError
from restora.service import indexes
from restora.service.connection import now
from restora.service.jobs import Jobs
from restora.service.orphans import Orphans
from restora.service.settings import Settings
from restora.service.storage import Storage

log = logging.getLogger(__name__)

CHORE_S = 2  # One chore takes no further item after this long, so that a slow one starves no other.


class Sweeper:
    def __init__(self, jobs: Jobs, storage: Storage, settings: Settings) -> None:
        self.jobs, self.redis, self.storage = jobs, jobs.redis, storage
        self.orphans = Orphans(jobs.redis, storage, max(settings.orphan_grace_s, settings.retention_s))

    def sweep(self) -> None:
        self._each_due(indexes.EXPIRIES, self._expire)
        self._each_due(indexes.ORPHANS, self.orphans.trash_if_still_orphaned)
        self._each_due(indexes.TRASH, self._remove)
        try:
            self.orphans.search()
        except (RestoraError, OSError) as error:
            log.warning("The storage could not be searched for files that have no record: %s", error)

    def _each_due(self, index: str, action: Callable[[str], None]) -> None:
        deadline = time.monotonic() + CHORE_S
        for member in self.jobs.due(index):
            try:
                action(member)
            except (RestoraError, OSError) as error:
                log.warning("%s cannot be removed, and is tried again later: %s", member, error)
                self.jobs.postpone(index, member)
            else:
                self.redis.zrem(index, member)
            if time.monotonic() > deadline:
                return

    def _remove(self, folder: str) -> None:
        self.storage.remove(folder)
        if self.storage.path(folder).exists():
            raise OSError("some of its files remain")

    def _expire(self, job_id: str) -> None:
        try:
            self.jobs.delete(job_id)
        except ValidationError:
            log.warning("The record of job %s cannot be read. It has expired, and is removed", job_id)
            self.redis.zadd(indexes.TRASH, {f"jobs/{job_id}": now(self.redis)})
            self.redis.delete(indexes.record_key(job_id))
