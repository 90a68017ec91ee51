"""What a job leaves: its files, and what its steps reported."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from restora.compute.models import Model
from restora.engine.request import Destination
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

    def add(self, reports: Iterable[Report]) -> None:
        for report in reports:
            self.output |= report.output
            self.warnings += report.warnings
            self.models += report.models


def write_artifacts(reports: Iterable[Report], destination: Destination) -> dict[str, OutputFile]:
    """Save the steps' charts and further files beside the result, if the destination takes them."""
    artifacts = {}
    for report in reports if destination.with_charts else ():
        for name, draw in report.charts.items():
            artifacts[name] = OutputFile(destination.folder / f"{name}.png", "image/png")
            write_image(Picture(draw()), artifacts[name].path, "png")
        for name, file in report.files.items():
            path = destination.folder / f"{name}.{file.media_type.partition('/')[2]}"
            artifacts[name] = OutputFile(path, file.media_type)
            file.write(path)
    return artifacts


def json_outcome(reports: Sequence[Report], destination: Destination, notes: Iterable[str] = ()) -> Outcome:
    """The outcome of a task that only reports on its input. Its result is its output."""
    result = OutputFile(destination.folder / "result.json", "application/json")
    outcome = Outcome(
        result, write_artifacts(reports, destination), metrics_of(reports), warnings=list(notes)
    )
    outcome.add(reports)
    outcome.result.path.write_text(json.dumps(outcome.output))
    return outcome


def metrics_of(reports: Iterable[Report]) -> dict[str, float]:
    return {name: round(value, 4) for report in reports for name, value in report.measure().items()}
