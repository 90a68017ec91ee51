"""Folders in the storage that Redis knows nothing of, as after it was lost or restored from an older copy.

Redis may only be the wrong one, or not yet restored. So a folder's age never counts: it is removed only after
this Redis has found it orphaned for the whole of a long grace period.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import cast

from redis import Redis

from restora.service import indexes
from restora.service.connection import now
from restora.service.storage import Storage

log = logging.getLogger(__name__)

KINDS = ("jobs", "galleries", "uploads", "previews")
ID = re.compile("[0-9a-f]{32}")  # A folder with any other name is not the service's.
SEARCHED = "restora:orphans-searched"  # While this key lasts, no API process starts another search.
SEARCH_EVERY_S = 6 * 3600
BATCH_SIZE = 1000


class Orphans:
    def __init__(self, redis: Redis, storage: Storage, grace_s: int) -> None:
        self.redis, self.storage, self.grace_s = redis, storage, grace_s
        self.unsearched: Iterator[str] = iter(())

    def search(self) -> None:
        """Check the next batch of folders, or start a new search if one is due."""
        if not (batch := list(islice(self.unsearched, BATCH_SIZE))):
            period_s = min(SEARCH_EVERY_S, self.grace_s)
            if not self.redis.exists(SEARCHED) and self.redis.set(SEARCHED, 1, ex=period_s, nx=True):
                self.unsearched = self._folders()
            return
        due = dict.fromkeys(self._orphaned(batch), now(self.redis) + self.grace_s)
        if due and (count := self.redis.zadd(indexes.ORPHANS, due, nx=True)):
            log.warning(
                "%d folders in the storage have no record in Redis. Unless their records are restored, they are "
                "removed in %.1f days",
                count,
                self.grace_s / 86_400,
            )

    def trash_if_still_orphaned(self, folder: str) -> None:
        if self._orphaned([folder]):
            self.redis.zadd(indexes.TRASH, {folder: now(self.redis)})

    def _folders(self) -> Iterator[str]:
        for kind in KINDS:
            yield from (f"{kind}/{name}" for name in self.storage.names_in(kind) if ID.fullmatch(name))

    def _orphaned(self, folders: Sequence[str]) -> list[str]:
        # A folder passes between the trash and a record in one transaction.
        with self.redis.pipeline() as pipe:
            for folder in folders:
                pipe.zscore(indexes.TRASH, folder)
                pipe.exists(indexes.record_key(folder.partition("/")[2]))
            answers = pipe.execute()
        states = zip(folders, answers[::2], answers[1::2], strict=True)
        unknown = [folder for folder, due, has_record in states if due is None and not has_record]
        if not any(folder.startswith("galleries/") for folder in unknown):
            return unknown
        # The text is searched, so that a record which cannot be parsed still keeps its folder.
        keys = self.redis.scan_iter(indexes.galleries_key("*"), 10_000)
        records = (text for key in keys for text in cast(list[str], self.redis.hvals(key)))
        named = {f"galleries/{version}" for text in records for version in ID.findall(text)}
        return [folder for folder in unknown if folder not in named]
