"""Receives one request's chunk of a resumable upload, and stores it piece by piece as it arrives."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from redis import RedisError
from starlette.requests import ClientDisconnect
from starlette.types import Message

from restora.errors import LimitError, RestoraError
from restora.service.backend import Backend
from restora.service.upload_content import UploadContent
from restora.service.uploads import UploadRecord
from restora_api.receiving import INLINE_WRITE_BYTES, stalled
from restora_api.shares import OwnerThreads

# A connection may die unnoticed, so bytes are also stored after a pause, and when the oldest has waited long.
STORE_AFTER_PAUSE_S, STORE_EVERY_S = 1.0, 10.0
READ_AHEAD_MESSAGES = 4


class ChunkReceiver:
    upload: UploadRecord
    buffer: IO[bytes]  # The bytes that have arrived and are not yet stored.

    def __init__(
        self, backend: Backend, content: UploadContent, threads: OwnerThreads, request: Request
    ) -> None:
        self.backend, self.content, self.request = backend, content, request
        self.in_thread = partial(threads.run, request.state.owner)
        self.messages = asyncio.Queue[Message](READ_AHEAD_MESSAGES)
        self.room, self.missing, self.stored_at = 0, 0, 0.0

    async def receive(self, upload_id: str, offset: int) -> UploadRecord:
        """Store the request's body at `offset`, and return the upload's record once all of it is durable."""
        # The server drops the bytes that nobody has read when a connection closes, so reading starts at once.
        reading, uploads = asyncio.create_task(self._read_ahead()), self.content.uploads
        try:
            start = partial(uploads.start_writing, upload_id, self.request.state.owner, offset)
            self._note(await self.in_thread(start))
            with SpooledTemporaryFile(INLINE_WRITE_BYTES, dir=str(self.backend.storage.root)) as self.buffer:
                await self._store_body()
            return self.upload
        finally:
            reading.cancel()

    async def _store_body(self) -> None:
        try:
            self._check_fits(int(self.request.headers.get("content-length", 0)))
            while True:
                message = await self._next_message()
                await self._add(message["body"])
                if not message.get("more_body"):
                    break
        except (ClientDisconnect, HTTPException):
            await self._store(last=True)
            raise
        except (RestoraError, OSError):
            with suppress(RestoraError, RedisError):
                await self.in_thread(partial(self.content.uploads.advance, self.upload, None, last=True))
            raise
        await self._store(last=True)

    async def _read_ahead(self) -> None:
        try:
            while (message := await self.request.receive()).get("more_body"):
                await self.messages.put(message)
        except LimitError as error:
            message = {"type": "error", "error": error}
        await self.messages.put(message)

    async def _next_message(self) -> Message:
        stall_s = self.backend.settings.upload_stall_s
        if not (message := await self._message_within(STORE_AFTER_PAUSE_S)):
            await self._store()
            if not (message := await self._message_within(stall_s - STORE_AFTER_PAUSE_S)):
                raise stalled(stall_s, "Ask for its offset, and go on from there.")
        if message["type"] != "http.request":
            raise message.get("error", ClientDisconnect())
        return message

    async def _message_within(self, seconds: float) -> Message | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self.messages.get()
        return None

    async def _add(self, data: bytes) -> None:
        self._check_fits(self.buffer.tell() + len(data))
        while data:
            fitting, data = data[: (free := self.room - self.buffer.tell())], data[free:]
            if self.buffer.tell() + len(fitting) <= INLINE_WRITE_BYTES:
                self.buffer.write(fitting)
            else:
                await run_in_threadpool(self.buffer.write, fitting)
            if self.buffer.tell() == self.room or time.monotonic() > self.stored_at + STORE_EVERY_S:
                await self._store()

    def _check_fits(self, size: int) -> None:
        if size > self.missing:
            raise LimitError(
                "request", "the upload's size", self.upload.offset + size, self.upload.length, "Upload-Length"
            )

    async def _store(self, last: bool = False) -> None:
        def store(size: int) -> UploadRecord:
            if not size:
                return self.content.uploads.advance(self.upload, None, last)
            self.backend.storage.check_free_space(self.backend.settings.min_free_bytes + size)
            self.buffer.seek(0)
            upload = self.content.append(self.upload, self.buffer, size, last)
            self.buffer.seek(0)
            self.buffer.truncate()
            return upload

        self._note(await self.in_thread(partial(store, self.buffer.tell())))

    def _note(self, upload: UploadRecord) -> None:
        self.upload, self.stored_at = upload, time.monotonic()
        self.room, self.missing = self.content.room(upload), upload.length - upload.offset
