"""The bytes of resumable uploads. They are made durable first, and only then entered in the upload's record."""

import fcntl
import os
import secrets
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import IO

from restora.errors import ConflictError, GoneError, NotFoundError, RestoraError
from restora.service.backend import Backend
from restora.service.s3 import Object
from restora.service.storage import BucketStorage, Storage
from restora.service.uploads import Piece, UploadRecord, Uploads, missing_upload

PIECE_BYTES = 8 << 20  # S3 joins objects only if each but the last has 5 MiB.
MAX_PIECES = 2000  # A longer upload has larger pieces, which keeps its record small.
MAX_FRAGMENTS = 32
LOCK_PATIENCE_S = 10
CONTENT = "content"


class UploadContent(ABC):
    def __init__(self, uploads: Uploads, storage: Storage) -> None:
        self.uploads, self.storage = uploads, storage

    @abstractmethod
    def prepare(self, upload: UploadRecord) -> None:
        """Get ready for the bytes of a new upload."""

    @abstractmethod
    def disk_bytes(self, upload: UploadRecord) -> int:
        """The space that the upload needs on this machine."""

    @abstractmethod
    def room(self, upload: UploadRecord) -> int:
        """The most bytes that the next `append` may add."""

    @abstractmethod
    def append(self, held: UploadRecord, added: IO[bytes], size: int, last: bool) -> UploadRecord:
        """Add the `size` bytes of a file durably, if `held` still names the writer. With `last`, it resigns."""

    @abstractmethod
    def pieces(self, upload: UploadRecord) -> Path | Sequence[Object]:
        """Where a finished upload's bytes are."""


class FolderContent(UploadContent):
    """One file that grows. A job takes it over with a hard link."""

    def prepare(self, upload: UploadRecord) -> None:
        self.storage.path(upload.folder).mkdir(parents=True)
        self.pieces(upload).touch()
        self.storage.commit_folder(upload.folder)

    def disk_bytes(self, upload: UploadRecord) -> int:
        return upload.length

    def room(self, upload: UploadRecord) -> int:
        return PIECE_BYTES

    def append(self, held: UploadRecord, added: IO[bytes], size: int, last: bool) -> UploadRecord:
        try:
            file = self.pieces(held).open("r+b")
        except FileNotFoundError:
            raise missing_upload() from None
        with file:
            # The lock keeps a displaced writer, which passed the check just in time, from overwriting its heir's bytes.
            _lock(file)
            self.uploads.check_writer(held)
            if file.seek(0, os.SEEK_END) < held.offset:  # As after a restore from a backup with older files.
                raise GoneError(
                    "Some of the upload's bytes are no longer in the storage. Start a new upload."
                )
            file.seek(held.offset)
            shutil.copyfileobj(added, file, 1 << 20)
            file.flush()
            os.fsync(file.fileno())
            return self.uploads.advance(held, [Piece(CONTENT, held.offset + size)], last)

    def pieces(self, upload: UploadRecord) -> Path:
        return self.storage.path(upload.folder) / CONTENT


class BucketContent(UploadContent):
    """Objects that never change, so that a displaced writer can harm none. The bucket joins them for a job.

    Full pieces come first. Shorter ones, called fragments, follow, and are merged once they fill a piece.
    """

    storage: BucketStorage

    def prepare(self, upload: UploadRecord) -> None:
        pass

    def disk_bytes(self, upload: UploadRecord) -> int:
        return 2 * min(_piece_bytes(upload), upload.length)

    def room(self, upload: UploadRecord) -> int:
        return _piece_bytes(upload) - sum(fragment.size for fragment in _fragments(upload))

    def append(self, held: UploadRecord, added: IO[bytes], size: int, last: bool) -> UploadRecord:
        self.uploads.check_writer(held)
        fragments = _fragments(held)
        ends_piece = size in (self.room(held), held.length - held.offset)
        merged = fragments if ends_piece or len(fragments) >= MAX_FRAGMENTS else []
        piece = Piece(secrets.token_hex(8), size + sum(fragment.size for fragment in merged))
        scratch = self.storage.path(piece.name)
        try:
            with scratch.open("wb") as file:
                for fragment in merged:
                    file.writelines(self._object(held, fragment).chunks())
                shutil.copyfileobj(added, file, 1 << 20)
            self.storage.commit_file(scratch, f"{held.folder}/{piece.name}")
            advanced = self.uploads.advance(
                held, [*held.pieces[: len(held.pieces) - len(merged)], piece], last
            )
        except GoneError:
            self.uploads.check_writer(held)  # Another writer may have merged the fragments.
            raise
        except (ConflictError, NotFoundError):  # After any other error, the record may have been changed.
            self._discard(held, [piece])
            raise
        finally:
            scratch.unlink(missing_ok=True)
        self._discard(held, merged)
        return advanced

    def pieces(self, upload: UploadRecord) -> list[Object]:
        return [self._object(upload, piece) for piece in upload.pieces]

    def _object(self, upload: UploadRecord, piece: Piece) -> Object:
        return Object(self.storage.s3, self.storage.prefix / upload.folder / piece.name, piece.size, None)

    def _discard(self, upload: UploadRecord, pieces: list[Piece]) -> None:
        with suppress(RestoraError):  # What is left goes with the upload's folder.
            for piece in pieces:
                self.storage.s3.delete(self._object(upload, piece).address)


def upload_content(backend: Backend) -> UploadContent:
    kind = BucketContent if isinstance(backend.storage, BucketStorage) else FolderContent
    return kind(Uploads(backend.redis, backend.settings), backend.storage)


def _piece_bytes(upload: UploadRecord) -> int:
    return max(PIECE_BYTES, -(-upload.length // MAX_PIECES))


def _fragments(upload: UploadRecord) -> list[Piece]:
    return list(takewhile(lambda piece: piece.size < _piece_bytes(upload), reversed(upload.pieces)))[::-1]


def _lock(file: IO[bytes]) -> None:
    """Lock the file until it is closed. The wait is limited, because the holder's process may be frozen."""
    deadline = time.monotonic() + LOCK_PATIENCE_S
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.01)
    raise ConflictError(
        "Upload-Offset", "another request is still writing to this upload. Ask for its offset."
    )
