"""The routes that submit jobs: one for each registered task, and one that reruns a job."""

import hashlib
import uuid
from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from restora.errors import BusyError
from restora.job import Job
from restora.service.backend import Backend
from restora.service.record import Idempotency, JobRecord
from restora.service.submission import Submission
from restora.tasks.image_params import ImageParams
from restora.tasks.params import Params
from restora.tasks.registry import TASKS
from restora.tasks.task import Task
from restora_api import negotiation
from restora_api.forms import RERUN_BODY, request_body
from restora_api.multipart import Form
from restora_api.problems import no_result_problem
from restora_api.receiving import receive_upload
from restora_api.results import BINARY_RESPONSE, send_result
from restora_api.views import job_url, job_view_with_position
from restora_api.waiting import JobWaiters
from restora_api.webhook_target import check_target

IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The same key and content give the same job again, for as long as it is kept.",
    "schema": {"type": "string"},
    "example": "",
}
FINISHED = "The job ended within the wait. If `Accept` names an image or video type, the body is its result."
NO_FORM = "multipart/form-data; boundary=none"


def task_routes(backend: Backend, waiters: JobWaiters) -> APIRouter:
    router, settings = APIRouter(tags=["tasks"]), backend.settings

    def check_queues() -> None:
        if backend.jobs.count_queued(TASKS) >= settings.max_queued_jobs:
            raise BusyError(
                f"{settings.max_queued_jobs:,} jobs are queued (RESTORA_MAX_QUEUED_JOBS). Try again later."
            )

    async def submit(request: Request, task: Task, original: JobRecord | None = None) -> Response:
        seconds, job_id = negotiation.wait_s(request, settings.max_wait_s), uuid.uuid4().hex
        accepted = negotiation.accepted_media_types(request) if seconds else []
        _check_acceptable(task, accepted)
        key = request.headers.get("idempotency-key", "").strip().strip('"')
        has_no_body = original and not (
            int(request.headers.get("content-length", 0)) or "transfer-encoding" in request.headers
        )
        form = Form(
            NO_FORM if has_no_body else request.headers.get("content-type", ""),
            backend.storage.path(f"jobs/{job_id}/input"),
            {x.name: partial(_check_stack, backend, x.name) if x.repeated else None for x in task.files},
            digests=bool(key),
        )
        async with receive_upload(backend, request, f"jobs/{job_id}", form, check_queues):
            submission = Submission(
                backend, job_id, task, request.state.owner, form.uploads, form.urls, original
            )
            params = submission.params(form.values)
            if accepted and isinstance(params, ImageParams):
                params = params.model_copy(
                    update={"format": negotiation.image_format(accepted, params.format)}
                )
            if params.webhook:
                await check_target(str(params.webhook), settings.webhook_networks)
            idempotency = (
                _idempotency(key, original.id if original else task.name, params, form) if key else None
            )
            job = await run_in_threadpool(submission.submit, params, idempotency)
        job = await waiters.until_finished(job, seconds)
        if job.finished and accepted:
            return (
                await run_in_threadpool(send_result, backend, job, None)
                if job.ending.result
                else no_result_problem(job)
            )
        body = (await job_view_with_position(backend.jobs, job)).model_dump(mode="json")
        return JSONResponse(body, 200 if job.finished and seconds else 202, {"Location": job_url(job)})

    def add_route(task: Task) -> None:
        @router.post(
            f"/v1/{task.name}",
            summary=task.summary,
            description=f"Send at most one of: {', '.join(task.one_of)}." if task.one_of else None,
            operation_id=task.name,
            **_route_options(request_body(task)),
        )
        async def submit_task(request: Request) -> Response:
            return await submit(request, task)

    for task in TASKS.values():
        add_route(task)

    @router.post("/v1/jobs/{id}/rerun", operation_id="rerun", **_route_options(RERUN_BODY))
    async def rerun(id: str, request: Request) -> Response:
        """Submit a new job with this job's files and fields. Any that are sent replace the originals."""
        original = await run_in_threadpool(backend.jobs.owned, id, request.state.owner)
        return await submit(request, TASKS[original.task], original)

    return router


def _route_options(body: dict[str, Any]) -> dict[str, Any]:
    return {
        "status_code": 202,
        "response_model": Job,
        "response_description": "The job is stored and queued.",
        "responses": {200: {"model": Job, "description": FINISHED, **BINARY_RESPONSE}},
        "openapi_extra": {"requestBody": body, "parameters": [negotiation.PREFER, IDEMPOTENCY_KEY]},
    }


def _check_acceptable(task: Task, accepted: list[str]) -> None:
    if (
        accepted
        and task.returns != "image"
        and not (task.returns == "video" and {"video/mp4", "video/*"} & set(accepted))
    ):
        raise HTTPException(
            406, f"Accept: the result is {'video/mp4' if task.returns == 'video' else 'JSON'}."
        )


def _check_stack(backend: Backend, field: str, count: int) -> None:
    backend.settings.enforce("max_stack_frames", count, field, "the number of frames, at least,")


def _idempotency(key: str, subject: str, params: Params, form: Form) -> Idempotency:
    content = f"{subject} {params.model_dump_json(exclude_defaults=True)} {form.files_digest}"
    return Idempotency(
        key=hashlib.sha256(key.encode()).hexdigest(), content=hashlib.sha256(content.encode()).hexdigest()
    )
