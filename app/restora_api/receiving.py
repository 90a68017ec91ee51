"""Taking in an upload: only if there is room, and leaving nothing behind unless a record came of it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from restora.errors import StorageError
from restora.service.backend import Backend
from restora.service.indexes import TRASH
from restora_api.multipart import Form

CHECK_EVERY_S = 2.0
RESERVE_EVERY_S = 60.0
SMALL_BYTES = 256 << 10  # Handing a piece to a thread takes longer than writing this much.


@asynccontextmanager
async def received(
    backend: Backend, request: Request, folder: str, form: Form, admit: Callable[[], None] = lambda: None
) -> AsyncIterator[None]:
    """Fill `form`, whose files go in `folder`/input, with the request's body. `admit` may refuse it first."""
    storage = backend.storage

    def prepare() -> None:
        admit()
        storage.check_room(backend.settings.min_free_bytes + int(request.headers.get("content-length", 0)))
        backend.reserve(folder)
        form.folder.mkdir(parents=True)

    async def keep_reserved() -> None:
        while True:
            await asyncio.sleep(RESERVE_EVERY_S)
            with suppress(RedisError):
                await run_in_threadpool(backend.reserve, folder, again=True)

    def tidy(sure: bool) -> None:
        """Remove the folder, unless a record took it over."""
        storage.release(folder)
        with suppress(RedisError, StorageError):
            if sure and backend.redis.zscore(TRASH, folder) is not None:
                storage.remove(folder)
                backend.redis.zrem(TRASH, folder)

    await run_in_threadpool(prepare)
    reserving, sure = asyncio.create_task(keep_reserved()), True
    try:
        await _fill(backend, request, form)
        yield
    except (RedisError, StorageError):
        sure = False  # The record may yet arrive. If it does not, the folder is swept up.
        raise
    finally:
        reserving.cancel()
        await run_in_threadpool(tidy, sure)


async def _fill(backend: Backend, request: Request, form: Form) -> None:
    settings, chunks, checked_at, size = backend.settings, request.stream(), time.monotonic(), 0
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), settings.upload_stall_s):
            if (size := size + len(chunk)) <= SMALL_BYTES:
                form.write(chunk)
            else:
                await run_in_threadpool(form.write, chunk)
            if time.monotonic() > checked_at + CHECK_EVERY_S:
                checked_at = time.monotonic()
                await run_in_threadpool(backend.storage.check_room, settings.min_free_bytes)
    except TimeoutError:
        detail = f"The upload stalled for {settings.upload_stall_s} s. Send it again."
        raise HTTPException(408, detail, {"Connection": "close"}) from None
    finally:
        form.close()
    if size and not form.complete:
        raise HTTPException(400, "The form breaks off before its closing boundary. Send it again.")
