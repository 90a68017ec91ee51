"""Resumable uploads, by the tus protocol with its creation, expiration and termination extensions."""

import asyncio
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, BackgroundTasks, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from restora.errors import RestoraError
from restora.service.backend import Backend
from restora.service.upload_content import upload_content
from restora.service.uploads import UploadRecord
from restora_api import tus
from restora_api.chunks import ChunkReceiver
from restora_api.forms import BINARY
from restora_api.shares import Shares

# A client asks for the offset as soon as its connection breaks, when its last bytes may still be being stored.
SETTLE_POLLS, SETTLE_POLL_S = 20, 0.05


def upload_routes(backend: Backend, shares: Shares) -> APIRouter:
    router, settings = APIRouter(prefix=tus.PATH, tags=["uploads"]), backend.settings
    content = upload_content(backend)
    uploads = content.uploads

    @router.options("", operation_id="upload_options", status_code=204)
    async def describe_protocol() -> Response:
        """The version and the extensions of tus that are spoken here, and the largest upload. It needs no key."""
        largest = min(settings.max_upload_bytes, settings.max_kept_upload_bytes)
        headers = {"Tus-Version": tus.VERSION, "Tus-Extension": tus.EXTENSIONS, "Tus-Max-Size": str(largest)}
        return Response(status_code=204, headers=headers)

    @router.post("", operation_id="create_upload", **_options(201, {"Upload-Length": "100"}))
    async def create_upload(request: Request) -> Response:
        """Make an empty upload. Once it is full, its `Location` can be sent in any `NAME_url` field."""
        length = tus.byte_count(request, "Upload-Length")
        metadata = request.headers.get("upload-metadata", "")
        name = tus.file_name(metadata)

        def create() -> UploadRecord:
            upload = uploads.create(request.state.owner, length, name, metadata)
            try:
                backend.storage.check_free_space(settings.min_free_bytes + content.disk_bytes(upload))
                content.prepare(upload)
            except BaseException:
                uploads.delete(upload)
                raise
            return upload

        upload = await shares.storing.run(request.state.owner, create)
        headers = tus.state_headers(upload) | {"Location": f"{tus.PATH}/{upload.id}"}
        return Response(status_code=201, headers=headers)

    @router.head("/{id}", operation_id="upload_offset", **_options(200))
    async def get_offset(id: str, request: Request) -> Response:
        """`Upload-Offset` is the number of bytes that are safely stored. Go on from there."""
        for _ in range(SETTLE_POLLS):
            upload = await run_in_threadpool(uploads.owned, id, request.state.owner)
            if not upload.writer:
                break
            await asyncio.sleep(SETTLE_POLL_S)
        metadata = {"Upload-Metadata": upload.metadata} if upload.metadata else {}
        return Response(headers=tus.state_headers(upload) | {"Upload-Length": str(upload.length)} | metadata)

    @router.patch(
        "/{id}", operation_id="append_to_upload", **_options(204, {"Upload-Offset": "0"}, body=True)
    )
    async def append(id: str, request: Request) -> Response:
        """Add bytes at the upload's offset. If the connection breaks, those that arrived are kept."""
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != tus.CHUNK_TYPE:
            raise HTTPException(415, f"Content-Type: send {tus.CHUNK_TYPE}.")
        offset = tus.byte_count(request, "Upload-Offset")
        with shares.open_upload(request.state.owner):
            upload = await ChunkReceiver(backend, content, shares.storing, request).receive(id, offset)
        return Response(status_code=204, headers=tus.state_headers(upload))

    @router.delete("/{id}", operation_id="delete_upload", **_options(204))
    def delete_upload(id: str, request: Request, afterwards: BackgroundTasks) -> None:
        """Remove the upload. The jobs that were made from it are not affected."""
        uploads.delete(upload := uploads.owned(id, request.state.owner))

        def remove_files() -> None:
            with suppress(RestoraError, OSError):  # The folder is in the trash, so a later sweep removes it.
                backend.storage.remove(upload.folder)

        afterwards.add_task(shares.storing.run, upload.owner, remove_files)

    return router


def _options(status: int, headers: dict[str, str] | None = None, body: bool = False) -> dict[str, Any]:
    """The options of a route that needs `Tus-Resumable` and these `headers`, which are given with examples."""
    described: dict[str, Any] = {
        "parameters": [
            {"name": name, "in": "header", "required": True, "schema": {"type": "string"}, "example": example}
            for name, example in ({"Tus-Resumable": tus.VERSION} | (headers or {})).items()
        ]
    }
    if body:
        described["requestBody"] = {"content": {tus.CHUNK_TYPE: {"schema": BINARY}}}
    return {
        "status_code": status,
        "response_class": Response,
        "dependencies": [Depends(tus.check_version)],
        "openapi_extra": described,
    }
