"""What runs one job of a batch, and the runner that does so in this process."""

import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Protocol

from restora.errors import needing_extra
from restora.startup import loading_for_good
from restora.tasks.task import Task

if TYPE_CHECKING:
    from restora.engine.outcome import OutputFile

Files = Mapping[str, Sequence[Path]]
Progress = Callable[[str, float], None]  # It takes the name of the stage and the share of it that is done.


@dataclass(frozen=True)
class JobFile:
    media_type: str
    save: Callable[[Path], object]  # It writes the file at a path that does not exist yet.


@dataclass(frozen=True)
class FinishedJob:
    result: JobFile
    artifacts: Mapping[str, JobFile]  # Empty unless the runner was asked for them.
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
    def __init__(self, device: str | None, with_artifacts: bool) -> None:
        self.with_artifacts = with_artifacts
        with needing_extra("worker", "Or pass --url, to use a running service."), loading_for_good():
            from restora.compute.process import tune_process
            from restora.local import LocalRunner
            from restora.service.settings import load_settings
        tune_process()
        self.runner, self.stopping = LocalRunner(load_settings(device=device)), threading.Event()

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
            outcome = self.runner.run(task, files, values, Path(folder), report, self.with_artifacts)
            yield FinishedJob(
                _movable(outcome.result),
                {name: _movable(file) for name, file in outcome.artifacts.items() if self.with_artifacts},
                {"metrics": outcome.metrics, "output": outcome.output, "warnings": outcome.warnings},
            )

    def stop(self) -> None:
        self.stopping.set()


def _movable(file: "OutputFile") -> JobFile:
    return JobFile(file.media_type, partial(shutil.move, file.path))
