"""Sends a form. Its large files go ahead of it, as resumable uploads."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import httpx

from restora.client.calls import Call, Flow, send_with_retries
from restora.client.forms import FilePart, Part, Value, for_httpx, parts_of
from restora.client.uploads import create_upload, discard_upload, fill_upload, sha256_of

OnUpload = Callable[[float], None]

RESUMABLE_BYTES = 32 << 20  # A field with less is quicker to send again than to send in several requests.
MAX_RESUMABLE_FILES = 200  # In one field. The service limits the number of uploads that an owner keeps.


class Progress:
    """Turns each file's sent bytes into the share of all files' bytes."""

    def __init__(self, on_upload: OnUpload | None) -> None:
        self.on_upload, self.total = on_upload, 0

    def add(self, size: int) -> Callable[[int], None]:
        before, self.total = self.total, self.total + size
        return lambda sent: self.on_upload((before + sent) / max(self.total, 1)) if self.on_upload else None


def send_form(
    call: Call,
    fields: Mapping[str, Value],
    retries: int,
    on_upload: OnUpload | None = None,
    digests: bool = False,
) -> Flow[httpx.Response]:
    """Send `call` with `fields` as its body.

    With `digests`, each upload is named with its SHA-256, so that a later call with the same idempotency key and
    files counts as a repeat.
    """
    uploads: list[str] = []
    with ExitStack() as stack:
        parts, progress = parts_of(fields, stack), Progress(on_upload)
        large = _large_fields(parts)
        parts.sort(key=lambda part: part[0] not in large)  # Progress is counted in the order of sending.
        reports = [progress.add(value.size if isinstance(value, FilePart) else 0) for _, value in parts]
        encoded: list[tuple[str, Any]] = []
        try:
            for (name, value), report in zip(parts, reports, strict=True):
                if name in large and isinstance(value, FilePart):
                    digest = f"#sha256={(yield from sha256_of(value.file))}" if digests else ""
                    uploads.append((yield from create_upload(value.name, value.size, retries)))
                    yield from fill_upload(uploads[-1], value.file, value.size, retries, report)
                    name, value = f"{name}_url", uploads[-1] + digest
                encoded.append(for_httpx(name, value, report))
            return (yield from send_with_retries(replace(call, parts=encoded or None), retries))
        finally:
            for path in uploads:
                yield from discard_upload(path)


def _large_fields(parts: list[Part]) -> set[str]:
    """The file fields to send as uploads. A field holds either files or URLs, so all of its files go the same way."""
    sizes: dict[str, list[int]] = {}
    for name, value in parts:
        if isinstance(value, FilePart):
            sizes.setdefault(name, []).append(value.size)
    return {name for name, x in sizes.items() if sum(x) >= RESUMABLE_BYTES and len(x) <= MAX_RESUMABLE_FILES}
