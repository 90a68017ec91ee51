"""Restores a backup into an empty service. All files come first, so that no record ever lacks its own."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from zipfile import ZipFile

from pydantic import ValidationError

from restora.errors import SetupError
from restora.model_store import MANIFEST
from restora.service import indexes, usage
from restora.service.backend import Backend
from restora.service.backup import archive
from restora.service.backup.archive import Contents, OwnedGallery, files_of
from restora.service.connection import now
from restora.service.jobs import REQUEUED
from restora.service.record import JobRecord
from restora.service.storage import MODELS, BucketStorage, private_folder
from restora.service.upload_content import CONTENT
from restora.service.uploads import Piece, UploadRecord, Uploads

# It names the backup whose records are being written, so that an interrupted restore can be run again.
RESTORING = "restora:restoring"
STORED_PATTERNS = (
    indexes.record_key("*"),
    indexes.galleries_key("*"),
    indexes.upload_key("*"),
    f"{usage.KEY_PREFIX}:*",
)
MODEL_MANIFEST = f"{MODELS}/{MANIFEST}"
COPY_BYTES, JOBS_AT_ONCE = 1 << 20, 200


class Restorer:
    def __init__(self, backend: Backend, zip: ZipFile) -> None:
        self.backend, self.redis, self.storage, self.zip = backend, backend.redis, backend.storage, zip
        prefix = f"{archive.FILES}/"
        self.keys = {name.removeprefix(prefix) for name in zip.namelist() if name.startswith(prefix)}

    def restore(self) -> Contents:
        try:
            contents = Contents.model_validate_json(self.zip.read(archive.CONTENTS))
            lines = sorted(
                self._lines(archive.JOBS), key=lambda x: JobRecord.model_validate_json(x).created_at
            )
            galleries = list(map(OwnedGallery.model_validate_json, self._lines(archive.GALLERIES)))
            uploads = list(map(UploadRecord.model_validate_json, self._lines(archive.UPLOADS)))
        except (KeyError, ValidationError) as error:
            raise SetupError(
                "The file is damaged, or is not a backup, or a later release wrote it."
            ) from error
        self._check_empty(contents)
        self.keys -= contents.incomplete
        jobs = partial(map, JobRecord.model_validate_json, lines)  # Parsed again, to keep memory small.
        for owned in galleries:
            for segment in owned.gallery.segments:
                _check_paths(segment.folder, segment.files())
        for records in (uploads, jobs()):
            for record in records:
                _check_paths(record.folder, files_of(record))
        models = [key for key in self.keys if key.startswith(f"{MODELS}/")]
        _check_paths(MODELS, models)
        for keys in chain(map(files_of, galleries), map(files_of, jobs())):
            self._extract_all(keys)
        uploads = list(map(self._extract_upload, uploads))
        self._extract_all(sorted(models, key=lambda key: key == MODEL_MANIFEST))

        with self.redis.pipeline() as pipe:
            if not self.redis.exists(RESTORING):
                usage.restore(pipe, contents.usage)
            for owner, secret in contents.webhook_secrets.items():
                pipe.hset(indexes.WEBHOOK_SECRETS, owner, secret)
            for upload in uploads:
                Uploads(self.redis, self.backend.settings).write(pipe, upload)
            pipe.set(RESTORING, contents.created_at.isoformat())
            pipe.execute()
        for owned in galleries:
            self.backend.galleries.restore(owned.owner, owned.gallery)
        for start in range(0, len(lines), JOBS_AT_ONCE):
            self._add_jobs(
                list(map(JobRecord.model_validate_json, lines[start : start + JOBS_AT_ONCE])), contents
            )
        self.redis.delete(RESTORING, indexes.ORPHANS)
        return contents

    def _check_empty(self, contents: Contents) -> None:
        if self.redis.get(RESTORING) == contents.created_at.isoformat():
            return
        if any(next(self.redis.scan_iter(pattern, 1000), None) for pattern in STORED_PATTERNS):
            raise SetupError(
                "This service has jobs, galleries, uploads or usage of its own, and is left as it is. "
                "Restore into a new data folder, or into an empty Redis."
            )
        # The storage may have outlived its Redis, and then holds the backup's own models.
        if MODEL_MANIFEST in self.keys and (found := self.storage.find(MODEL_MANIFEST)):
            with found.open("rb") as file:
                if file.read() != self.zip.read(f"{archive.FILES}/{MODEL_MANIFEST}"):
                    raise SetupError(
                        f"The storage has other models than the backup. Move its folder {MODELS} away first."
                    )

    def _add_jobs(self, jobs: Sequence[JobRecord], contents: Contents) -> None:
        time = now(self.redis)
        present = self.redis.mget([indexes.record_key(job.id) for job in jobs])
        with self.redis.pipeline() as pipe:
            for job in (job for job, stored in zip(jobs, present, strict=True) if not stored):
                update = {} if job.finished else REQUEUED | {"attempts": 0}
                # It gets the time that it had left in the backup.
                if job.expires_at and job.expires_at < time:
                    update = {"expires_at": time + job.expires_at - contents.created_at.timestamp()}
                indexes.write(pipe, None, job.model_copy(update=update), time, 0)
            pipe.execute()

    def _extract_upload(self, upload: UploadRecord) -> UploadRecord:
        keys, update = files_of(upload), {"writer": None}
        if not self.keys.issuperset(keys):  # Its client is told the offset 0, and sends it again.
            upload, keys = upload.model_copy(update={"pieces": []}), []
        if isinstance(self.storage, BucketStorage):
            self._extract_all(keys)
            return upload.model_copy(update=update)
        self._extract(keys, f"{upload.folder}/{CONTENT}")  # In a folder, an upload is one file.
        return upload.model_copy(update={**update, "pieces": [Piece(CONTENT, upload.offset)] if keys else []})

    def _extract_all(self, keys: Iterable[str]) -> None:
        for key in filter(self.keys.__contains__, keys):
            self._extract([key], key)

    def _extract(self, sources: Sequence[str], key: str) -> None:
        """Join the backup's files `sources` into the storage's file `key`."""
        written = self.storage.path("restoring.partial")
        try:
            with written.open("wb") as target:
                for name in sources:
                    with self.zip.open(f"{archive.FILES}/{name}") as source:
                        shutil.copyfileobj(source, target, COPY_BYTES)
            if not isinstance(self.storage, BucketStorage):
                private_folder(self.storage.path(key).parent)
            self.storage.commit_file(written, key)
        finally:
            written.unlink(missing_ok=True)

    def _lines(self, name: str) -> Iterator[bytes]:
        with self.zip.open(name) as file:
            yield from file


def _check_paths(folder: str, keys: Iterable[str]) -> None:
    """The service will read a record's files, and in the end remove its folder, so both must be the record's own."""
    for key in (f"{folder}/any", *keys):
        if not key.startswith(f"{folder}/") or {"", ".", ".."} & set(key.split("/")):
            raise SetupError(f"The backup names files outside their place in the storage, for {folder}.")
