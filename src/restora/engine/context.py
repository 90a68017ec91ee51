"""What a step is given besides its frames and its options."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from restora.compute.models import Model
from restora.compute.runtime import Runtime
from restora.engine.checkpoints import Checkpoints, checkpointed

if TYPE_CHECKING:
    from restora.engine.step import Step
    from restora.limits import Limits
    from restora.tasks.params import Params
    from restora.tasks.task import Task

Progress = Callable[[float], None]  # Takes the share that is done. It may raise, to stop the work.


def ignore_progress(share: float) -> None:
    """A `Progress` that reports nothing."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """Map a stage's progress, from 0 to 1, to the range from `start` to `end` of the whole."""
    return lambda share: progress(start + (end - start) * share)


def weighted_parts(progress: Progress, weights: Sequence[float]) -> list[Progress]:
    """A `Progress` for each of several pieces of work, which may run in turn or side by side."""
    shares = [0.0] * len(weights)

    def report(index: int, share: float) -> None:
        shares[index] = max(share, shares[index])
        progress(float(np.average(shares, weights=weights)))

    return [partial(report, index) for index in range(len(weights))]


@dataclass(frozen=True)
class GallerySegment:
    # Segments with one key have the same content, so an index that is built from one can be cached.
    key: Hashable
    # Returns the references' labels and thumbnails. It is quick after its first call.
    load: Callable[[], tuple[Sequence[str], np.ndarray]] = field(compare=False)
    removed: tuple[int, ...] = ()  # The indices of references that no longer count.


@dataclass(frozen=True)
class Gallery:
    segments: tuple[GallerySegment, ...]


@dataclass(frozen=True)
class RunContext:
    runtime: Runtime
    model: Model | None
    limits: Limits
    inputs: Mapping[str, Any] = field(default_factory=dict)  # The task's other files, decoded, by field.
    gallery: Gallery | None = None
    progress: Progress = ignore_progress
    scratch: Path | None = None  # A folder for large temporary files. By default, the system's.
    checkpoints: Checkpoints | None = None
    position: int = 0  # The step's index in its chain.
    # Makes another task's step, at a position, with those of this request's files that the task takes.
    make_step: Callable[[Task, Params, int, Progress], Step[Any]] | None = None

    def stage(self, start: float, end: float) -> Progress:
        return part_of(self.progress, start, end)

    def checkpointed(self, name: str, compute: Callable[[], Mapping[str, Any]]) -> dict[str, np.ndarray]:
        """Return the arrays that `compute` gives, or those that an earlier attempt at this step saved."""
        return checkpointed(
            self.checkpoints, f"step{self.position}-{name}" if self.position else name, compute
        )
