"""The API's response models, and a job's record as callers see it."""

from contextlib import suppress
from datetime import UTC, datetime

from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from redis import RedisError

from restora.job import Job, Timings, Webhook
from restora.service.jobs import Jobs
from restora.service.record import JobRecord


class Link(BaseModel):
    url: str
    expires_at: datetime


class Cancelled(BaseModel):
    cancelled: int


class WebhookSecret(BaseModel):
    secret: str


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


class Readiness(Health):
    unserved: list[str] = Field(description="The queues whose jobs would wait, such as stabilize.long.")


def job_view(job: JobRecord, queue_position: int | None = None) -> Job:
    url, result = job_url(job), job.ending.result
    return Job(
        id=job.id,
        task=job.task,
        status=job.status,
        progress=job.progress,
        queue_position=queue_position,
        model=job.model,
        timings=Timings(
            queued_s=_elapsed_s(job.created_at, job.started_at),
            run_s=_elapsed_s(job.started_at, job.finished_at),
        ),
        metrics=job.ending.metrics,
        output=job.ending.output,
        result_url=f"{url}/result" if result else None,
        result_type=result.media_type if result else None,
        output_url=result.key if result and result.etag else None,
        metadata=job.params.get("metadata") or {},
        artifacts={name: f"{url}/artifacts/{name}" for name in job.ending.artifacts},
        warnings=job.ending.warnings,
        error=job.ending.error,
        created_at=datetime.fromtimestamp(job.created_at, UTC),
        finished_at=datetime.fromtimestamp(job.finished_at, UTC) if job.finished_at else None,
        expires_at=datetime.fromtimestamp(job.expires_at, UTC) if job.expires_at else None,
        webhook=Webhook(**job.delivery.model_dump()) if job.delivery else None,
    )


async def job_view_with_position(jobs: Jobs, job: JobRecord) -> Job:
    with suppress(RedisError):  # Without Redis, the job is still returned, but with no queue position.
        if job.status == "queued":
            return job_view(job, await run_in_threadpool(jobs.position, job))
    return job_view(job)


def job_url(job: JobRecord) -> str:
    return f"/v1/jobs/{job.id}"


def _elapsed_s(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else round(end - start, 3)
