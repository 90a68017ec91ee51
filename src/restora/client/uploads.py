"""Sends a large file as a resumable upload, by the tus protocol."""

import base64
import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from restora.client.calls import Backoff, Call, FileSlice, Flow, error_of, send_with_retries
from restora.errors import RestoraError

TUS = {"Tus-Resumable": "1.0.0"}
CHUNK_BYTES = 64 << 20  # Proxies often limit the size of a request's body, or hold all of it back.
HASH_BYTES = 8 << 20
DISCARD_TIMEOUT_S = 5


def create_upload(name: str, size: int, retries: int) -> Flow[str]:
    """Make an empty upload, and return its path."""
    metadata = f"filename {base64.b64encode(name.encode(errors='replace')).decode()}".strip()
    headers = TUS | {"Upload-Length": str(size), "Upload-Metadata": metadata}
    created = yield from send_with_retries(Call("POST", "/v1/uploads", headers=headers), retries)
    # The path must be relative to the service's URL, even if a proxy has put its own prefix in Location.
    return f"/v1/uploads/{created.headers['location'].rpartition('/')[2]}"


def fill_upload(
    path: str, file: BinaryIO, size: int, retries: int, on_sent: Callable[[int], None]
) -> Flow[None]:
    """Send the file. After a failure it goes on from the service's offset, and any progress renews the retries."""
    offset, backoff = 0, Backoff(retries)
    while offset < size:
        chunk = FileSlice(file, offset, min(offset + CHUNK_BYTES, size), on_sent)
        headers = TUS | {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
        answer = yield Call("PATCH", path, headers=headers, content=chunk)
        if error := error_of(answer):
            # A conflict means that more bytes arrived than the last answer told of. A full disk may soon have room.
            error.retryable |= error.code in ("conflict", "disk_full")
            yield backoff.pause_after(error, answer)
            answer = yield from send_with_retries(Call("HEAD", path, headers=TUS), retries)
        if (stored := int(answer.headers["upload-offset"])) > offset:
            backoff = Backoff(retries)
        offset = stored


def discard_upload(path: str) -> Flow[None]:
    """Try once to remove an upload. If that fails, it expires."""
    with suppress(RestoraError):
        yield from send_with_retries(Call("DELETE", path, headers=TUS, timeout_s=DISCARD_TIMEOUT_S), 0)


def sha256_of(file: BinaryIO) -> Flow[str]:
    digest = hashlib.sha256()
    file.seek(0)
    while block := file.read(HASH_BYTES):
        digest.update(block)
        yield 0  # The asynchronous client's other tasks get their turn.
    return digest.hexdigest()
