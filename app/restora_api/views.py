"""What callers see of a job and of the models."""

from typing import Any

from pydantic import BaseModel, Field

from restora.service.record import JobError, JobRecord, ModelUsed, Status


class Timings(BaseModel):
    queued_s: float | None = Field(description="Null until the job starts.")
    run_s: float | None = Field(description="Null until the job ends.")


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
    artifacts: dict[str, str]
    warnings: list[str] = Field(description="Every conversion made, and every input not used.")
    error: JobError | None

    @classmethod
    def of(cls, job: JobRecord, queue_position: int | None) -> "Job":
        url = job_url(job)
        return cls(
            id=job.id,
            task=job.task,
            status=job.status,
            progress=job.progress,
            queue_position=queue_position,
            model=job.model,
            timings=Timings(
                queued_s=_span(job.created_at, job.started_at), run_s=_span(job.started_at, job.finished_at)
            ),
            metrics=job.ending.metrics,
            output=job.ending.output,
            result_url=f"{url}/result" if job.ending.result else None,
            artifacts={name: f"{url}/artifacts/{name}" for name in job.ending.artifacts},
            warnings=job.ending.warnings,
            error=job.ending.error,
        )


class ModelView(BaseModel):
    name: str
    task: str
    version: str
    parameters: int
    sha256: str
    devices: list[str] = Field(description="The device of each live worker that holds this version.")


class Models(BaseModel):
    models: list[ModelView]


class Health(BaseModel):
    status: str


def job_url(job: JobRecord) -> str:
    return f"/v1/jobs/{job.id}"


def _span(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else round(end - start, 3)
