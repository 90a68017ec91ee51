"""Runs one job of a batch, either in this process or on a service."""

import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from restora.client import ApiError, Client
from restora.errors import RestoraError, SetupError, needing_extra
from restora.job import Job
from restora.tasks.task import Task

Files = Mapping[str, Sequence[Path]]
Progress = Callable[[str, float], None]  # It takes the name of the stage and the share of it that is done.
Save = Callable[[Path], object]  # It writes a file at a path that does not exist yet.


@dataclass(frozen=True)
class FinishedJob:
    media_type: str
    result: Save
    artifacts: Mapping[str, Save]
    details: dict[str, Any]  # Its metrics, output and warnings.


class Runner(Protocol):
    def run(
        self,
        task: Task,
        files: Files,
        values: Mapping[str, Any],
        result_folder: Path | None,
        progress: Progress,
    ) -> AbstractContextManager[FinishedJob]:
        """`result_folder` is the folder that the result will go to."""

    def stop(self) -> None: ...


class InProcessRunner:
    def __init__(self, device: str | None, with_charts: bool) -> None:
        self.with_charts = with_charts
        with needing_extra("worker", "Or pass --url, to use a running service."):
            from restora.compute.process import tune_process
            from restora.local import LocalRunner
            from restora.service.settings import load_settings
        settings = load_settings(device=device)
        tune_process(settings.threads)
        self.runner, self.stopping = LocalRunner(settings), threading.Event()

    @contextmanager
    def run(
        self,
        task: Task,
        files: Files,
        values: Mapping[str, Any],
        result_folder: Path | None,
        progress: Progress,
    ) -> Iterator[FinishedJob]:
        def report(share: float) -> None:
            if self.stopping.is_set():
                raise KeyboardInterrupt
            progress("running", share)

        # A long video may not fit in the system's temporary folder.
        with TemporaryDirectory(
            prefix=".restora-", dir=result_folder if task.returns == "video" else None
        ) as folder:
            outcome = self.runner.run(task, files, values, Path(folder), report, self.with_charts)
            yield FinishedJob(
                outcome.result.media_type,
                partial(shutil.move, outcome.result.path),
                {name: partial(shutil.move, file.path) for name, file in outcome.artifacts.items()},
                {"metrics": outcome.metrics, "output": outcome.output, "warnings": outcome.warnings},
            )

    def stop(self) -> None:
        self.stopping.set()


class ServiceRunner:
    def __init__(self, url: str, key: str | None) -> None:
        self.client, self.client_without_retries, self.stopping = (
            Client(url, key),
            Client(url, key, retries=0),
            threading.Event(),
        )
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
            str(job.result_type),
            partial(self.client.download, job),
            {name: partial(self.client.download, job, artifact=name) for name in job.artifacts},
            {"job": job.id, "metrics": job.metrics, "output": job.output, "warnings": job.warnings},
        )

    def stop(self) -> None:
        self.stopping.set()
