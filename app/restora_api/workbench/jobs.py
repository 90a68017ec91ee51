"""Jobs as the page lists them: with the files and the settings that made them."""

import re
from contextlib import suppress
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from restora.errors import NotFoundError
from restora.service import listing
from restora.service.backend import Backend
from restora.service.record import JobRecord, StoredFile
from restora.tasks.params import SERVICE_FIELDS
from restora.tasks.registry import TASKS
from restora_api.shares import Shares
from restora_api.views import job_url, job_view

PAGE_SIZE = 50
# The names in a job's metadata with which the page groups its jobs.
BATCH, SOURCE, PREVIEW = "page.batch", "page.source", "page.preview"
NAME = "page.name"  # The name of an input that is an earlier result, which the service names after its own input.
UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f\x7f<>:"|?*]')
MAX_STEM_BYTES = 200  # File systems allow 255 in all.


def job_routes(backend: Backend, shares: Shares) -> APIRouter:
    router = APIRouter()

    def described(jobs: list[JobRecord]) -> list[dict[str, Any]]:
        return [_describe(job, backend.jobs.position(job)) for job in jobs if job.task in TASKS]

    @router.get("/jobs")
    @shares.records.route
    def list_jobs(
        request: Request, cursor: str | None = None, batch: str | None = None, source: str | None = None
    ) -> dict[str, Any]:
        labels = {name: value for name, value in ((BATCH, batch), (SOURCE, source)) if value}
        selection = listing.Selection(request.state.owner, metadata=labels)
        found, following = listing.page(backend.redis, selection, cursor, PAGE_SIZE)
        return {"jobs": described(found), "next": following}

    @router.get("/jobs/named")
    @shares.records.route
    def named_jobs(request: Request, id: Annotated[list[str], Query(max_length=PAGE_SIZE)]) -> dict[str, Any]:
        """Those of these jobs that still exist."""
        found = []
        for job_id in id:
            with suppress(NotFoundError):
                found.append(backend.jobs.owned(job_id, request.state.owner))
        return {"jobs": described(found)}

    return router


def download_name(job: JobRecord, file: StoredFile, artifact: str | None = None) -> str:
    """A name such as photo.dehazed.jpg, which is safe on any system whatever the input was called."""
    task = TASKS[job.task].for_files(job.inputs)
    given = _name_of(job, task.files[0].name, 0)
    stem = UNSAFE_IN_NAMES.sub("_", PureWindowsPath(given).stem).lstrip(".")
    stem = stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore") or "result"
    role = artifact or ("preview" if PREVIEW in job.labels else task.participle or task.name)
    extension = UNSAFE_IN_NAMES.sub("_", PurePosixPath(file.key).suffix)
    return f"{stem}.{role}{'.jpg' if extension == '.jpeg' else extension}"


def _name_of(job: JobRecord, field: str, index: int) -> str:
    is_main = (field, index) == (TASKS[job.task].for_files(job.inputs).files[0].name, 0)
    return (is_main and job.labels.get(NAME)) or job.input_names.get(job.inputs[field][index]) or field


def _describe(job: JobRecord, position: int | None) -> dict[str, Any]:
    task, ending = TASKS[job.task].for_files(job.inputs), job.ending
    return job_view(job, position).model_dump(mode="json") | {
        "kind": task.input_noun,
        "fields": {x: value for x, value in job.params.items() if x not in SERVICE_FIELDS},
        "files": {
            field: [
                {"name": _name_of(job, field, index), "url": f"{job_url(job)}/inputs/{field}/{index}"}
                for index in range(len(keys))
            ]
            for field, keys in job.inputs.items()
        },
        "result_name": download_name(job, ending.result) if ending.result else None,
        "artifact_names": {name: download_name(job, file, name) for name, file in ending.artifacts.items()},
    }
