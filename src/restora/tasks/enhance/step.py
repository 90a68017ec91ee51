"""The enhance step: choose the steps that the driver then runs, and gather their reports into one."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from restora.engine.clip import Clip
from restora.engine.context import Progress, RunContext, weighted_parts
from restora.engine.frames import Frames
from restora.engine.outcome import metrics_of
from restora.engine.photo_steps import run_photo_steps
from restora.engine.step import ChainStep, Step
from restora.errors import InputError
from restora.media.image.picture import Picture
from restora.tasks.chain import ChainedTask, ChainParams, ChainTask
from restora.tasks.enhance.spec import ENHANCE, MEMBERS

ADVISED = 0.1  # The share of the progress that the advice takes.
# A step's checkpoints are named by its place among all that may run, with the adviser after them.
POSITIONS = {task.name: place for place, task in enumerate((*MEMBERS, ENHANCE.adviser), 1)}


class Enhance(ChainStep[ChainParams]):
    def __init__(self, options: ChainParams, context: RunContext) -> None:
        super().__init__(options, context)
        task = ENHANCE.for_files(context.inputs)
        assert isinstance(task, ChainTask)
        self.task, self.steps = task, dict[str, Step[Any]]()
        self.analysis: dict[str, Any] | None = None
        self.skipped: list[dict[str, str]] = []

    def choose(self, source: Frames[Picture] | Clip) -> list[Step[Any]]:
        wanted, files = self.options.steps, self.context.inputs
        if wanted is None:
            self.analysis = self._analysis(source)
        chain = self.task.chained(
            self.options, files, self.analysis["steps"] if self.analysis else wanted or []
        )
        if self.analysis:
            size = source[0].input_size if isinstance(source, Frames) else source.source_size
            chain = [step for step in chain if self._suits(step, size)]
        self.report.warnings += [
            f"{name} was not used: no step that takes it was advised. Name the step in steps."
            for name in self.task.unused(self.options, files, chain)
        ]
        progress = self.context.stage(ADVISED if self.analysis else 0, 1)
        shares = weighted_parts(progress, [step.task.cost.megapixel_s for step in chain])
        self.steps = {
            step.task.name: self._made(step, share) for step, share in zip(chain, shares, strict=True)
        }
        return list(self.steps.values())

    def gather(self) -> None:
        report, reports = self.report, {name: step.report for name, step in self.steps.items()}
        done = {name: own for name, own in reports.items() if not own.unchanged}
        self.skipped += [
            {"task": name, **x.output["unchanged"]} for name, x in reports.items() if x.unchanged
        ]
        report.output = {
            "unchanged": None,
            "steps": [{"task": name, "output": own.output} for name, own in done.items()],
            "skipped": self.skipped,
            "analysis": self.analysis,
        }
        if not done:
            report.leave_unchanged(*self._why_unchanged(self.skipped))
        report.warnings += dict.fromkeys(warning for own in reports.values() for warning in own.warnings)
        report.models = [step.context.model for step in self.steps.values() if step.context.model]
        report.measure = partial(metrics_of, reports.values())
        report.may_be_shifted = any(own.may_be_shifted for own in done.values())
        for own in done.values():
            report.charts |= own.charts
            report.files |= own.files

    def _analysis(self, source: Frames[Picture] | Clip) -> dict[str, Any]:
        task = self.task.adviser.for_kind(self.task.takes_video)
        adviser: Any = self._made(ChainedTask(task, task.params()), self.context.stage(0, ADVISED))
        if isinstance(source, Frames):
            run_photo_steps([adviser], source)
            return dict(adviser.report.output)

        def advise() -> dict[str, str]:
            adviser.analyse(source)
            return {"output": json.dumps(adviser.report.output)}

        # This is a checkpoint, because other advice would not fit the segments that are finished.
        return dict(json.loads(str(self.context.checkpointed("advice", advise)["output"])))

    def _suits(self, step: ChainedTask, size: tuple[int, int]) -> bool:
        """A step that was only advised is left out where the task itself would refuse the file."""
        try:
            step.params.check(*size, self.context.limits)
        except InputError as error:
            reason = f"The {self.task.input_noun} does not suit {step.task.name}: {error.cause}"
            self.skipped.append({"task": step.task.name, "code": "unsuited", "reason": reason})
            return False
        return True

    def _made(self, step: ChainedTask, progress: Progress) -> Step[Any]:
        assert self.context.make_step
        return self.context.make_step(step.task, step.params, POSITIONS[step.task.name], progress)

    def _why_unchanged(self, skipped: Sequence[dict[str, str]]) -> tuple[str, str]:
        if skipped:
            return "no_step_helped", " ".join(step["reason"] for step in skipped)
        if self.analysis:
            return "nothing_wrong", "Nothing was found that needs repair."
        return "no_steps", "The list of steps is empty."
