"""Results as downloads that are named after their inputs: one at a time, or a batch as one ZIP file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from io import RawIOBase
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote
from zipfile import ZipFile, ZipInfo

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from restora.errors import NotFoundError
from restora.service import listing
from restora.service.backend import Backend
from restora.service.record import JobRecord
from restora.service.s3 import Object
from restora_api.results import READ_BYTES, locate_file, send_file
from restora_api.shares import Shares
from restora_api.workbench.jobs import BATCH, download_name

Entry = tuple[ZipInfo, Path | Object]


def download_routes(backend: Backend, shares: Shares) -> APIRouter:
    router = APIRouter()

    @router.get("/jobs/{id}/download")
    @shares.downloads.route
    def download(id: str, request: Request, artifact: str | None = None) -> Response:
        job = backend.jobs.owned(id, request.state.owner)
        if not (file := job.ending.artifacts.get(artifact) if artifact else job.ending.result):
            raise NotFoundError("id", "the job has no such file.")
        response = send_file(backend, shares.downloads, job, file, request.headers)
        response.headers.update(_attachment(download_name(job, file, artifact)))
        return response

    @router.get("/batches/{id}/download")
    @shares.downloads.route
    def download_batch(id: str, request: Request) -> Response:
        selection = listing.Selection(request.state.owner, status="succeeded", metadata={BATCH: id})
        if not (jobs := list(listing.all_jobs(backend.redis, selection))[::-1]):
            raise NotFoundError("id", "the batch has no results.")
        chunks = shares.downloads.iterate(selection.owner, _zipped(_entries(backend, jobs)))
        headers = _attachment(f"restora-{jobs[0].task}.zip")
        return StreamingResponse(chunks, headers=headers, media_type="application/zip")

    return router


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}


def _entries(backend: Backend, jobs: Sequence[JobRecord]) -> list[Entry]:
    """Every file is found before the answer starts, so that a missing one gives an error and not a short ZIP."""
    entries, seen = [], Counter[str]()
    for job in jobs:
        assert job.ending.result
        name = PurePosixPath(download_name(job, job.ending.result))
        seen[key := name.name.casefold()] += 1
        name = name.with_stem(f"{name.stem}-{seen[key]}") if seen[key] > 1 else name
        found = locate_file(backend, job, job.ending.result)
        info = ZipInfo(name.name, datetime.fromtimestamp(job.finished_at or 0, UTC).timetuple()[:6])
        # The size decides whether the entry needs ZIP64.
        info.file_size = found.stat().st_size if isinstance(found, Path) else found.size
        info.external_attr = 0o644 << 16
        entries.append((info, found))
    return entries


class _Sink(RawIOBase):
    """Collects what `ZipFile` writes, until it is sent. It cannot seek, so `ZipFile` never goes back."""

    def __init__(self) -> None:
        self.pending = bytearray()

    def write(self, data: Any) -> int:
        self.pending += data
        return len(data)

    def taken(self) -> bytes:
        data, self.pending = bytes(self.pending), bytearray()
        return data


def _zipped(entries: Sequence[Entry]) -> Iterator[bytes]:
    sink = _Sink()
    with ZipFile(sink, "w") as archive:
        for info, source in entries:
            with source.open("rb") as file, archive.open(info, "w") as member:
                while chunk := file.read(READ_BYTES):
                    member.write(chunk)
                    yield sink.taken()
    yield sink.taken()
