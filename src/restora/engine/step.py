"""A step is all that a task gives the engine: it analyses its source to make a plan, and then applies the plan."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from restora.compute.models import Model
from restora.engine.clip import Clip, ScannedFrame
from restora.engine.context import RunContext
from restora.engine.frames import Frames, VideoFrame
from restora.media.image.picture import Picture

Options = TypeVar("Options")
Plan = TypeVar("Plan")

Scores = dict[str, np.ndarray]


@dataclass(frozen=True)
class FileArtifact:
    media_type: str  # Its second half is the file's extension.
    write: Callable[[Path], object]


@dataclass
class Report:
    """What a step says about its work. The costly parts are functions, which run only if someone wants them."""

    output: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    charts: dict[str, Callable[[], np.ndarray]] = field(default_factory=dict)  # Each draws (H, W, C) pixels.
    files: dict[str, FileArtifact] = field(default_factory=dict)  # The artifacts that are not charts.
    measure: Callable[[], dict[str, float]] = dict  # Gives the metrics that need no reference.
    # Set this if the result may be shifted against its reference, as it is when a blur was estimated. The
    # result and the input are then each measured at their own best shift.
    may_be_shifted: bool = False
    models: list[Model] = field(default_factory=list)  # Those that a `ChainStep`'s steps ran on.

    @property
    def unchanged(self) -> bool:
        return bool(self.output.get("unchanged"))

    def leave_unchanged(self, code: str, reason: str) -> None:
        """Say that the step changes no pixel, so that the driver can return the input itself.

        A video step must say so by the end of `analyse`.
        """
        self.output["unchanged"] = {"code": code, "reason": reason}


class Step(Generic[Options]):
    """One task's part in one run. It fills in its `report` as it works, and reads and writes no media."""

    def __init__(self, options: Options, context: RunContext) -> None:
        self.options, self.context, self.report = options, context, Report()

    @property
    def model(self) -> Model:
        assert self.context.model, "The task declares no model."
        return self.context.model

    @classmethod
    def warm_up(cls, model: Model) -> None:
        """Run a model that has just been loaded, so that the first job is as fast as the others."""


class ChainStep(Step[Options], ABC):
    """A step that stands for others. The driver runs those in its place, and encodes as its own options say."""

    @abstractmethod
    def choose(self, source: Frames[Picture] | Clip) -> Sequence[Step[Any]]: ...

    @abstractmethod
    def gather(self) -> None:
        """Fill in the report, once the chosen steps have run."""


def chosen_steps(steps: Sequence[Step[Any]], source: Frames[Picture] | Clip) -> list[Any]:
    """The steps that work on the pixels."""
    return [x for step in steps for x in (step.choose(source) if isinstance(step, ChainStep) else [step])]


def gathered_reports(steps: Sequence[Step[Any]]) -> list[Report]:
    for step in steps:
        if isinstance(step, ChainStep):
            step.gather()
    return [step.report for step in steps]


class ImageStep(Step[Options], ABC, Generic[Options, Plan]):
    @abstractmethod
    def analyse(self, source: Frames[Picture]) -> Plan: ...

    def apply(self, frames: Frames[Picture], plan: Plan) -> Frames[Picture]:
        """A step that only reports on a photo leaves it as it is."""
        return frames


class SegmentMeter(Protocol):
    """Measures one segment of a clip while it is rendered, so that the result need not be decoded again."""

    def add(self, before: VideoFrame, after: VideoFrame, reference: ScannedFrame | None) -> None: ...

    def scores(self) -> Scores: ...


class Neighbours(NamedTuple):
    before: int = 0
    after: int = 0


class VideoStep(Step[Options], ABC, Generic[Options, Plan]):
    # Set this in a step that moves pixels. Its meter then compares with the reference, in place of the driver.
    registers_reference = False
    # Set this if `apply` splits badly across a CPU's cores. Several batches then run side by side.
    frames_in_parallel = False
    # Set this if the step restores fine detail. The result of a finely encoded source is then not made smaller.
    restores_detail = False
    # Set this if the step evens out the frames' brightness. The encoder is then set to keep it even.
    removes_flicker = False

    @abstractmethod
    def analyse(self, source: Clip) -> Plan:
        """In a chain, the steps analyse the same source side by side, each on a thread of its own."""

    def neighbours(self, plan: Plan) -> Neighbours:
        """How many frames on either side of a frame `apply` needs. It finds them in `frames.nearby`.

        A batch's `nearby` covers all its frames, so a result must not depend on frames beyond this reach.
        """
        return Neighbours()

    @abstractmethod
    def apply(self, frames: Frames[VideoFrame], plan: Plan) -> Frames[VideoFrame]:
        """Process one batch. This must change no state, since batches may run in parallel, or run twice."""

    def meter(self, numbers: range, plan: Plan) -> SegmentMeter | None:
        """A meter for the segment of these frames, if the step measures its result."""
        return None

    def summarize(self, scores: list[Scores], plan: Plan) -> None:
        """Complete the report from the scores of every segment."""
