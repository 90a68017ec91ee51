"""The records of resumable uploads. A record says which of an upload's bytes are durable, and who may add more.

An upload's folder is in the trash from the start, due just after the upload expires, so it cannot be forgotten.
"""

import secrets
import uuid
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, cast

from pydantic import BaseModel
from redis import Redis
from redis.client import Pipeline

from restora.errors import BusyError, ConflictError, NotFoundError
from restora.service.connection import now, transaction
from restora.service.indexes import TRASH, upload_key
from restora.service.settings import Settings

# A request that has not yet noticed the upload's end may still be writing to its folder.
REMOVAL_GRACE_S = 120


class Piece(NamedTuple):
    name: str  # A file in the upload's folder.
    size: int


class UploadRecord(BaseModel):
    format_version: Literal[1] = 1
    id: str
    owner: str
    length: int
    name: str = ""  # The caller's file name.
    metadata: str = ""  # The Upload-Metadata header, as it was sent.
    pieces: list[Piece] = []  # The durable bytes, in order.
    writer: str | None = None  # The token of the one request that may add bytes.
    expires_at: float

    @property
    def offset(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def folder(self) -> str:
        return f"uploads/{self.id}"


class Uploads:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self.redis, self.settings = redis, settings

    def create(self, owner: str, length: int, name: str, metadata: str) -> UploadRecord:
        """Record an empty upload, if the owner's limits leave room for its whole length."""
        for limit in ("max_upload_bytes", "max_kept_upload_bytes"):
            self.settings.enforce(limit, length, "Upload-Length", "the size in bytes")
        upload = UploadRecord(
            id=uuid.uuid4().hex, owner=owner, length=length, name=name, metadata=metadata, expires_at=0
        )

        def attempt(pipe: Pipeline) -> UploadRecord:
            time = now(self.redis)
            kept = cast(list[str], self.redis.zrangebyscore(_owner_key(owner), time, "+inf"))
            self._check_room([length, *(int(entry.partition(" ")[2]) for entry in kept)])
            pipe.multi()
            pipe.zremrangebyscore(_owner_key(owner), "-inf", time)
            return self.write(pipe, upload)

        return transaction(self.redis, attempt, _owner_key(owner))

    def owned(self, upload_id: str, owner: str, field: str = "id") -> UploadRecord:
        stored = self.redis.get(upload_key(upload_id))
        if not stored or (upload := UploadRecord.model_validate_json(stored)).owner != owner:
            raise missing_upload(field)
        return upload

    def start_writing(self, upload_id: str, owner: str, offset: int) -> UploadRecord:
        """Become the upload's writer. An earlier one is displaced, as its connection may have died unnoticed."""

        def fields(upload: UploadRecord) -> dict[str, Any]:
            if offset != upload.offset:
                raise ConflictError(
                    "Upload-Offset",
                    f"it is {offset}, but the upload has {upload.offset} bytes. Go on from there.",
                )
            return {"writer": secrets.token_hex(8)}

        return self._change(upload_id, owner, fields)

    def check_writer(self, held: UploadRecord) -> None:
        _check_writer(held, self.owned(held.id, held.owner))

    def advance(self, held: UploadRecord, pieces: list[Piece] | None, last: bool) -> UploadRecord:
        """Record any new list of durable `pieces`, if `held` still names the writer. With `last`, it resigns."""

        def fields(upload: UploadRecord) -> dict[str, Any]:
            _check_writer(held, upload)
            return {"pieces": pieces or upload.pieces, "writer": None if last else held.writer}

        return self._change(held.id, held.owner, fields)

    def delete(self, upload: UploadRecord) -> None:
        with self.redis.pipeline() as pipe:
            pipe.delete(upload_key(upload.id))
            pipe.zrem(_owner_key(upload.owner), _entry(upload))
            pipe.zadd(TRASH, {upload.folder: now(self.redis) + REMOVAL_GRACE_S})
            pipe.execute()

    def _check_room(self, lengths: list[int]) -> None:
        for limit, used, unit in (
            ("max_kept_uploads", len(lengths), "uploads"),
            ("max_kept_upload_bytes", sum(lengths), "bytes of uploads"),
        ):
            if used > (allowed := getattr(self.settings, limit)):
                raise BusyError(
                    f"An owner may keep {allowed:,} {unit} (RESTORA_{limit.upper()}). "
                    "Delete the uploads that you no longer need, or wait until they expire."
                )

    def _change(
        self, upload_id: str, owner: str, fields: Callable[[UploadRecord], dict[str, Any]]
    ) -> UploadRecord:
        def attempt(pipe: Pipeline) -> UploadRecord:
            upload = self.owned(upload_id, owner)
            changed = upload.model_copy(update=fields(upload))
            pipe.multi()
            return self.write(pipe, changed)

        return transaction(self.redis, attempt, upload_key(upload_id))

    def write(self, pipe: Pipeline, upload: UploadRecord) -> UploadRecord:
        """Queue the commands that store the record, and renew its lifetime."""
        expires_at = now(self.redis) + self.settings.upload_retention_s
        upload = upload.model_copy(update={"expires_at": expires_at})
        pipe.set(upload_key(upload.id), upload.model_dump_json(), pxat=round(expires_at * 1000))
        pipe.zadd(_owner_key(upload.owner), {_entry(upload): expires_at})
        pipe.zadd(TRASH, {upload.folder: expires_at + min(REMOVAL_GRACE_S, self.settings.upload_retention_s)})
        return upload


def missing_upload(field: str = "id") -> NotFoundError:
    return NotFoundError(field, "there is no such upload. It may have expired, or been deleted.")


def _check_writer(held: UploadRecord, stored: UploadRecord) -> None:
    if stored.writer != held.writer:
        raise ConflictError(
            "Upload-Offset", "a later request has taken over this upload. Ask for its offset."
        )


def _owner_key(owner: str) -> str:
    """The key of a sorted set that holds `_entry` of each of the owner's uploads, scored by its expiry."""
    return f"restora:uploads:{owner}"


def _entry(upload: UploadRecord) -> str:
    return f"{upload.id} {upload.length}"
