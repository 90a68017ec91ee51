"""A job's inputs, result and artifacts: their bytes, or a signed link to them."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse

from restora.errors import NoResultError, NotFoundError
from restora.service.backend import Backend
from restora.service.held_inputs import input_file
from restora.service.record import JobRecord, StoredFile
from restora.service.s3 import Object
from restora_api.results import BINARY_RESPONSE, locate_file, send_file, send_result
from restora_api.shares import Shares
from restora_api.views import Link

WEEK_S = 7 * 86_400  # S3 accepts no signed link that lasts longer.


def file_routes(backend: Backend, shares: Shares) -> APIRouter:
    router = APIRouter(prefix="/v1/jobs", tags=["jobs"])
    files: dict[str, Any] = {"response_class": FileResponse, "responses": {200: BINARY_RESPONSE}}

    def succeeded(job_id: str, request: Request) -> JobRecord:
        job = backend.jobs.owned(job_id, request.state.owner)
        if job.status != "succeeded":
            advice = "" if job.finished else "Wait for it with `Prefer: wait=N`."
            cause = job.ending.error.message if job.ending.error else advice
            raise NoResultError(f"The job has no files, as its status is {job.status}. {cause}".strip())
        return job

    @router.get("/{id}/result", operation_id="result", **files)
    @shares.downloads.route
    def get_result(id: str, request: Request) -> Response:
        """The result's bytes. `Range` is honoured."""
        return send_result(backend, shares.downloads, succeeded(id, request), request.headers)

    @router.get("/{id}/artifacts/{name}", operation_id="artifact", **files)
    @shares.downloads.route
    def get_artifact(id: str, name: str, request: Request) -> Response:
        """One of the files that the job's `artifacts` lists."""
        job = succeeded(id, request)
        return send_file(backend, shares.downloads, job, _artifact(job, name), request.headers)

    @router.get("/{id}/inputs/{field}/{index}", operation_id="input", **files)
    @shares.downloads.route
    def get_input(id: str, field: str, index: int, request: Request) -> Response:
        """A file of the job's request, as it was sent. `index` counts the field's files from 0."""
        job = backend.jobs.owned(id, request.state.owner)
        file = input_file(job, field, index, "field")
        return send_file(backend, shares.downloads, job, file, request.headers)

    @router.get("/{id}/link", operation_id="link")
    @shares.downloads.route
    def get_link(
        id: str,
        request: Request,
        artifact: str | None = None,
        expires_s: Annotated[int, Query(ge=1, le=WEEK_S)] = 3600,
    ) -> Link:
        """A link to the result, or to an artifact, at which the object storage serves it with no key."""
        job = succeeded(id, request)
        file = _artifact(job, artifact) if artifact else job.ending.result
        assert file
        if not isinstance(found := locate_file(backend, job, file), Object):
            raise HTTPException(409, "Only files in a bucket have signed links. Fetch this one from the API.")
        url = backend.s3.link(found.address, expires_s, file.media_type)
        return Link(url=url, expires_at=datetime.now(UTC) + timedelta(seconds=expires_s))

    return router


def _artifact(job: JobRecord, name: str) -> StoredFile:
    if name not in (artifacts := job.ending.artifacts):
        raise NotFoundError(
            "name", f"the job has no such artifact. It has: {', '.join(artifacts) or 'none'}."
        )
    return artifacts[name]
