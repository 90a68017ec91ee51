"""A job's files as responses."""

from typing import Any

from fastapi import HTTPException
from fastapi.responses import FileResponse

from restora.service.record import JobRecord, StoredFile
from restora.service.storage import Storage

BYTES: dict[str, Any] = {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}


def send_file(storage: Storage, file: StoredFile, headers: dict[str, str]) -> FileResponse:
    path = storage.path(file.key)
    if not path.is_file():
        raise HTTPException(410, "The job's file is no longer in the service's storage. Submit it again.")
    return FileResponse(
        path,
        headers=headers,
        media_type=file.media_type,
        filename=path.name,
        content_disposition_type="inline",
    )


def send_result(storage: Storage, job: JobRecord) -> FileResponse:
    assert job.ending.result
    metrics = {
        f"Restora-{name.upper()}": str(job.ending.metrics[name])
        for name in ("psnr", "ssim")
        if name in job.ending.metrics
    }
    return send_file(storage, job.ending.result, {"Restora-Job": job.id, **metrics})
