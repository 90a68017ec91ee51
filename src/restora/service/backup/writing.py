"""Writes a backup, also while the service runs.

A record's files never change, though they may be removed with it. So each record is read first, and is kept if
all its files could then be copied. If one has gone, the record is read again.
"""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from tempfile import TemporaryFile
from typing import IO, TypeVar, cast
from zipfile import ZipFile, ZipInfo

from pydantic import ValidationError

from restora.errors import GoneError
from restora.model_store import MANIFEST
from restora.service import indexes, usage
from restora.service.backend import Backend
from restora.service.backup import archive
from restora.service.backup.archive import Contents, OwnedGallery, files_of
from restora.service.connection import now
from restora.service.gallery_record import GalleryRecord
from restora.service.record import JobRecord
from restora.service.storage import MODELS
from restora.service.uploads import UploadRecord

log = logging.getLogger(__name__)

COPY_BYTES = 1 << 20
Record = TypeVar("Record", JobRecord, OwnedGallery, UploadRecord)


class BackupWriter:
    def __init__(self, backend: Backend, file: IO[bytes]) -> None:
        self.backend, self.redis, self.storage = backend, backend.redis, backend.storage
        self.zip, self.copied = ZipFile(file, "w"), set[str]()
        self.contents = Contents(created_at=datetime.fromtimestamp(now(self.redis), UTC))
        self.damaged = 0  # The records that cannot be read, or whose files were missing already.

    def write(self) -> Contents:
        contents = self.contents
        with self.zip:
            contents.jobs = self._write_records(archive.JOBS, self._jobs())
            self._write_records(archive.GALLERIES, self._galleries())
            uploads = (partial(self._upload, key) for key in self._keys(indexes.upload_key("*")))
            contents.uploads = self._write_records(archive.UPLOADS, map(self._with_files, uploads))
            contents.models = self._write_models()
            contents.webhook_secrets = cast(dict[str, str], self.redis.hgetall(indexes.WEBHOOK_SECRETS))
            self.zip.writestr(archive.CONTENTS, contents.model_dump_json())
        return contents

    def _jobs(self) -> Iterator[JobRecord | None]:
        """Finished jobs are read one by one, so that Redis is not held up. The rest are read with the usage."""
        unfinished = {}
        for key in self._keys(indexes.record_key("*")):
            if (job := self._job(key)) and job.finished:
                yield self._with_files(partial(self._job, key), job)
            elif job:
                unfinished[key] = job.owner
        for key, stored in zip(unfinished, self._with_usage(unfinished), strict=True):
            if stored:
                yield self._with_files(partial(self._job, key), JobRecord.model_validate_json(stored))

    def _with_usage(self, owners: dict[str, str]) -> list[str | None]:
        """Read the records that key `owners`, and all usage, at one moment, so that each job is counted once."""
        # One of these jobs may end after the search, and start a new day's counters.
        times = [now(self.redis), now(self.redis) + 86_400]
        coming = {usage.key_at(owner, time) for owner in set(owners.values()) for time in times}
        days = sorted(coming.union(self._keys(f"{usage.KEY_PREFIX}:*")))
        with self.redis.pipeline() as pipe:
            for key in days:
                pipe.hgetall(key)
            for key in owners:
                pipe.get(key)
            answers = pipe.execute()
        names = (key.removeprefix(f"{usage.KEY_PREFIX}:") for key in days)
        self.contents.usage = {name: found for name, found in zip(names, answers, strict=False) if found}
        return answers[len(days) :]

    def _galleries(self) -> Iterator[OwnedGallery]:
        for key in self._keys(indexes.galleries_key("*")):
            for name in cast(list[str], self.redis.hkeys(key)):
                if owned := self._with_files(partial(self._gallery, key, name)):
                    # A retired version is kept for the jobs that were given it, and is not counted.
                    self.contents.galleries += owned.gallery.retired_at is None
                    yield owned

    def _job(self, key: str) -> JobRecord | None:
        return self._parsed(key, self.redis.get(key), JobRecord.model_validate_json)

    def _upload(self, key: str) -> UploadRecord | None:
        return self._parsed(key, self.redis.get(key), UploadRecord.model_validate_json)

    def _gallery(self, key: str, name: str) -> OwnedGallery | None:
        owner = key.removeprefix(indexes.galleries_key(""))
        return self._parsed(
            f"{key} {name}",
            self.redis.hget(key, name),
            lambda text: OwnedGallery(owner=owner, gallery=GalleryRecord.model_validate_json(text)),
        )

    def _parsed(self, name: str, stored: object, parse: Callable[[str], Record]) -> Record | None:
        try:
            return parse(str(stored)) if stored else None
        except ValidationError:
            log.warning("The record %s cannot be read, and is left out", name)
            self.damaged += 1
            return None

    def _with_files(self, read: Callable[[], Record | None], record: Record | None = None) -> Record | None:
        """Copy a record's files, and return it. Return None if it was deleted meanwhile."""
        record = record or read()
        while record and (missing := [key for key in files_of(record) if not self._copy(key)]):
            if (again := read()) and missing[0] in files_of(again):
                log.warning("%s is missing from the storage. Its record is kept without it", missing[0])
                self.damaged += 1
                break
            record = again
        return record

    def _copy(self, key: str) -> bool:
        with suppress(GoneError, FileNotFoundError):
            if key not in self.copied and (found := self.storage.find(key)):
                self.contents.incomplete.add(key)
                entry = ZipInfo(f"{archive.FILES}/{key}", self.contents.created_at.timetuple()[:6])
                with found.open("rb") as source, self.zip.open(entry, "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target, COPY_BYTES)
                self.contents.incomplete.remove(key)
                self.copied.add(key)
        return key in self.copied

    def _write_records(self, name: str, records: Iterable[Record | None]) -> int:
        count = 0
        # A ZIP file takes one entry at a time, and the records' files come first.
        with TemporaryFile() as lines:
            for record in filter(None, records):
                lines.write(f"{record.model_dump_json()}\n".encode())
                count += 1
            lines.seek(0)
            with self.zip.open(name, "w", force_zip64=True) as target:
                shutil.copyfileobj(lines, target, COPY_BYTES)
        return count

    def _write_models(self) -> int:
        """A model that is replaced meanwhile makes this start again, with the new manifest."""
        while (manifest := self.storage.own_models().folder / MANIFEST).exists():
            text, entries = manifest.read_bytes(), self.storage.own_models().entries()
            missing = [entry.file for entry in entries if not self._copy(f"{MODELS}/{entry.file}")]
            if (self.storage.own_models().folder / MANIFEST).read_bytes() == text:
                for name in missing:
                    log.warning("The model file %s is missing from the storage", name)
                self.damaged += len(missing)
                self.zip.writestr(f"{archive.FILES}/{MODELS}/{MANIFEST}", text)
                return len(entries)
        return 0

    def _keys(self, pattern: str) -> list[str]:
        return sorted(set(self.redis.scan_iter(pattern, 1000)))
