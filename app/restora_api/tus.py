"""The headers of the tus protocol, version 1.0.0 (https://tus.io/protocols/resumable-upload)."""

import base64
import re
from email.utils import formatdate

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from restora.service.uploads import UploadRecord
from restora_api.multipart import MAX_NAME

PATH = "/v1/uploads"
VERSION = "1.0.0"
EXTENSIONS = "creation,expiration,termination"
CHUNK_TYPE = "application/offset+octet-stream"
MAX_METADATA_BYTES = 4096
RESPONSE_HEADERS = (
    "Tus-Resumable",
    "Tus-Version",
    "Tus-Extension",
    "Tus-Max-Size",
    "Upload-Offset",
    "Upload-Length",
    "Upload-Metadata",
    "Upload-Expires",
)


class TusMiddleware:
    """Honours X-HTTP-Method-Override, and names the version in every answer, refusals included."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not f"{scope['path']}/".startswith(f"{PATH}/"):
            return await self.app(scope, receive, send)

        async def send_with_version(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({"Tus-Resumable": VERSION, "Cache-Control": "no-store"})
            await send(message)

        method = Headers(scope=scope).get("x-http-method-override", scope["method"]).upper()
        # The server must still see the real method, to know whether the answer may have a body.
        # Many tus clients are given the creation URL with a final slash.
        overridden = {**scope, "method": method, "path": scope["path"].removesuffix("/")}
        await self.app(overridden, receive, send_with_version)


async def check_version(request: Request) -> None:
    if request.headers.get("tus-resumable") != VERSION:
        detail = f"Tus-Resumable: this route speaks tus. Send `Tus-Resumable: {VERSION}`."
        raise HTTPException(412, detail, {"Tus-Version": VERSION})


def byte_count(request: Request, header: str) -> int:
    if not re.fullmatch("[0-9]{1,30}", text := request.headers.get(header, "")):
        raise HTTPException(400, f"{header}: this must be a whole number of bytes.")
    return int(text)


def file_name(metadata: str) -> str:
    """Check an Upload-Metadata header, and return the file name in it, if there is one."""
    pairs = [item.strip().partition(" ") for item in metadata.split(",")] if metadata else []
    try:
        values = {key: base64.b64decode(value, validate=True) for key, _, value in pairs}
    except ValueError:
        values = {}
    if len(values) < len(pairs) or "" in values or len(metadata) > MAX_METADATA_BYTES:
        raise HTTPException(
            400,
            f"Upload-Metadata: this must be up to {MAX_METADATA_BYTES:,} bytes of pairs, separated by commas. "
            "Each is a key of its own, a space and a value in Base64.",
        )
    # The protocol names no key for this. Most clients send `filename`, and Uppy sends `name`.
    return (values.get("filename") or values.get("name", b"")).decode(errors="replace")[-MAX_NAME:]


def state_headers(upload: UploadRecord) -> dict[str, str]:
    return {"Upload-Offset": str(upload.offset), "Upload-Expires": formatdate(upload.expires_at, usegmt=True)}
