"""Galleries' records in Redis, and every change that can happen to one.

An owner's hash holds each gallery under its name, and each retired version under `name@version`.
"""

import json
import logging
import uuid
from collections.abc import Callable
from typing import Any, cast

from pydantic import ValidationError
from redis import Redis
from redis.client import Pipeline

from restora.errors import InputError, NotFoundError
from restora.limits import Limits
from restora.service.connection import now, transaction
from restora.service.gallery_files import GalleryFiles
from restora.service.gallery_record import GalleryRecord, Segment
from restora.service.indexes import TRASH, galleries_key, listing_key
from restora.service.storage import Storage
from restora.tasks.registry import TASKS

log = logging.getLogger(__name__)

# A sorted set of an owner and a field as JSON, scored by when it is due.
RETIRED = "restora:retired-galleries"
# A retired version is kept at least this long, for a job that was given it but is not on record yet.
RETIRED_GRACE_S = 300
SWEEP_BATCH_SIZE = 200

Change = Callable[[GalleryRecord | None, float], GalleryRecord | None]


class Galleries:
    def __init__(self, redis: Redis, storage: Storage, limits: Limits) -> None:
        self.redis, self.files, self.limits = redis, GalleryFiles(storage), limits

    def names(self, owner: str) -> list[str]:
        return sorted(x for x in cast(list[str], self.redis.hkeys(galleries_key(owner))) if "@" not in x)

    def get(self, owner: str, name: str, version: str | None = None) -> GalleryRecord:
        """The gallery as it is or, for a job that was given a `version`, as it was then."""
        stored = self.redis.hmget(galleries_key(owner), [f"{name}@{version}", name])
        return _existing(name, _parsed(next(filter(None, stored), None)))

    def version_for_job(self, owner: str, name: str) -> str:
        if not (gallery := self.get(owner, name)).size:
            raise InputError("gallery", f"it is empty. Add references with POST /v1/galleries/{name}/images.")
        return gallery.version

    def put(self, owner: str, name: str, segment: Segment) -> tuple[GalleryRecord, bool]:
        """Make a gallery of one segment. Return it, and whether it replaced another."""

        def change(old: GalleryRecord | None, time: float) -> GalleryRecord:
            if old and old.version == segment.id:  # Redis's reply was lost, and this is the retry.
                return old
            fields = {"version": segment.id, "segments": [segment], "created_at": time, "updated_at": time}
            return GalleryRecord.model_validate({"name": name, **fields})

        old, new = self._change(owner, name, change)
        return _existing(name, new), old is not None

    def add(self, owner: str, name: str, segment: Segment) -> GalleryRecord:
        """Add those of a segment's references that the gallery does not have already under the same label."""
        listing = self.files.listing(segment)

        def with_segment(gallery: GalleryRecord) -> list[Segment]:
            new = {
                pair: index for index, pair in enumerate(zip(listing.labels, listing.digests, strict=True))
            }
            for other in gallery.segments:
                known = self.files.listing(other)
                for index in other.kept:
                    new.pop((known.labels[index], known.digests[index]), None)
            self.limits.enforce(
                "max_gallery_images", gallery.size + len(new), "images", "the number of references"
            )
            repeats = sorted(set(range(segment.count)).difference(new.values()))
            return [*gallery.segments, segment.model_copy(update={"removed": repeats})]

        return self._change_segments(owner, name, with_segment)

    def remove_label(self, owner: str, name: str, label: str) -> GalleryRecord:
        def without(segment: Segment) -> Segment:
            found = {index for index, x in enumerate(self.files.listing(segment).labels) if x == label}
            return segment.model_copy(update={"removed": sorted(found.union(segment.removed))})

        if label not in self.files.labels(self.get(owner, name)):
            raise NotFoundError("label", f"the gallery {name} has no reference with that label.")
        return self._change_segments(owner, name, lambda gallery: list(map(without, gallery.segments)))

    def swap(self, owner: str, name: str, parts: list[Segment], merged: Segment) -> GalleryRecord:
        """Put `merged` in the place of the consecutive segments `parts`, unless they have changed meanwhile."""

        def swapped(gallery: GalleryRecord) -> list[Segment]:
            segments = gallery.segments
            for start in range(len(segments)):
                if segments[start : start + len(parts)] == parts:
                    return [*segments[:start], merged, *segments[start + len(parts) :]]
            return segments

        return self._change_segments(owner, name, swapped)

    def delete(self, owner: str, name: str) -> None:
        self.get(owner, name)
        self._change(owner, name, lambda old, time: None)

    def restore(self, owner: str, gallery: GalleryRecord) -> None:
        """Store a record from a backup as it is."""
        with self.redis.pipeline() as pipe:
            _write(pipe, owner, gallery, now(self.redis))
            pipe.execute()

    def sweep(self) -> None:
        """Remove the retired versions that no unfinished job may have been given."""
        time = now(self.redis)
        for member in cast(list[str], self.redis.zrangebyscore(RETIRED, "-inf", time, 0, SWEEP_BATCH_SIZE)):
            owner, field = json.loads(member)
            try:
                gallery = _parsed(self.redis.hget(galleries_key(owner), field))
            except ValidationError:
                log.warning("The retired gallery %s cannot be read, and is removed", field)
                gallery = None
            with self.redis.pipeline() as pipe:
                if gallery and self._oldest_job(owner) < (gallery.retired_at or 0) + RETIRED_GRACE_S:
                    pipe.zadd(RETIRED, {member: time + RETIRED_GRACE_S}, xx=True)
                else:
                    pipe.hdel(galleries_key(owner), field)
                    pipe.zrem(RETIRED, member)
                    if gallery and (dropped := set(gallery.dropped).intersection(gallery.folders)):
                        pipe.zadd(TRASH, dict.fromkeys(dropped, time))
                pipe.execute()

    def _oldest_job(self, owner: str) -> float:
        """When the owner's oldest unfinished job that can take a gallery was made."""
        with self.redis.pipeline() as pipe:
            for task in (task for task in TASKS.values() if task.gallery_field):
                for status in ("queued", "running"):
                    pipe.zrange(listing_key(owner, task.name, status), 0, 0)
            cursors = [cursor for found in pipe.execute() for cursor in found]
        return min((int(cursor.partition("-")[0]) / 1e6 for cursor in cursors), default=float("inf"))

    def _change_segments(
        self, owner: str, name: str, segments_of: Callable[[GalleryRecord], list[Segment]]
    ) -> GalleryRecord:
        def change(stored: GalleryRecord | None, time: float) -> GalleryRecord:
            old = _existing(name, stored)
            if (segments := [segment for segment in segments_of(old) if segment.size]) == old.segments:
                return old
            return old.model_copy(
                update={"segments": segments, "version": uuid.uuid4().hex, "updated_at": time}
            )

        return _existing(name, self._change(owner, name, change)[1])

    def _change(self, owner: str, name: str, change: Change) -> tuple[GalleryRecord | None, ...]:
        """Apply `change` atomically, and return the old and the new record. It runs again if it loses a race."""

        def attempt(pipe: Pipeline) -> tuple[GalleryRecord | None, ...]:
            old, time = _parsed(self.redis.hget(galleries_key(owner), name)), now(self.redis)
            if (new := change(old, time)) is old:
                return old, new
            pipe.multi()
            if old:
                dropped = sorted(set(old.folders).difference(new.folders if new else ()))
                _write(pipe, owner, old.model_copy(update={"retired_at": time, "dropped": dropped}), time)
            if new:
                _write(pipe, owner, new, time)
            else:
                pipe.hdel(galleries_key(owner), name)
            return old, new

        return transaction(self.redis, attempt, galleries_key(owner))


def _write(pipe: Pipeline, owner: str, gallery: GalleryRecord, time: float) -> None:
    field = gallery.name if gallery.retired_at is None else f"{gallery.name}@{gallery.version}"
    pipe.hset(galleries_key(owner), field, gallery.model_dump_json())
    if gallery.retired_at is not None:
        pipe.zadd(RETIRED, {json.dumps([owner, field]): time + RETIRED_GRACE_S})
    if gallery.folders:
        pipe.zrem(TRASH, *gallery.folders)


def _parsed(stored: Any) -> GalleryRecord | None:
    return GalleryRecord.model_validate_json(stored) if stored else None


def _existing(name: str, gallery: GalleryRecord | None) -> GalleryRecord:
    if gallery is None:
        raise NotFoundError("gallery", f"there is none named {name}. Make it with PUT /v1/galleries/{name}.")
    return gallery
