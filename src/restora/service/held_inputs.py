"""Inputs that the service holds already: finished uploads, and the results and inputs of earlier jobs.

A job gets a file of its own, so it does not depend on the lifetime of the upload or the earlier job.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from restora.errors import ConflictError, GoneError, NoResultError, NotFoundError
from restora.media.upload import Upload
from restora.service.backend import Backend
from restora.service.record import JobRecord, StoredFile
from restora.service.references import download_input, download_objects, find_input
from restora.service.s3 import Object
from restora.service.s3_join import MIN_PART_BYTES, join_objects
from restora.service.storage import BucketStorage
from restora.service.upload_content import upload_content

# tus clients report an upload's whole URL, so a host and a proxy's prefix are allowed. They are never contacted.
HELD_URL = re.compile(
    r"(?:https?://[^?#\s]+?)?/v1/(?:uploads/(?P<upload>[^/?#\s]+)"
    r"|jobs/(?P<job>[^/?#\s]+)/(?:result|inputs/(?P<input>\w{1,60})/(?P<index>[0-9]{1,9})))"
    r"(?:#sha256=(?P<sha256>[0-9a-f]{64}))?"
)


@dataclass(frozen=True)
class HeldInput:
    field: str
    name: str
    content: Path | Sequence[Object]

    def copy_to(self, backend: Backend, key: str, read_in_place: bool = False) -> Upload:
        """Copy the input to a storage key. The copy is durable once its folder is committed.

        With `read_in_place`, a bucket makes the copy itself, and this machine gets none.
        """
        storage, content = backend.storage, self.content
        try:
            if isinstance(content, Path):
                storage.copy(content.relative_to(storage.root).as_posix(), key)
            elif read_in_place and isinstance(storage, BucketStorage) and size_of(content) > MIN_PART_BYTES:
                join_objects(storage.s3, content, storage.prefix / key)
                return Upload(Path(), self.name, remote=storage.s3.get(storage.prefix / key))
            else:
                download_objects(backend, content, self.field, storage.path(key))
        except (GoneError, FileNotFoundError) as error:
            raise _removed(self.field) from error
        return Upload(storage.path(key), self.name)


def size_of(content: Path | Sequence[Object]) -> int:
    return content.stat().st_size if isinstance(content, Path) else sum(piece.size for piece in content)


def find_held_input(backend: Backend, url: str, field: str, owner: str) -> HeldInput | None:
    """The owner's upload, result or job's input that `url` names, or None if it is another kind of URL."""
    if not (match := HELD_URL.fullmatch(url.strip())):
        return None
    if match["job"]:
        try:
            job = backend.jobs.owned(match["job"], owner)
        except NotFoundError as error:
            raise NotFoundError(field, error.cause) from None
        if match["input"]:
            file = input_file(job, match["input"], int(match["index"]), field)
            return _held(backend, file, field, job.input_names.get(file.key, ""))
        # The result goes by the name of the job's input, which is a better label than "result".
        return _held(backend, _result_file(job, field), field, next(iter(job.input_names.values()), ""))
    content = upload_content(backend)
    upload = content.uploads.owned(match["upload"], owner, field)
    if upload.offset < upload.length:
        raise ConflictError(
            field,
            f"the upload has only {upload.offset:,} of its {upload.length:,} bytes. Send the rest first.",
        )
    return HeldInput(field, upload.name, content.pieces(upload))


def fetch_input(backend: Backend, url: str, field: str, owner: str, key: str) -> Upload:
    """Bring what any kind of URL names to this machine, at a storage key."""
    if held := find_held_input(backend, url, field, owner):
        return held.copy_to(backend, key)
    return download_input(backend, find_input(backend, url, field, owner), field, backend.storage.path(key))


def input_file(job: JobRecord, name: str, index: int, field: str) -> StoredFile:
    """The file that the job got in its field `name`. If it got none, the error is about `field`."""
    if not 0 <= index < len(keys := job.inputs.get(name, [])):
        known = ", ".join(f"{len(own)} as {x}" for x, own in job.inputs.items())
        raise NotFoundError(field, f"the job has no such input. It has {known}, each counted from 0.")
    return StoredFile(
        key=keys[index], media_type="application/octet-stream", etag=job.input_etags.get(keys[index])
    )


def _result_file(job: JobRecord, field: str) -> StoredFile:
    if not job.ending.result:
        refusal = NoResultError(f"{field}: the job has no result, as its status is {job.status}.")
        refusal.field = field
        raise refusal
    return job.ending.result


def _held(backend: Backend, file: StoredFile, field: str, name: str) -> HeldInput:
    if not (found := backend.find(file.key, file.etag)):
        raise _removed(field)
    return HeldInput(field, name, found if isinstance(found, Path) else [found])


def _removed(field: str) -> NotFoundError:
    return NotFoundError(field, "the file has been removed or changed.")
