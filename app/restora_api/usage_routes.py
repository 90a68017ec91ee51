"""What the caller's jobs have used."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query, Request

from restora.errors import InputError
from restora.job import Usage
from restora.service import usage
from restora.service.backend import Backend
from restora_api.shares import Shares


def usage_routes(backend: Backend, shares: Shares) -> APIRouter:
    router = APIRouter(tags=["jobs"])

    @router.get("/v1/usage", operation_id="usage")
    @shares.records.route
    def get_usage(
        request: Request,
        since: Annotated[date | None, Query(description="The first UTC day to report.")] = None,
        until: Annotated[date | None, Query(description="The last UTC day to report.")] = None,
    ) -> Usage:
        """The caller's jobs, megapixels and worker seconds, by day and task. Deleting a job does not change them."""
        if since and until and since > until:
            raise InputError(["since", "until"], "the first day lies after the last.")
        rows = usage.read(backend.redis, request.state.owner, since, until)
        return Usage.model_validate({"usage": [row.model_dump() for row in rows]})

    return router
