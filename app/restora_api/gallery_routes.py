"""Making, changing, reading and removing galleries."""

import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field

from restora.errors import InputError
from restora.service.backend import Backend
from restora.service.gallery_record import GalleryRecord, Segment
from restora.service.gallery_upload import GalleryUpload, compacted
from restora.tasks.file_fields import FileField
from restora.tasks.params import NAME
from restora_api.forms import form_body
from restora_api.multipart import Form
from restora_api.receiving import receive_upload
from restora_api.shares import Shares

IMAGES = FileField(
    "images", "stack", "Sharp references. Each is labelled by its file name, without the extension."
)

Name = Annotated[str, Path(pattern=NAME)]


class Gallery(BaseModel):
    name: str
    version: str = Field(description="It changes whenever the references do.")
    labels: list[str] = Field(description="One for each reference, in the order sent.")
    created_at: datetime
    updated_at: datetime


class GalleryNames(BaseModel):
    galleries: list[str]


def gallery_routes(backend: Backend, shares: Shares) -> APIRouter:
    router, galleries = APIRouter(prefix="/v1/galleries", tags=["galleries"]), backend.galleries
    takes_images = {"requestBody": form_body((IMAGES,), {})}

    def view(gallery: GalleryRecord) -> Gallery:
        return Gallery(
            name=gallery.name,
            version=gallery.version,
            labels=galleries.files.labels(gallery),
            created_at=datetime.fromtimestamp(gallery.created_at, UTC),
            updated_at=datetime.fromtimestamp(gallery.updated_at, UTC),
        )

    def check_count(count: int) -> None:
        backend.settings.enforce("max_gallery_images", count, "images", "the number of references, at least,")

    async def receive(
        request: Request, use: Callable[[Segment], GalleryRecord], admit: Callable[[], None] = lambda: None
    ) -> Gallery:
        """Store the request's references as a segment, and `use` that to change a gallery."""
        upload = GalleryUpload(backend, shares.decoding, request.state.owner, uuid.uuid4().hex)
        form = Form(
            request.headers.get("content-type", ""),
            backend.storage.path(f"{upload.folder}/input"),
            {"images": check_count},
        )
        async with receive_upload(backend, shares, request, upload.folder, form, admit):
            if form.values or bool(form.uploads) == bool(form.urls):
                raise InputError(
                    next(iter(form.values), "images")[:60],
                    "a gallery takes only files, each as -F images=@FILE, or else each as images_url.",
                )
            store = partial(upload.store, form.uploads.get("images", []), form.urls.get("images", []))
            return await shares.galleries.run(upload.owner, lambda: view(use(store())))

    @router.get("", operation_id="galleries")
    def list_galleries(request: Request) -> GalleryNames:
        return GalleryNames(galleries=galleries.names(request.state.owner))

    @router.put(
        "/{name}",
        operation_id="put_gallery",
        responses={201: {"model": Gallery, "description": "There was none of that name."}},
        openapi_extra=takes_images,
    )
    async def put_gallery(name: Name, request: Request, response: Response) -> Gallery:
        """Make a gallery, or replace all of one. It can be used once this answers."""

        def put(segment: Segment) -> GalleryRecord:
            gallery, replaced = galleries.put(request.state.owner, name, segment)
            response.status_code = 200 if replaced else 201
            return gallery

        return await receive(request, put)

    @router.post("/{name}/images", operation_id="add_references", openapi_extra=takes_images)
    async def add_references(name: Name, request: Request) -> Gallery:
        """Add references to a gallery. A picture that it has already under the same label is not added again."""
        owner = request.state.owner

        def admit() -> None:
            galleries.get(owner, name)

        return await receive(
            request, lambda x: compacted(backend, owner, galleries.add(owner, name, x)), admit
        )

    @router.delete("/{name}/images/{label}", operation_id="remove_references", status_code=204)
    @shares.galleries.route
    def remove_references(name: Name, label: str, request: Request) -> None:
        """Remove every reference that has this label."""
        compacted(backend, request.state.owner, galleries.remove_label(request.state.owner, name, label))

    @router.get("/{name}", operation_id="gallery")
    @shares.records.route
    def get_gallery(name: Name, request: Request) -> Gallery:
        return view(galleries.get(request.state.owner, name))

    @router.delete("/{name}", operation_id="delete_gallery", status_code=204)
    def delete_gallery(name: Name, request: Request) -> None:
        galleries.delete(request.state.owner, name)

    return router
