"""The files that a job was given."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from restora.service.backend import Backend
from restora.service.held_inputs import input_file
from restora_api.results import BINARY_RESPONSE, send_file
from restora_api.shares import Shares


def input_routes(backend: Backend, shares: Shares) -> APIRouter:
    router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

    @router.get(
        "/{id}/inputs/{field}/{index}",
        operation_id="input",
        response_class=FileResponse,
        responses={200: BINARY_RESPONSE},
    )
    @shares.downloads.route
    def get_input(id: str, field: str, index: int, request: Request) -> Response:
        """A file of the job's request, as it was sent. `index` counts the field's files from 0."""
        job = backend.jobs.owned(id, request.state.owner)
        return send_file(
            backend, shares.downloads, job, input_file(job, field, index, "field"), request.headers
        )

    return router
