"""Making, reading and removing galleries."""

import uuid
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from restora.errors import InputError
from restora.service.backend import Backend
from restora.service.gallery_upload import GalleryUpload
from restora.tasks.file_fields import FileField
from restora.tasks.params import NAME
from restora_api.forms import form_body
from restora_api.multipart import Form
from restora_api.receiving import receive_upload
from restora_api.shares import Shares
from restora_api.views import Gallery, GalleryNames

IMAGES = FileField(
    "images", "stack", "Sharp references. Each is labelled by its file name, without the extension."
)

Name = Annotated[str, Path(pattern=NAME)]


def gallery_routes(backend: Backend, shares: Shares) -> APIRouter:
    router = APIRouter(prefix="/v1/galleries", tags=["galleries"])

    def check_count(count: int) -> None:
        backend.settings.enforce("max_gallery_images", count, "images", "the number of references, at least,")

    @router.get("", operation_id="galleries")
    def list_galleries(request: Request) -> GalleryNames:
        return GalleryNames(galleries=backend.galleries.names(request.state.owner))

    @router.put(
        "/{name}",
        operation_id="put_gallery",
        responses={201: {"model": Gallery, "description": "There was none of that name."}},
        openapi_extra={"requestBody": form_body((IMAGES,), {})},
    )
    async def put_gallery(name: Name, request: Request, response: Response) -> Gallery:
        """Make a gallery, or replace all of one. It can be used once this answers."""
        upload = GalleryUpload(backend, shares.decoding, request.state.owner, uuid.uuid4().hex)
        form = Form(
            request.headers.get("content-type", ""),
            backend.storage.path(f"{upload.folder}/input"),
            {"images": check_count},
        )
        async with receive_upload(backend, shares, request, upload.folder, form):
            if form.values or bool(form.uploads) == bool(form.urls):
                raise InputError(
                    next(iter(form.values), "images")[:60],
                    "a gallery takes only files, each as -F images=@FILE, or else each as images_url.",
                )
            store = partial(upload.store, name, form.uploads.get("images", []), form.urls.get("images", []))
            gallery, replaced = await shares.galleries.run(upload.owner, store)
        response.status_code = 200 if replaced else 201
        return Gallery.of(gallery)

    @router.get("/{name}", operation_id="gallery")
    def get_gallery(name: Name, request: Request) -> Gallery:
        return Gallery.of(backend.galleries.get(request.state.owner, name))

    @router.delete("/{name}", operation_id="delete_gallery", status_code=204)
    def delete_gallery(name: Name, request: Request) -> None:
        backend.galleries.get(request.state.owner, name)
        backend.galleries.replace(request.state.owner, name, None)

    return router
