"""Taking in an upload: only if there is room, and leaving nothing behind unless a record came of it."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from restora.service.backend import Backend
from restora.service.indexes import TRASH
from restora_api.multipart import CountCheck, Form

CHECK_EVERY_S = 2.0


@asynccontextmanager
async def received(
    backend: Backend, request: Request, folder: str, file_fields: Mapping[str, CountCheck | None]
) -> AsyncIterator[Form]:
    """The request's form, with its files in `folder`/input."""
    settings, storage = backend.settings, backend.storage
    form = Form(request.headers.get("content-type", ""), storage.path(folder) / "input", file_fields)

    def prepare() -> None:
        storage.check_room(settings.min_free_bytes + int(request.headers.get("content-length", 0)))
        backend.reserve(folder)
        form.folder.mkdir(parents=True)

    def check_again() -> None:
        storage.check_room(settings.min_free_bytes)
        with suppress(RedisError):
            backend.reserve(folder)

    def tidy() -> None:
        """Remove the folder, unless a record took it over."""
        with suppress(RedisError):
            if backend.redis.zscore(TRASH, folder) is not None:
                storage.remove(folder)
                backend.redis.zrem(TRASH, folder)

    await run_in_threadpool(prepare)
    unsure = False
    try:
        chunks, checked_at = request.stream(), time.monotonic()
        try:
            while chunk := await asyncio.wait_for(anext(chunks, b""), settings.upload_stall_s):
                await run_in_threadpool(form.write, chunk)
                if time.monotonic() > checked_at + CHECK_EVERY_S:
                    checked_at = time.monotonic()
                    await run_in_threadpool(check_again)
        except TimeoutError:
            detail = f"The upload stalled for {settings.upload_stall_s} s. Send it again."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        finally:
            form.close()
        if not form.complete:
            raise HTTPException(400, "The form breaks off before its closing boundary. Send it again.")
        yield form
    except RedisError:
        unsure = True  # The record may yet arrive. If it does not, the folder is swept up.
        raise
    finally:
        if not unsure:
            await run_in_threadpool(tidy)
