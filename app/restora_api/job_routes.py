"""Finding, following, cancelling and deleting jobs."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, format_sse_event
from starlette.types import Receive, Scope, Send

from restora.errors import BusyError, InputError, StorageError
from restora.job import Job, JobPage, Status
from restora.service import listing
from restora.service.backend import Backend
from restora.service.fairness import Seats
from restora.service.record import JobRecord
from restora.tasks.registry import task_named
from restora_api import negotiation
from restora_api.shares import Shares
from restora_api.views import Cancelled, job_view, job_view_with_position
from restora_api.waiting import JobWaiters

EVENT_POLL_S = 0.5
KEEPALIVE_S = 15  # After this long with no change, a comment stops proxies from closing the stream.
METADATA = "metadata."
# A form-style object is OpenAPI's way to describe query parameters whose names the caller chooses.
METADATA_FILTER = {
    "name": "metadata.NAME",
    "in": "query",
    "description": "Each key is `metadata.` and a name, and keeps the jobs whose metadata has that value.",
    "style": "form",
    "explode": True,
    "schema": {
        "type": "object",
        "propertyNames": {"pattern": r"^metadata\."},
        "additionalProperties": {"type": "string"},
    },
    "example": {},
}
UNFINISHED: tuple[Status, ...] = ("queued", "running")


class _SeatedStream(EventSourceResponse):
    """An event stream that holds a seat from now until it ends, or its client hangs up."""

    def __init__(self, events: AsyncIterator[bytes], seats: Seats, owner: str) -> None:
        super().__init__(events, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        self.seats, self.owner = seats, owner
        seats.take(owner)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self.seats.free(self.owner)


async def _selection(
    request: Request, status: Status | None = None, task: str | None = None
) -> listing.Selection:
    if task:
        task_named(task)
    query = request.query_params
    for name in query:
        if len(query.getlist(name)) > 1:
            raise InputError(name[:60], "it was sent twice. Send it once.")
        if name.lower().startswith("metadata") and not name.startswith(METADATA):
            raise InputError(name[:60], "write this filter as metadata.NAME=VALUE.")
    metadata = {name.removeprefix(METADATA): query[name] for name in query if name.startswith(METADATA)}
    return listing.Selection(request.state.owner, task or None, status, metadata)


Selected = Annotated[listing.Selection, Depends(_selection)]


def job_routes(backend: Backend, shares: Shares, waiters: JobWaiters) -> APIRouter:
    router, jobs = APIRouter(prefix="/v1/jobs", tags=["jobs"]), backend.jobs

    def find(job_id: str, request: Request) -> JobRecord:
        return jobs.owned(job_id, request.state.owner)

    @router.get("", operation_id="jobs", openapi_extra={"parameters": [METADATA_FILTER]})
    @shares.records.route
    def list_jobs(
        request: Request,
        selection: Selected,
        limit: Annotated[int, Query(ge=1, le=200)] = 50,
        cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    ) -> JobPage:
        """The caller's jobs, newest first. `metadata.NAME=VALUE` keeps those with that metadata."""
        found, following = listing.page(backend.redis, selection, cursor, limit)
        return JobPage(jobs=[job_view(job, jobs.position(job)) for job in found], next=following)

    @router.post("/cancel", operation_id="cancel_many", openapi_extra={"parameters": [METADATA_FILTER]})
    @shares.records.route
    def cancel_jobs(selection: Selected, request: Request) -> Cancelled:
        """Stop the caller's jobs that have this `status`, `task` and `metadata.NAME`. Send at least one."""
        for name in request.query_params:  # Ignoring a mistyped filter would cancel too many jobs.
            if name == "task" and not selection.task:
                raise InputError(name, "it is blank. Name a task, or leave it out.")
            if name not in ("status", "task") and not name.startswith(METADATA):
                raise InputError(
                    name[:60], "there is no such filter. They are status, task and metadata.NAME."
                )
        if request.headers.get("content-length", "0") != "0" or "transfer-encoding" in request.headers:
            raise InputError("body", "the filters go in the query string, as ?metadata.batch=may.")
        if selection == listing.Selection(selection.owner):
            raise InputError(["status", "task", "metadata.NAME"], "none was sent. Say which jobs to cancel.")
        statuses: list[Status] = [x for x in UNFINISHED if selection.status in (None, x)]
        chosen = (
            job for x in statuses for job in listing.all_jobs(backend.redis, replace(selection, status=x))
        )
        return Cancelled(cancelled=sum((jobs.cancel(job.id) or job).status == "cancelled" for job in chosen))

    @router.get("/{id}", operation_id="job", openapi_extra={"parameters": [negotiation.PREFER]})
    async def get_job(id: str, request: Request) -> Job:
        """The job's status, progress, metrics and links."""
        seconds = negotiation.wait_s(request, backend.settings.max_wait_s)
        return await job_view_with_position(
            jobs, await waiters.until_finished(await run_in_threadpool(find, id, request), seconds, request)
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
        if not waiters.seats.has_room(first.owner):
            raise BusyError(
                "Too many clients are waiting (RESTORA_MAX_WAITING_CLIENTS). Fetch the job instead."
            )

        async def events() -> AsyncIterator[bytes]:
            job, last, sent_at = first, "", 0.0
            while not waiters.closing:
                text = (await job_view_with_position(jobs, job)).model_dump_json()
                if text != last or time.monotonic() > sent_at + KEEPALIVE_S:
                    event = format_sse_event(data_str=text, event=job.status)
                    yield event if text != last else format_sse_event(comment="waiting")
                    sent_at = time.monotonic()
                if job.finished:
                    return
                job, last = await waiters.watch(job, waiters.poll_s(job.owner, EVENT_POLL_S)), text

        return _SeatedStream(events(), waiters.seats, first.owner)

    @router.post("/{id}/cancel", operation_id="cancel")
    def cancel_job(id: str, request: Request) -> Job:
        """Stop a queued or running job. One that has ended stays as it is."""
        job = find(id, request)
        return job_view(jobs.cancel(job.id) or job)

    @router.delete("/{id}", operation_id="delete", status_code=204)
    @shares.records.route
    def delete_job(id: str, request: Request) -> None:
        """Stop the job, and remove it and its files."""
        job = find(id, request)
        jobs.delete(job.id)
        with suppress(StorageError):  # The folder is in the trash, so a later sweep removes it.
            backend.storage.remove(job.folder)

    return router
