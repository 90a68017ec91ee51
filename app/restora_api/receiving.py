"""Receives an upload if there is disk space, and removes it unless a job or gallery takes it over."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from restora.errors import StorageError
from restora.service.backend import Backend
from restora.service.indexes import TRASH
from restora_api.multipart import Form
from restora_api.shares import Shares

CHECK_EVERY_S = 2.0
RESERVE_EVERY_S = 60.0
# The start of a body is written on the event loop, to spare small uploads a thread switch.
INLINE_WRITE_BYTES = 256 << 10


@dataclass
class Receipt:
    # The caller sets this if a record has taken the folder over and it was released. No clean-up is then needed.
    is_settled: bool = False


@asynccontextmanager
async def receive_upload(
    backend: Backend,
    shares: Shares,
    request: Request,
    folder: str,
    form: Form,
    admit: Callable[[], None] = lambda: None,
) -> AsyncIterator[Receipt]:
    """Read the request's body into `form`, whose files go in `folder`/input.

    `admit` runs before the body is read, and may raise to refuse the request.
    """
    storage, owner = backend.storage, request.state.owner

    def prepare() -> None:
        admit()
        size = int(request.headers.get("content-length", 0))
        storage.check_free_space(backend.settings.min_free_bytes + size)
        backend.reserve(folder)
        form.folder.mkdir(parents=True)

    async def keep_reserved() -> None:
        while True:
            await asyncio.sleep(RESERVE_EVERY_S)
            with suppress(RedisError):
                await run_in_threadpool(backend.reserve, folder, renew=True)

    def clean_up(outcome_known: bool) -> None:
        """Remove the folder, unless a record took it over."""
        storage.release(folder)
        with suppress(RedisError, StorageError):
            if outcome_known and backend.redis.zscore(TRASH, folder) is not None:
                storage.remove(folder)
                backend.redis.zrem(TRASH, folder)

    with shares.open_upload(owner):
        await run_in_threadpool(prepare)
        reserving, receipt, outcome_known = asyncio.create_task(keep_reserved()), Receipt(), True
        try:
            await _read_body(backend, request, form)
            yield receipt
        except (RedisError, StorageError):
            # The record may have been written. If it was not, a later sweep removes the folder.
            outcome_known = False
            raise
        finally:
            reserving.cancel()
            if not receipt.is_settled:
                await shares.storing.run(owner, partial(clean_up, outcome_known))


def stalled(seconds: int, advice: str) -> HTTPException:
    return HTTPException(408, f"The upload stalled for {seconds} s. {advice}", {"Connection": "close"})


async def _read_body(backend: Backend, request: Request, form: Form) -> None:
    settings, chunks, checked_at, size = backend.settings, request.stream(), time.monotonic(), 0
    try:
        while chunk := await _next_chunk(chunks, settings.upload_stall_s):
            if (size := size + len(chunk)) <= INLINE_WRITE_BYTES:
                form.write(chunk)
            else:
                await run_in_threadpool(form.write, chunk)
            if time.monotonic() > checked_at + CHECK_EVERY_S:
                checked_at = time.monotonic()
                await run_in_threadpool(backend.storage.check_free_space, settings.min_free_bytes)
    finally:
        form.close()
    if size and not form.complete:
        raise HTTPException(400, "The form breaks off before its closing boundary. Send it again.")


async def _next_chunk(chunks: AsyncIterator[bytes], stall_s: int) -> bytes:
    try:
        async with asyncio.timeout(stall_s):
            return await anext(chunks, b"")
    except TimeoutError:
        raise stalled(stall_s, "Send it again.") from None
