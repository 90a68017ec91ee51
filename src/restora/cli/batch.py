"""Runs planned jobs and reports each outcome. One bad file does not stop the others."""

import json
import logging
import os
import sys
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from restora.cli.fields import Fields
from restora.cli.planned_job import PlannedJob, extension_of
from restora.cli.runners import FinishedJob, JobFile, Runner
from restora.errors import RestoraError, SetupError, UnavailableError
from restora.logs import printable
from restora.saving import saving
from restora.tasks.task import Task

log = logging.getLogger(__name__)

Report = dict[str, Any]


@dataclass(frozen=True)
class Batch:
    fields: Mapping[str, Fields]  # By the kind of input.
    overwrite: bool
    as_json: bool

    def run(self, items: list[PlannedJob], runner: Runner, concurrency: int) -> bool:
        """Run every job, and return whether none failed."""
        console, counts = Console(stderr=True), Counter[str]()
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
        )
        bars = Progress(
            *columns,
            console=console,
            transient=True,
            disable=not console.is_terminal,
            redirect_stdout=sys.stdout.isatty(),
        )
        with bars, ThreadPoolExecutor(concurrency) as pool:
            whole = bars.add_task(f"{len(items)} in all", total=len(items), visible=len(items) > 1)
            try:
                jobs = {pool.submit(self._run_job, item, runner, bars): item for item in items}
                for future in as_completed(jobs):
                    counts[(report := future.result())["status"]] += 1
                    self._print(jobs[future].task, report)
                    bars.advance(whole)
            except BaseException:
                runner.stop()
                pool.shutdown(cancel_futures=True)
                raise
        if len(items) > 1 and not self.as_json:
            print(", ".join(f"{count} {status}" for status, count in counts.items()), file=sys.stderr)
        return not counts["failed"]

    def _run_job(self, item: PlannedJob, runner: Runner, bars: Progress) -> Report:
        report: Report = {"input": str(item.name)}
        if item.conflict:
            return report | _failure("name_taken", item.conflict)
        if not self.overwrite and (done := next(filter(os.path.lexists, item.candidates), None)):
            return report | {"status": "skipped", "result": str(done)}
        name = printable(item.name.name)
        bar = bars.add_task(name, total=1)
        task, fields = item.task, self.fields[item.task.input_noun]
        try:
            if item.base and task.returns == "video":
                item.base.parent.mkdir(parents=True, exist_ok=True)
            with runner.run(
                task,
                {task.files[0].name: item.inputs, **fields.files},
                {**fields.values, **({"format": item.format} if item.format else {})},
                item.base and item.base.parent,
                lambda stage, share: bars.update(bar, completed=share, description=f"{name}: {stage}"),
            ) as finished:
                return report | {"status": "succeeded"} | self._save(item, finished) | finished.details
        except (SetupError, UnavailableError):  # These would fail every other file too.
            raise
        except RestoraError as error:
            return report | _failure(error.code, str(error), error.field)
        except OSError as error:
            return report | _failure(
                "file_error", f"{error.filename}: {error.strerror}." if error.filename else str(error)
            )
        except Exception as error:
            log.exception("%s failed", name)
            return report | _failure(RestoraError.code, repr(error))
        finally:
            bars.remove_task(bar)

    def _save(self, item: PlannedJob, done: FinishedJob) -> Report:
        if not item.base:
            return {"result": None, "artifacts": {}}
        result = item.path_for(done.result.media_type)
        artifacts = done.artifacts.items()
        paths = {name: self._save_artifact(f"{result}.{name}", file) for name, file in artifacts}
        # The result is saved last, because its existence marks the job as done.
        with saving(result, self.overwrite) as partial:
            done.result.save(partial)
        return {"result": str(result), "artifacts": {name: str(path) for name, path in paths.items()}}

    def _save_artifact(self, stem: str, file: JobFile) -> Path:
        path = Path(stem + extension_of(file.media_type))
        if self.overwrite or not path.exists():
            with saving(path, self.overwrite) as partial:
                file.save(partial)
        return path

    def _print(self, task: Task, report: Report) -> None:
        name = report["input"]
        if self.as_json:
            print(json.dumps(report), flush=True)
        elif report["status"] == "failed":
            print(printable(f"{name} failed. {report['error']['message']}"), file=sys.stderr)
        elif report["status"] == "skipped":
            advice = f"{report['result']} exists. --overwrite replaces it."
            print(printable(f"{name} skipped: {advice}"), flush=True)
        else:
            saved = f" -> {report['result']}" if report["result"] else ""
            print(printable(f"{name}{saved}{_summary(task, report)}"), flush=True)
            for warning in report["warnings"]:
                print(printable(f"  {warning}"), file=sys.stderr)


def _summary(task: Task, report: Report) -> str:
    with suppress(ValidationError):  # A service of another release may have a different output schema.
        if remark := task.output.model_validate(report["output"]).remark():
            return f": {remark}" if task.returns == "application" else f"  {remark}"
    metrics = report["metrics"]
    return "".join(
        f"  {text.format(metrics[f'input_{name}'], metrics[name])}"
        for name, text in task.metric_summaries.items()
        if {name, f"input_{name}"} <= metrics.keys()
    )


def _failure(code: str, message: str, field: str | None = None) -> Report:
    return {"status": "failed", "error": {"code": code, "message": message, "field": field}}
