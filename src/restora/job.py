"""A job as callers see it: what the API sends, and what the client returns."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from restora.errors import ERROR_CODES, RestoraError

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
# OpenAPI lists the codes. They are not enforced, so that a client can read those of a later release.
ErrorCode = Annotated[str, Field(json_schema_extra={"enum": list(ERROR_CODES)})]
FaultyField = Annotated[str | None, Field(description="The field, file or header at fault, if there is one.")]


class ModelUsed(BaseModel):
    name: str
    version: str
    device: str


class JobError(BaseModel):
    code: ErrorCode
    message: str
    field: FaultyField = None
    retryable: bool = Field(description="Whether the same request may succeed if it is sent again.")

    @classmethod
    def of(cls, error: RestoraError) -> "JobError":
        return cls(code=error.code, message=str(error), field=error.field, retryable=error.retryable)


class Timings(BaseModel):
    queued_s: float | None = Field(description="Null until the job starts.")
    run_s: float | None = Field(description="Null until the job ends.")


class Webhook(BaseModel):
    attempts: int
    delivered: bool


class Job(BaseModel):
    id: str
    task: str
    status: Status
    progress: float = Field(ge=0, le=1)
    queue_position: int | None = Field(description="How many queued jobs are ahead; null unless queued.")
    model: ModelUsed | None
    timings: Timings
    metrics: dict[str, float]
    output: dict[str, Any]
    result_url: str | None
    result_type: str | None = Field(None, description="The result's media type.")
    output_url: str | None = Field(None, description="The caller's object that holds the result.")
    artifacts: dict[str, str]
    warnings: list[str] = Field(description="Every conversion made, and every input not used.")
    error: JobError | None
    metadata: dict[str, Any] = Field({}, description="As the caller sent it.")
    created_at: datetime
    finished_at: datetime | None
    expires_at: datetime | None = Field(
        description="When the job and its files are removed; null until it ends."
    )
    webhook: Webhook | None

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")


class DailyUsage(BaseModel):
    day: date = Field(description="The UTC day on which the jobs ended.")
    task: str
    jobs: int = Field(description="The jobs that succeeded, failed, or were cancelled or deleted unfinished.")
    megapixels: float = Field(description="The inputs of the jobs that succeeded, over all their frames.")
    worker_seconds: float = Field(description="The time for which workers held the jobs, in all attempts.")


class Usage(BaseModel):
    usage: list[DailyUsage] = Field(description="Sorted by day and task. A day with no jobs is left out.")


class JobPage(BaseModel):
    jobs: list[Job]
    next: str | None = Field(description="The cursor of the next page; null on the last.")
