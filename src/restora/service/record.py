"""The job record: the one truth about a job. It is stored data, so its format has a version."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from restora.errors import RestoraError

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Size = Literal["quick", "long"]  # Each has its own queues, so that a long job holds up no photo.


class ModelUsed(BaseModel):
    name: str
    version: str
    device: str


class JobError(BaseModel):
    code: str
    message: str
    retryable: bool = Field(description="Whether the same request may succeed if it is sent again.")

    @classmethod
    def of(cls, error: RestoraError) -> "JobError":
        return cls(code=error.code, message=str(error), retryable=error.retryable)


class StoredFile(BaseModel):
    key: str
    media_type: str


class Ending(BaseModel):
    """What a finished job left."""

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


class Delivery(BaseModel):
    """Of the job's webhook."""

    attempts: int = 0
    delivered: bool = False
    next_at: float | None = None


class JobRecord(BaseModel):
    format_version: Literal[1] = 1
    id: str
    task: str
    owner: str
    params: dict[str, Any]
    inputs: dict[str, list[str]]  # Storage keys, by field.
    input_names: dict[str, str] = {}  # The caller's name for each file, by storage key.
    size: Size = "quick"
    idempotency: Idempotency | None = None
    status: Status = "queued"
    progress: float = 0.0
    attempts: int = 0
    lease: str | None = None  # The token of the one attempt that may change a running job.
    model: ModelUsed | None = None
    created_at: float  # Unix time by Redis's clock, which all machines share.
    started_at: float | None = None
    finished_at: float | None = None
    expires_at: float | None = None
    ending: Ending = Ending()
    delivery: Delivery | None = None

    @property
    def folder(self) -> str:
        return f"jobs/{self.id}"

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")
