"""Every error as an RFC 9457 problem document."""

import errno
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from restora.errors import (
    DiskFullError,
    ExistsError,
    GoneError,
    InputError,
    LimitError,
    NoResultError,
    NotFoundError,
    RefusedError,
    RestoraError,
    UnavailableError,
)
from restora.job import ErrorCode, FaultyField
from restora.service.record import JobRecord
from restora.validation import input_error

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
# Other errors of HTTP have their status's name as their code. This name differs between releases of Python.
HTTP_CODES = {416: "requested_range_not_satisfiable"}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: ErrorCode
    field: FaultyField = None
    job: str | None = None


PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    for status, description in (
        ("4XX", "The request is wrong; `detail` says how."),
        ("5XX", "The service failed."),
    )
}


def problem(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None = None,
    job: str | None = None,
    field: str | None = None,
) -> JSONResponse:
    body = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail.encode(errors="replace").decode(),
        code=code,
        field=field and field.encode(errors="replace").decode(),
        job=job,
    )
    retry = {"Retry-After": "5"} if status in (429, 503, 507) else {}
    return JSONResponse(body.model_dump(exclude_none=True), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def no_result_problem(job: JobRecord) -> JSONResponse:
    """The response for a caller who waited for the result of a job that failed or was cancelled."""
    if not job.ending.error:
        return problem(NoResultError.status, NoResultError.code, "The job was cancelled.", job=job.id)
    kinds = InputError, LimitError, NotFoundError, GoneError, ExistsError, RefusedError, DiskFullError
    status = {kind.code: kind.status for kind in kinds}.get(job.ending.error.code, 500)
    return problem(
        status, job.ending.error.code, job.ending.error.message, job=job.id, field=job.ending.error.field
    )


def handle_errors(app: FastAPI) -> None:
    for kind in (
        RestoraError,
        HTTPException,
        RequestValidationError,
        RedisError,
        ClientDisconnect,
        OSError,
        Exception,
    ):
        app.add_exception_handler(kind, _problem_for)


async def _problem_for(request: Request, error: Exception) -> JSONResponse:
    match error:
        case RestoraError():
            return problem(error.status, error.code, str(error), field=error.field)
        case HTTPException():
            code = HTTP_CODES.get(error.status_code) or HTTPStatus(error.status_code).name.lower()
            return problem(error.status_code, code, error.detail, error.headers)
        case RequestValidationError():
            first = error.errors()[0]
            return await _problem_for(request, input_error(first["loc"][-1:], first["msg"]))
        case ClientDisconnect():
            return problem(400, "bad_request", "The upload broke off.")
        case RedisError():
            log.warning("Redis does not answer: %s", error)
            return problem(503, UnavailableError.code, "The job store does not answer. Try again shortly.")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return await _problem_for(request, DiskFullError())
    log.error("%s %r failed", request.method, request.url.path, exc_info=error)
    return problem(500, RestoraError.code, "The service failed. Its log has more.")
