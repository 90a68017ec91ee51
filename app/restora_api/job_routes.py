"""Fetching, following, cancelling and deleting jobs."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse, format_sse_event

from restora.errors import BusyError, InputError, NoResultError, NotFoundError
from restora.service.backend import Backend
from restora.service.record import JobRecord, Status
from restora.tasks import TASKS
from restora_api import negotiation
from restora_api.results import BYTES, send_file, send_result
from restora_api.views import Job, JobPage, view
from restora_api.waiting import Waiting

EVENT_EVERY_S = 0.5
QUIET_EVENTS = 30  # After so many checks without news, a comment keeps proxies from closing the line.


def job_routes(backend: Backend, waiting: Waiting) -> APIRouter:
    router, jobs = APIRouter(prefix="/v1/jobs", tags=["jobs"]), backend.jobs

    def find(job_id: str, request: Request) -> JobRecord:
        job = jobs.get(job_id)
        if job is None or job.owner != request.state.owner:
            raise NotFoundError("id: there is no such job. It may have expired, or been deleted.")
        return job

    def find_succeeded(job_id: str, request: Request) -> JobRecord:
        job = find(job_id, request)
        if job.status != "succeeded":
            cure = (
                job.ending.error.message
                if job.ending.error
                else ""
                if job.finished
                else "Wait for it with `Prefer: wait=N`."
            )
            raise NoResultError(f"The job has no files, as its status is {job.status}. {cure}".strip())
        return job

    @router.get("", operation_id="jobs")
    def list_jobs(
        request: Request,
        status: Status | None = None,
        task: str | None = None,
        limit: Annotated[int, Query(ge=1, le=200)] = 50,
        cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    ) -> JobPage:
        """The caller's jobs, newest first."""
        if task and task not in TASKS:
            raise InputError("task", f"it must be one of {', '.join(TASKS)}.")
        found, following = jobs.page(request.state.owner, task, status, cursor, limit)
        return JobPage(jobs=[Job.of(job, jobs.position(job)) for job in found], next=following)

    @router.get("/{id}", operation_id="job", openapi_extra={"parameters": [negotiation.PREFER]})
    async def get_job(id: str, request: Request) -> Job:
        """The job's status, progress, metrics and links."""
        seconds = negotiation.wait_s(request, backend.settings.max_wait_s)
        return await view(
            jobs, await waiting.until_finished(await run_in_threadpool(find, id, request), seconds)
        )

    @router.get(
        "/{id}/events",
        operation_id="events",
        response_class=Response,
        responses={200: {"content": {"text/event-stream": {}}}},
    )
    async def get_events(id: str, request: Request) -> Response:
        """The job, each time that it changes and until it ends. An event is named by the job's status."""
        first = await run_in_threadpool(find, id, request)
        if waiting.full:
            raise BusyError(
                "Too many clients are waiting (RESTORA_MAX_WAITING_CLIENTS). Fetch the job instead."
            )

        async def events() -> AsyncIterator[bytes]:
            job, last, quiet = first, "", 0
            with waiting.seat():
                while not waiting.closing:
                    text = (await view(jobs, job)).model_dump_json()
                    if text != last:
                        yield format_sse_event(data_str=text, event=job.status)
                    elif (quiet := quiet + 1) % QUIET_EVENTS == 0:
                        yield format_sse_event(comment="waiting")
                    if job.finished:
                        return
                    job, last = await waiting.until_finished(job, EVENT_EVERY_S, admitted=True), text

        return EventSourceResponse(events(), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    @router.post("/{id}/cancel", operation_id="cancel")
    def cancel_job(id: str, request: Request) -> Job:
        """Stop a queued or running job. One that has ended stays as it is."""
        job = find(id, request)
        return Job.of(jobs.cancel(job.id) or job, None)

    @router.delete("/{id}", operation_id="delete", status_code=204)
    def delete_job(id: str, request: Request) -> None:
        """Stop the job, and remove it and its files."""
        job = find(id, request)
        jobs.delete(job.id)
        backend.storage.remove(job.folder)

    files: dict[str, Any] = {"response_class": FileResponse, "responses": {200: BYTES}}

    @router.get("/{id}/result", operation_id="result", **files)
    def get_result(id: str, request: Request) -> Response:
        """The result's bytes. `Range` is honoured."""
        return send_result(backend.storage, find_succeeded(id, request))

    @router.get("/{id}/artifacts/{name}", operation_id="artifact", **files)
    def get_artifact(id: str, name: str, request: Request) -> Response:
        """One of the files that the job's `artifacts` lists."""
        artifacts = find_succeeded(id, request).ending.artifacts
        if name not in artifacts:
            raise NotFoundError(
                f"name: the job has no such artifact. It has: {', '.join(artifacts) or 'none'}."
            )
        return send_file(backend.storage, artifacts[name], {})

    return router
