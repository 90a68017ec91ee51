"""The routes that submit jobs: one for each registered task, and one that reruns a job."""

import uuid
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from restora.errors import BusyError, NotFoundError
from restora.job import Job
from restora.service.backend import Backend
from restora.service.fairness import within_share
from restora.service.idempotency import KeyedRequest, key_only
from restora.service.job_request import parse_request
from restora.service.record import JobRecord
from restora.service.submission import Submission
from restora.tasks.registry import TASKS
from restora.tasks.task import Task
from restora_api import negotiation
from restora_api.forms import RERUN_BODY, request_body
from restora_api.multipart import Form
from restora_api.problems import no_result_problem
from restora_api.receiving import receive_upload
from restora_api.results import BINARY_RESPONSE, send_result
from restora_api.shares import Shares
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


def task_routes(backend: Backend, shares: Shares, waiters: JobWaiters) -> APIRouter:
    router, settings = APIRouter(tags=["tasks"]), backend.settings

    def earlier_job(request: Request) -> JobRecord | None:
        """The job that has the request's idempotency key."""
        key = _idempotency_key(request)
        return backend.jobs.find_by_idempotency_key(request.state.owner, key_only(key)) if key else None

    def check_queues(request: Request) -> None:
        total, shared = backend.jobs.count_queued(TASKS), shares.several_owners
        held = backend.jobs.count_queued_of(request.state.owner) if shared else total
        if not within_share(held, total, settings.max_queued_jobs, shared) and not earlier_job(request):
            raise BusyError(
                f"You have {held:,} queued jobs, and there is no room for more (RESTORA_MAX_QUEUED_JOBS). "
                "Try again later."
            )

    async def submit(
        request: Request, task: Task, subject: str, original: JobRecord | None = None
    ) -> Response:
        seconds, job_id = negotiation.wait_s(request, settings.max_wait_s), uuid.uuid4().hex
        accepted = negotiation.accepted_media_types(request) if seconds else []
        negotiation.check_acceptable(task.variants, accepted)
        key, owner = _idempotency_key(request), request.state.owner
        has_no_body = original and not (
            int(request.headers.get("content-length", 0)) or "transfer-encoding" in request.headers
        )
        files = [file for variant in task.variants for file in variant.files]
        form = Form(
            NO_FORM if has_no_body else request.headers.get("content-type", ""),
            backend.storage.path(f"jobs/{job_id}/input"),
            {x.name: partial(_check_stack, backend, x.name) if x.repeated else None for x in files},
            digests=bool(key),
        )
        admit, choose_format = partial(check_queues, request), partial(negotiation.choose_format, accepted)
        with waiters.subscribed(job_id) as notices:
            async with receive_upload(backend, shares, request, f"jobs/{job_id}", form, admit) as receipt:
                asked = parse_request(task, form.values, form.uploads, form.urls, original, choose_format)
                if asked.params.webhook:
                    await check_target(str(asked.params.webhook), settings.webhook_networks)
                keyed = None
                if key:
                    keyed = KeyedRequest(key, subject, form.files_digest, sorted(form.values), asked.params)
                submission = Submission(
                    backend, shares.decoding, job_id, asked, owner, form.uploads, form.urls
                )
                job = await shares.submitting.run(owner, partial(submission.submit, keyed))
                receipt.is_settled = is_new = job.id == job_id  # A repeat gets the earlier job.
            job = await waiters.until_finished(job, seconds, request, notices if is_new else None)
        if job.finished and accepted:
            if not job.ending.result:
                return no_result_problem(job)
            return await shares.downloads.run(owner, partial(send_result, backend, shares.downloads, job, {}))
        body = (await job_view_with_position(backend.jobs, job)).model_dump_json()
        status = 200 if job.finished and seconds else 202
        return Response(body, status, {"Location": job_url(job)}, "application/json")

    def add_route(task: Task) -> None:
        @router.post(
            f"/v1/{task.name}",
            summary=task.summary,
            description=_description(task),
            operation_id=task.name,
            **_route_options(request_body(task)),
        )
        async def submit_task(request: Request) -> Response:
            return await submit(request, task, task.name)

    for task in TASKS.values():
        add_route(task)

    @router.post("/v1/jobs/{id}/rerun", operation_id="rerun", **_route_options(RERUN_BODY))
    async def rerun(id: str, request: Request) -> Response:
        """Submit a new job with this job's files and fields. Any that are sent replace the originals."""
        try:
            original = await run_in_threadpool(backend.jobs.owned, id, request.state.owner)
        except NotFoundError:
            # A repeat outlives the original. The job that it made has inherited the same fields.
            if not (repeated := await run_in_threadpool(earlier_job, request)):
                raise
            original = repeated
        return await submit(request, TASKS[original.task], id, original)

    return router


def _description(task: Task) -> str | None:
    inputs = " or ".join(variant.files[0].name for variant in task.variants)
    lines = [f"Send {inputs}."] if task.video else []
    lines += [f"Send at most one of: {', '.join(x.one_of)}." for x in task.variants if x.one_of]
    return " ".join(dict.fromkeys(lines)) or None


def _route_options(body: dict[str, Any]) -> dict[str, Any]:
    return {
        "status_code": 202,
        "response_model": Job,
        "response_description": "The job is stored and queued.",
        "responses": {200: {"model": Job, "description": FINISHED, **BINARY_RESPONSE}},
        "openapi_extra": {"requestBody": body, "parameters": [negotiation.PREFER, IDEMPOTENCY_KEY]},
    }


def _check_stack(backend: Backend, field: str, count: int) -> None:
    backend.settings.enforce("max_stack_frames", count, field, "the number of frames, at least,")


def _idempotency_key(request: Request) -> str:
    return request.headers.get("idempotency-key", "").strip().strip('"')
