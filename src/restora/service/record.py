"""The job record, which is the source of truth about a job. It is stored, so its format has a version."""

import json
from typing import Any, Literal

from pydantic import BaseModel, field_validator

from restora.job import JobError, ModelUsed, Status

Size = Literal["quick", "long"]  # Each size has its own queues, so that photos never wait behind a long job.
Queue = tuple[str, Size]  # A task and a size.


class StoredFile(BaseModel):
    key: str  # A storage key or, if `etag` is set, the URL of a caller's object.
    media_type: str
    etag: str | None = None


class JobResult(BaseModel):
    """What a finished job produced: its files and reports, or its error."""

    result: StoredFile | None = None
    artifacts: dict[str, StoredFile] = {}
    metrics: dict[str, float] = {}
    output: dict[str, Any] = {}
    warnings: list[str] = []
    error: JobError | None = None


class Idempotency(BaseModel):
    """Digests of the caller's key, and of the request that came with it."""

    key: str
    content: str
    fields: list[str] | None = None  # The names of the text fields that were sent.


class Delivery(BaseModel):
    """The delivery state of a job's webhook."""

    attempts: int = 0
    delivered: bool = False
    next_at: float | None = None


class JobRecord(BaseModel):
    format_version: Literal[4] = 4
    id: str
    task: str
    owner: str
    params: dict[str, Any]
    # Params that the caller did not send, such as a format from Accept. A rerun does not inherit them.
    implied_fields: list[str] = []
    inputs: dict[str, list[str]]  # Storage keys or objects' URLs, by field.
    input_names: dict[str, str] = {}  # The caller's name for each file, by storage key.
    input_etags: dict[str, str] = {}  # The ETag of each input that is read from a caller's bucket, by URL.
    gallery_version: str | None = None  # The one that the job was given. Earlier formats use the latest.
    size: Size = "quick"
    megapixels: float = 0.0  # Over all frames.
    work_s: float = 0.0  # As the task's `Cost` estimated it. It is 0 in the records of earlier formats.
    worker_s: float = 0.0  # The time for which workers held the job, in the attempts that are over.
    idempotency: Idempotency | None = None
    status: Status = "queued"
    progress: float = 0.0
    attempts: int = 0  # Since the last checkpoint.
    checkpointed: bool = False
    lease: str | None = None  # The token of the one attempt that may change a running job.
    model: ModelUsed | None = None
    created_at: float  # Unix time by Redis's clock, which all machines share.
    started_at: float | None = None
    finished_at: float | None = None
    expires_at: float | None = None
    ending: JobResult = JobResult()
    delivery: Delivery | None = None

    @field_validator("format_version", mode="before")
    @classmethod
    def _migrate(cls, version: int) -> int:
        return 4 if version in (1, 2, 3) else version  # The fields that they lack have suitable defaults.

    @property
    def labels(self) -> dict[str, str]:
        """The caller's metadata, as a query string spells it."""
        pairs = (self.params.get("metadata") or {}).items()
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in pairs}

    @property
    def checkpoints(self) -> str:
        return f"{self.folder}/checkpoints"

    @property
    def folder(self) -> str:
        return f"jobs/{self.id}"

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")
