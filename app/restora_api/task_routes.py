"""Submitting jobs: one route for each of `TASKS`."""

import hashlib
import uuid
from functools import partial

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from restora.errors import BusyError
from restora.service.backend import Backend
from restora.service.record import Idempotency
from restora.tasks import TASKS
from restora.tasks.task import ImageParams, Params, Task
from restora_api import negotiation
from restora_api.forms import request_body
from restora_api.multipart import Form
from restora_api.problems import without_result
from restora_api.receiving import received
from restora_api.results import BYTES, send_result
from restora_api.views import Job, job_url, view
from restora_api.waiting import Waiting
from restora_api.webhook_target import check_target

IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The same key and content give the same job again, for as long as it is kept.",
    "schema": {"type": "string"},
    "example": "",
}
FINISHED = "The job ended within the wait. If `Accept` names an image or video type, the body is its result."


def task_routes(backend: Backend, waiting: Waiting) -> APIRouter:
    router, settings = APIRouter(tags=["tasks"]), backend.settings

    def add_route(task: Task) -> None:
        file_fields = {
            field.name: partial(_check_stack, backend, field.name) if field.repeated else None
            for field in task.files
        }

        @router.post(
            f"/v1/{task.name}",
            summary=task.summary,
            description=f"Send at most one of: {', '.join(task.one_of)}." if task.one_of else None,
            operation_id=task.name,
            status_code=202,
            response_model=Job,
            response_description="The job is stored and queued.",
            responses={200: {"model": Job, "description": FINISHED, **BYTES}},
            openapi_extra={
                "requestBody": request_body(task),
                "parameters": [negotiation.PREFER, IDEMPOTENCY_KEY],
            },
        )
        async def submit(request: Request) -> Response:
            seconds, job_id = negotiation.wait_s(request, settings.max_wait_s), uuid.uuid4().hex
            wanted = negotiation.wanted_types(request) if seconds else []
            if (
                wanted
                and task.returns != "image"
                and not (task.returns == "video" and {"video/mp4", "video/*"} & set(wanted))
            ):
                raise HTTPException(
                    406, f"Accept: the result is {'video/mp4' if task.returns == 'video' else 'JSON'}."
                )
            if await run_in_threadpool(backend.jobs.count_queued, TASKS) >= settings.max_queued_jobs:
                raise BusyError(
                    f"{settings.max_queued_jobs:,} jobs are queued (RESTORA_MAX_QUEUED_JOBS). Try again later."
                )
            async with received(backend, request, f"jobs/{job_id}", file_fields) as form:
                params = task.parse(form.values, form.uploads)
                if wanted and isinstance(params, ImageParams):
                    params = params.model_copy(
                        update={"format": negotiation.image_format(wanted, params.format)}
                    )
                if params.webhook:
                    await check_target(str(params.webhook), settings.webhook_networks)
                again = _idempotency(request, task, params, form)
                job = await run_in_threadpool(
                    backend.submit, job_id, task, params, form.uploads, request.state.owner, again
                )
            job = await waiting.until_finished(job, seconds)
            if job.finished and wanted:
                return send_result(backend.storage, job) if job.ending.result else without_result(job)
            body = (await view(backend.jobs, job)).model_dump(mode="json")
            return JSONResponse(body, 200 if job.finished and seconds else 202, {"Location": job_url(job)})

    for task in TASKS.values():
        add_route(task)
    return router


def _check_stack(backend: Backend, field: str, count: int) -> None:
    backend.settings.enforce("max_stack_frames", count, field, "the number of frames, at least,")


def _idempotency(request: Request, task: Task, params: Params, form: Form) -> Idempotency | None:
    if not (key := request.headers.get("idempotency-key", "").strip().strip('"')):
        return None
    content = f"{task.name} {params.model_dump_json(exclude_defaults=True)} {form.files_digest}"
    return Idempotency(
        key=hashlib.sha256(key.encode()).hexdigest(), content=hashlib.sha256(content.encode()).hexdigest()
    )
