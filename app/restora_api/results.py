"""A job's files as responses."""

import logging
import mimetypes
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import formatdate
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from fastapi import HTTPException, Response
from fastapi.responses import StreamingResponse
from starlette.types import Send

from restora.errors import GoneError, RestoraError
from restora.service.backend import Backend
from restora.service.record import JobRecord, StoredFile
from restora.service.s3 import Object
from restora_api.shares import OwnerThreads

log = logging.getLogger(__name__)

BINARY_RESPONSE: dict[str, Any] = {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}
RESPONSE_HEADERS = (
    "Restora-Job",
    "Restora-PSNR",
    "Restora-SSIM",
    "Restora-Unchanged",
    "Restora-Warnings",
    "Content-Disposition",
    "Content-Range",
    "Accept-Ranges",
    "ETag",
)
READ_BYTES = 1 << 20


class _Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        try:
            await super().stream_response(send)
        except RestoraError as error:
            # The status has been sent. The server closes the connection, which tells the client to try again.
            log.warning("A download broke off: %s", error)


def locate_file(backend: Backend, job: JobRecord, file: StoredFile) -> Path | Object:
    with _explaining_loss(backend, job, file):
        if found := backend.find(file.key, file.etag):
            return found
        raise FileNotFoundError


def send_file(
    backend: Backend,
    threads: OwnerThreads,
    job: JobRecord,
    file: StoredFile,
    request_headers: Mapping[str, str],
    headers: Mapping[str, str] = {},
) -> Response:
    """Stream a stored file, or the part of it that the request's `Range` header asks for.

    Reading starts before the status is chosen, so a file that is deleted meanwhile gives an error, not a broken body.
    """
    found = locate_file(backend, job, file)
    with _explaining_loss(backend, job, file):
        if isinstance(found, Path):
            status = found.stat()
            size, etag = status.st_size, f'"{status.st_mtime_ns:x}-{status.st_size:x}"'
            validators = {"ETag": etag, "Last-Modified": formatdate(status.st_mtime, usegmt=True)}
        else:
            size, validators = found.size, {"ETag": str(found.address.etag)}
        is_current = request_headers.get("if-range") in (None, *validators.values())
        part = _byte_range(request_headers.get("range"), size) if is_current else None
        start, stop = part or (0, size)
        chunks = _file_chunks(found, start, stop) if isinstance(found, Path) else found.chunks(start, stop)
        first = next(chunks, b"")
    headers = {
        **headers,
        **validators,
        "Content-Disposition": f'inline; filename="{_download_name(file)}"',
        "Accept-Ranges": "bytes",
        "Content-Length": str(stop - start),
        **({"Content-Range": f"bytes {start}-{stop - 1}/{size}"} if part else {}),
    }
    if len(first) == stop - start:
        return Response(first, 206 if part else 200, headers, file.media_type)
    return _Download(
        threads.iterate(job.owner, chain([first], chunks)), 206 if part else 200, headers, file.media_type
    )


def send_result(
    backend: Backend, threads: OwnerThreads, job: JobRecord, request_headers: Mapping[str, str]
) -> Response:
    ending = job.ending
    assert ending.result
    headers = {"Restora-Job": job.id, "Restora-Warnings": str(len(ending.warnings))}
    headers |= {
        f"Restora-{x.upper()}": str(ending.metrics[x]) for x in ("psnr", "ssim") if x in ending.metrics
    }
    if unchanged := ending.output.get("unchanged"):
        headers["Restora-Unchanged"] = unchanged["code"]
    return send_file(backend, threads, job, ending.result, request_headers, headers)


@contextmanager
def _explaining_loss(backend: Backend, job: JobRecord, file: StoredFile) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, GoneError) as error:
        backend.jobs.owned(job.id, job.owner)  # It raises if the job has just been deleted.
        place = f"at {file.key}" if file.etag else "in the service's storage"
        raise GoneError(f"The job's file is no longer {place}. Submit it again.") from error


def _file_chunks(path: Path, start: int, stop: int) -> Iterator[bytes]:
    """An open file stays readable after it is deleted, so a download that has begun is completed."""
    with path.open("rb") as file:
        file.seek(start)
        for at in range(start, stop, READ_BYTES):
            yield file.read(min(READ_BYTES, stop - at))


def _download_name(file: StoredFile) -> str:
    if not file.etag:
        return PurePosixPath(file.key).name
    # The key is the caller's text, which has no place in a header.
    return "result" + (mimetypes.guess_extension(file.media_type) or f".{file.media_type.partition('/')[2]}")


def _byte_range(range_header: str | None, size: int) -> tuple[int, int] | None:
    """The start and stop of a single byte range. RFC 9110 lets a server ignore any other `Range`."""
    match = re.fullmatch(r"bytes=([0-9]{0,18})-([0-9]{0,18})", range_header or "")
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    start, stop = (
        (int(first), min(int(last or size) + 1, size)) if first else (max(size - int(last), 0), size)
    )
    if start >= stop:
        raise HTTPException(416, "Range: it lies outside the file.", {"Content-Range": f"bytes */{size}"})
    return start, stop
