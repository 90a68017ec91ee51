"""Submitting jobs, and fetching them and their files."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse
from redis import RedisError

from restora.errors import NoResultError, NotFoundError
from restora.service.backend import Backend
from restora.service.record import JobRecord, StoredFile
from restora.tasks import TASKS
from restora.tasks.task import ImageParams, Task
from restora_api import negotiation
from restora_api.forms import read_form, request_body
from restora_api.problems import failed_job
from restora_api.views import Job, job_url
from restora_api.waiting import Waiting

PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "`wait=N` holds the answer for up to N seconds, until the job ends.",
    "schema": {"type": "string"},
    "example": "wait=60",
}
BYTES: dict[str, Any] = {"content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}
FINISHED = "The job ended within the wait. If `Accept` names an image type, the body is its result."


def job_routes(backend: Backend, waiting: Waiting) -> APIRouter:
    router = APIRouter()

    def wait_s(request: Request) -> float:
        return negotiation.wait_s(request, backend.settings.max_wait_s)

    def find(job_id: str, request: Request) -> JobRecord:
        job = backend.jobs.get(job_id)
        if job is None or job.owner != request.state.owner:
            raise NotFoundError("id: there is no such job. Use the id that submitting it returned.")
        return job

    def find_succeeded(job_id: str, request: Request) -> JobRecord:
        job = find(job_id, request)
        if job.status != "succeeded":
            cure = job.ending.error.message if job.ending.error else "Wait for it with `Prefer: wait=N`."
            raise NoResultError(f"The job has no files, as its status is {job.status}. {cure}")
        return job

    async def view(job: JobRecord) -> Job:
        with suppress(RedisError):  # The job's id matters more than its place.
            return Job.of(job, await run_in_threadpool(backend.jobs.position, job))
        return Job.of(job, None)

    def send_file(file: StoredFile, headers: dict[str, str]) -> FileResponse:
        path = backend.storage.path(file.key)
        if not path.is_file():
            raise HTTPException(410, "The job's file is no longer in the service's storage. Submit it again.")
        return FileResponse(
            path,
            headers=headers,
            media_type=file.media_type,
            filename=path.name,
            content_disposition_type="inline",
        )

    def send_result(job: JobRecord) -> FileResponse:
        assert job.ending.result
        metrics = {
            f"Restora-{name.upper()}": str(job.ending.metrics[name])
            for name in ("psnr", "ssim")
            if name in job.ending.metrics
        }
        return send_file(job.ending.result, {"Restora-Job": job.id, **metrics})

    def add_submit_route(task: Task) -> None:
        @router.post(
            f"/v1/{task.name}",
            summary=task.summary,
            description=f"Send at most one of: {', '.join(task.one_of)}." if task.one_of else None,
            operation_id=task.name,
            tags=["tasks"],
            status_code=202,
            response_model=Job,
            response_description="The job is stored and queued.",
            responses={200: {"model": Job, "description": FINISHED, **BYTES}},
            openapi_extra={"requestBody": request_body(task), "parameters": [PREFER]},
        )
        async def submit(request: Request) -> Response:
            seconds = wait_s(request)
            wanted = negotiation.wanted_types(request) if seconds else []
            if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                raise HTTPException(415, "Content-Type: send multipart/form-data, as curl's -F does.")
            async with request.form() as form:
                params, uploads = await run_in_threadpool(read_form, task, form)
                if wanted and isinstance(params, ImageParams):
                    params = params.model_copy(
                        update={"format": negotiation.image_format(wanted, params.format)}
                    )
                elif wanted and task.returns == "video":
                    negotiation.check_video(wanted)
                job = await run_in_threadpool(backend.submit, task, params, uploads, request.state.owner)
            job = await waiting.until_finished(job, seconds)
            if job.finished and wanted:
                return failed_job(job) if job.ending.error else send_result(job)
            return JSONResponse(
                (await view(job)).model_dump(), 200 if job.finished else 202, {"Location": job_url(job)}
            )

    for task in TASKS.values():
        add_submit_route(task)

    @router.get("/v1/jobs/{id}", tags=["jobs"], operation_id="job", openapi_extra={"parameters": [PREFER]})
    async def get_job(id: str, request: Request) -> Job:
        """The job's status, progress, metrics and links."""
        return await view(
            await waiting.until_finished(await run_in_threadpool(find, id, request), wait_s(request))
        )

    files: dict[str, Any] = {"tags": ["jobs"], "response_class": FileResponse, "responses": {200: BYTES}}

    @router.get("/v1/jobs/{id}/result", operation_id="result", **files)
    def get_result(id: str, request: Request) -> Response:
        """The result's bytes. `Range` is honoured."""
        return send_result(find_succeeded(id, request))

    @router.get("/v1/jobs/{id}/artifacts/{name}", operation_id="artifact", **files)
    def get_artifact(id: str, name: str, request: Request) -> Response:
        """One of the files that the job's `artifacts` lists."""
        artifacts = find_succeeded(id, request).ending.artifacts
        if name not in artifacts:
            raise NotFoundError(f"name: the job has no such artifact. It has: {', '.join(artifacts)}.")
        return send_file(artifacts[name], {})

    return router
