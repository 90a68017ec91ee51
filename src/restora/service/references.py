"""The objects that a caller may name as input or output."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from restora.errors import ForbiddenError, InputError, RefusedError
from restora.media.upload import Upload
from restora.service.backend import Backend
from restora.service.s3 import Address, Object
from restora.service.settings import Settings

MAX_KEY_BYTES = 1024


def allowed_address(url: str, field: str, owner: str, settings: Settings) -> Address:
    """The object that `url` names, if the operator lets `owner` use it in that field."""
    address, kind = Address.of(url := url.strip()), "output" if field == "output_url" else "input"
    if not url.lower().startswith("s3://") or not address.bucket:
        others = (
            ", an upload, as /v1/uploads/ID, or a result, as /v1/jobs/ID/result" if kind == "input" else ""
        )
        raise InputError(field, f"this must name an object, as s3://bucket/key{others}.")
    # Some servers and proxies normalize paths, which could move a key outside its allowed prefix.
    if (
        {"", ".", ".."} & set(address.key.split("/"))
        or re.search(r"[\\\x00-\x1f\x7f]", address.key)
        or len(address.key.encode()) > MAX_KEY_BYTES
    ):
        raise InputError(
            field, "the key must end in a file's name, and have no empty part, '.', '..' or backslash."
        )
    prefixes = settings.output_prefixes if kind == "output" else settings.input_prefixes
    allowed = any(_under(address, prefix.replace("{owner}", owner)) for prefix in prefixes)
    # The service's own storage holds other callers' jobs, so it is never allowed.
    if not allowed or _under(address, settings.storage_url or ""):
        raise ForbiddenError(
            field, f"the service's operator has not allowed this place (RESTORA_{kind.upper()}_PREFIXES)."
        )
    return address


def find_input(backend: Backend, url: str, field: str, owner: str, etag: str | None = None) -> Object:
    address = replace(allowed_address(url, field, owner, backend.settings), etag=etag)
    if found := find_object(backend, address, field):
        return found
    raise InputError(field, f"{address} {'has been removed or changed' if etag else 'does not exist'}.")


def find_object(backend: Backend, address: Address, field: str) -> Object | None:
    try:
        return backend.s3.find(address)
    except RefusedError as error:  # Without the right to list a bucket, S3 hides whether a key exists.
        raise InputError(field, str(error)) from error


def download_input(backend: Backend, found: Object, field: str, path: Path) -> Upload:
    """Download the object to `path`, and treat it like an upload."""
    download_objects(backend, [found], field, path)
    return Upload(path, found.address.name)


def download_objects(backend: Backend, pieces: Sequence[Object], field: str, path: Path) -> None:
    """Download the objects, in order, into one file."""
    size = sum(piece.size for piece in pieces)
    backend.settings.enforce("max_upload_bytes", size, field, "the size in bytes")
    backend.storage.check_free_space(backend.settings.min_free_bytes + size)
    with path.open("wb") as file:
        for piece in pieces:
            file.writelines(piece.chunks())


def _under(address: Address, prefix: str) -> bool:
    return prefix.lower().startswith("s3://") and str(address).startswith(str(Address.of(prefix) / ""))
