"""What a job leaves: its files, and what its steps reported."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from restora.compute.models import Model
from restora.engine.step import Report
from restora.media.image.files import write_image
from restora.media.image.picture import Picture


@dataclass(frozen=True)
class OutputFile:
    path: Path
    media_type: str


@dataclass
class Outcome:
    result: OutputFile
    artifacts: dict[str, OutputFile] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    output: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)  # For a chain, which may choose its steps as it runs.

    def add(self, reports: Iterable[Report], with_charts: bool) -> None:
        """Take in the steps' reports. Their charts are saved beside the result."""
        for report in reports:
            self.output |= report.output
            self.warnings += report.warnings
            self.models += report.models
            for name, draw in report.charts.items() if with_charts else ():
                self.artifacts[name] = OutputFile(self.result.path.with_name(f"{name}.png"), "image/png")
                write_image(Picture(draw()), self.artifacts[name].path, "png")
            for name, file in report.files.items() if with_charts else ():
                path = self.result.path.with_name(f"{name}.{file.media_type.partition('/')[2]}")
                self.artifacts[name] = OutputFile(path, file.media_type)
                file.write(path)


def json_outcome(
    reports: Sequence[Report], folder: Path, with_charts: bool, notes: Iterable[str] = ()
) -> Outcome:
    """The outcome of a task that only reports on its input. Its result is its output."""
    outcome = Outcome(OutputFile(folder / "result.json", "application/json"), metrics=metrics_of(reports))
    outcome.warnings += notes
    outcome.add(reports, with_charts)
    outcome.result.path.write_text(json.dumps(outcome.output))
    return outcome


def metrics_of(reports: Iterable[Report]) -> dict[str, float]:
    return {name: round(value, 4) for report in reports for name, value in report.measure().items()}
