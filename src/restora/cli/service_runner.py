"""Runs one job of a batch on a service."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from restora.cli.runners import Files, FinishedJob, JobFile, Progress
from restora.client import ApiError, Client
from restora.errors import RestoraError, SetupError
from restora.job import Job
from restora.tasks.task import Task


class ServiceRunner:
    def __init__(self, url: str, key: str | None, with_artifacts: bool) -> None:
        self.with_artifacts, self.stopping = with_artifacts, threading.Event()
        self.client, self.client_without_retries = Client(url, key), Client(url, key, retries=0)
        try:
            self.client_without_retries.jobs(limit=1)
        except ApiError as error:
            if error.status == 401:
                raise SetupError(
                    "The key is missing or wrong. Set RESTORA_API_KEY, or pass --key."
                ) from error
            if not error.retryable:
                raise SetupError(f"--url: {error}") from error
        except ValueError as error:
            raise SetupError(f"--url: {url} does not answer as Restora does.") from error

    @contextmanager
    def run(
        self,
        task: Task,
        files: Files,
        values: Mapping[str, Any],
        result_folder: Path | None,
        progress: Progress,
    ) -> Iterator[FinishedJob]:
        def report(stage: str, share: float) -> None:
            if self.stopping.is_set():
                raise KeyboardInterrupt
            progress(stage, share)

        fields: dict[str, Any] = {**files, **values}
        job: Job = self.client.submit(task.name, on_upload=partial(report, "uploading"), **fields)
        try:
            job = self.client.wait(job, on_progress=lambda job: report(job.status, job.progress))
        except KeyboardInterrupt:
            with suppress(RestoraError):
                self.client_without_retries.cancel(job)
            raise
        yield FinishedJob(
            JobFile(str(job.result_type), partial(self.client.download, job)),
            {name: self._artifact(job, name) for name in job.artifacts if self.with_artifacts},
            {"job": job.id, "metrics": job.metrics, "output": job.output, "warnings": job.warnings},
        )

    def _artifact(self, job: Job, name: str) -> JobFile:
        return JobFile(self.client.media_type(job, name), partial(self.client.download, job, artifact=name))

    def stop(self) -> None:
        self.stopping.set()
