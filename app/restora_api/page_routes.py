"""The web page, its samples, and previews of images that a browser cannot show."""

import uuid
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import Field, ValidationError

from restora.errors import InputError
from restora.media.image.preview import preview_jpeg
from restora.service.backend import Backend
from restora.service.held_inputs import fetch_input
from restora.tasks.file_fields import FileField
from restora.tasks.params import Strict
from restora.validation import input_error
from restora_api.forms import form_body, text_fields
from restora_api.multipart import Form
from restora_api.receiving import receive_upload
from restora_api.results import BINARY_RESPONSE
from restora_api.shares import Shares
from restora_api.workbench.downloads import download_routes
from restora_api.workbench.jobs import job_routes
from restora_api.workbench.setup import setup_routes
from restora_api.workbench.viewing import viewing_routes

PACKAGE = Path(__file__).parent
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; object-src 'none'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-cache",
}
IMAGE = FileField("image", "image", "Any image.")


class PreviewParams(Strict):
    # The default keeps the photos of 48-megapixel phones whole. A larger picture is reduced while it is decoded.
    max_side: int = Field(8192, ge=16, le=65_500, description="The preview's longer side at most.")


class _RevalidatedFiles(StaticFiles):
    """Static files that browsers must revalidate, so that an upgrade never mixes old and new scripts."""

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        (response := super().file_response(*args, **kwargs)).headers.update(HEADERS)
        return response


def add_page(app: FastAPI, backend: Backend, shares: Shares) -> None:
    router = APIRouter(tags=["service"])

    @router.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PACKAGE / "page/index.html", headers=HEADERS)

    def as_jpeg(owner: str, folder: str, form: Form) -> bytes:
        try:
            params = PreviewParams.model_validate(form.values)
        except ValidationError as error:
            raise input_error(error.errors()[0]["loc"], error.errors()[0]["msg"]) from error
        if bool(form.uploads) == bool(form.urls):
            raise InputError("image", "send either this file or image_url.")
        (upload,) = form.uploads.get("image") or [
            fetch_input(backend, form.urls["image"][0], "image_url", owner, f"{folder}/input/image.0")
        ]
        with shares.decoding.picture(owner, upload.path, "image"):
            return preview_jpeg(upload.path, "image", backend.settings, params.max_side)

    @router.post(
        "/v1/preview",
        operation_id="preview",
        response_class=Response,
        responses={200: BINARY_RESPONSE},
        openapi_extra={"requestBody": form_body((IMAGE,), text_fields(PreviewParams))},
    )
    async def preview(request: Request) -> Response:
        """The image as an upright JPEG. Nothing is kept."""
        folder, owner = f"previews/{uuid.uuid4().hex}", request.state.owner
        form = Form(
            request.headers.get("content-type", ""), backend.storage.path(f"{folder}/input"), {"image": None}
        )
        async with receive_upload(backend, shares, request, folder, form):
            content = await shares.previews.run(owner, partial(as_jpeg, owner, folder, form))
        return Response(content, media_type="image/jpeg")

    app.include_router(router)
    for own in (
        setup_routes(backend),
        job_routes(backend, shares),
        viewing_routes(backend, shares),
        download_routes(backend, shares),
    ):
        app.include_router(own, prefix="/v1/page", include_in_schema=False)
    app.mount("/page", _RevalidatedFiles(directory=PACKAGE / "page"))
    # A wheel carries the samples inside the package; a checkout has them at the top.
    samples = PACKAGE / "samples" if (PACKAGE / "samples").is_dir() else PACKAGE.parent.parent / "samples"
    app.mount("/samples", _RevalidatedFiles(directory=samples))
