"""The declaration of a task that runs other tasks as the steps of one job."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from restora.errors import InputError
from restora.limits import Limits
from restora.tasks.cost import Extent
from restora.tasks.image_params import ImageParams
from restora.tasks.params import FromJson, Params, keyword
from restora.tasks.task import Task
from restora.tasks.video_params import VideoParams

STEP_NAMES = re.compile(r"[A-Za-z\s,]+")  # `steps` as plain text, such as "deblur, dehaze".
EXAMPLE = '[{"task": "deblur"}, {"task": "dehaze", "strength": 0.8}]'
# These are about the job and its one result, so a step cannot have its own.
CHAIN_FIELDS = frozenset({*ImageParams.model_fields, *VideoParams.model_fields})
# A step gets the values of these, because they say which pixels it works on.
FRAMING_FIELDS = ("max_side", "start_s", "end_s")


def _split_names(value: Any) -> Any:
    is_names = isinstance(value, str) and STEP_NAMES.fullmatch(value) and keyword(value) != "null"
    return value.replace(",", " ").split() if is_names else value


def _as_objects(value: Any) -> Any:
    if value is None:
        return None
    if not isinstance(value, list | tuple):
        raise ValueError(f"this must be a JSON list, such as {EXAMPLE}")
    steps = [{"task": step} if isinstance(step, str) else step for step in value]
    if not all(isinstance(step, dict) and isinstance(step.get("task"), str) for step in steps):
        raise ValueError(f"each step must name its task, as in {EXAMPLE}")
    return [step | {"task": keyword(step["task"])} for step in steps]


class ChainParams(Params):
    # Validators run from the last to the first.
    steps: Annotated[
        list[dict[str, Any]] | None, BeforeValidator(_as_objects), FromJson, BeforeValidator(_split_names)
    ] = Field(
        None,
        description=f"Names, such as deblur,dehaze, or JSON with each task's options: {EXAMPLE}. "
        "By default, the steps that analyze advises.",
    )


@dataclass(frozen=True)
class ChainedTask:
    """One step of a chain: a task, in the variant for the chain's kind of file, and its fields."""

    task: Task
    params: Params


@dataclass(frozen=True, kw_only=True)
class ChainTask(Task):
    """Its `params` are `ChainParams`. Each of its other fields and files goes to the steps that take it."""

    members: tuple[Task, ...]  # The tasks that may be steps, in the order in which they run.
    adviser: Task  # Its output's `steps` are run if the request has none.

    @property
    def model_owners(self) -> list[Task]:
        return [owner for task in (*self.members, self.adviser) for owner in task.model_owners]

    def parse(self, values: Mapping[str, Any], files: Collection[str]) -> Params:
        """The steps are stored in running order and in one spelling, so that equal requests are equal."""
        params = super().parse(values, files)
        assert isinstance(params, ChainParams)
        if params.steps is None:
            self.chained(params, files, self._every_step())  # The files must not conflict in any step.
            return params
        steps = self.chained(params, files, params.steps)
        for name in self.unused(params, files, steps):
            takers = [task.name for task in self._candidates() if name in task.field_names]
            raise InputError(name, f"none of the steps takes this. It is for {' and '.join(takers)}.")
        sent = {step["task"]: step.keys() for step in params.steps}
        stored = [
            {"task": step.task.name} | step.params.model_dump(mode="json", include=set(sent[step.task.name]))
            for step in steps
        ]
        return params.model_copy(update={"steps": stored})

    def chained(
        self, params: Params, files: Collection[str], steps: Sequence[Mapping[str, Any]]
    ) -> list[ChainedTask]:
        """Check `steps`, each a `task` and its options, and put them in running order."""
        by_name: dict[str, ChainedTask] = {}
        for step in steps:
            task = self._member(step["task"])
            if task.name in by_name:
                raise InputError("steps", f"{task.name} is there twice. Each task runs once.")
            options = {name: value for name, value in step.items() if name != "task"}
            by_name[task.name] = ChainedTask(task, self._params_of(task, options, params, files))
        return [by_name[task.name] for task in self.members if task.name in by_name]

    def unused(self, params: Params, files: Collection[str], steps: Sequence[ChainedTask]) -> list[str]:
        """The files and fields that were sent for steps, and that none of these steps takes."""
        own = {self.files[0].name, "reference", "steps", *CHAIN_FIELDS}
        sent = [*files, *params.model_dump(exclude_defaults=True)]
        return [x for x in sent if x not in own and not any(x in step.task.field_names for step in steps)]

    def check(self, params: Params, files: Collection[str], size: tuple[int, int], limits: Limits) -> None:
        assert isinstance(params, ChainParams)
        for step in self.chained(params, files, params.steps or []):
            try:
                step.params.check(*size, limits)
            except InputError as error:
                raise self._placed(error, step.task) from None

    def estimate(
        self, params: Params, files: Collection[str], extent: Extent, input_bytes: int
    ) -> tuple[float, bool]:
        """The steps' work, added up. A job with no `steps` is estimated as if it needed all of them."""
        assert isinstance(params, ChainParams)
        steps = self.chained(params, files, self._every_step() if params.steps is None else params.steps)
        if params.steps is None:
            adviser = self.adviser.for_kind(self.takes_video)
            steps.append(ChainedTask(adviser, adviser.params()))
        parts = [super().estimate(params, files, extent, input_bytes)]
        parts += [step.task.estimate(step.params, files, extent, 0) for step in steps]
        return sum(work_s for work_s, _ in parts), all(is_quick for _, is_quick in parts)

    def why_not_taken(self, name: str) -> str:
        takers = [task.name for task in self._candidates() if name in task.params.model_fields]
        if not takers:
            return super().why_not_taken(name)
        example = f'[{{"task": "{takers[0]}", "{name}": ...}}]'
        return f"this is an option of the step {takers[0]}. Send it in steps, as {example}."

    def _candidates(self) -> list[Task]:
        variants = (task.for_kind(self.takes_video) for task in self.members)
        return [task for task in variants if task.takes_video == self.takes_video]

    def _every_step(self) -> list[dict[str, str]]:
        return [{"task": task.name} for task in self._candidates()]

    def _member(self, name: str) -> Task:
        if found := next((task for task in self._candidates() if task.name == name), None):
            return found
        if any(task.name == name for task in self.members):
            raise InputError("steps", f"{name} cannot apply to a {self.input_noun}.")
        known = ", ".join(task.name for task in self._candidates())
        raise InputError(
            "steps", f"there is no step {name[:60]!r}. For a {self.input_noun}, they are {known}."
        )

    def _params_of(
        self, task: Task, options: Mapping[str, Any], params: Params, files: Collection[str]
    ) -> Params:
        own = [name for name in task.params.model_fields if name not in CHAIN_FIELDS]
        for name in options:
            if name in own:
                continue
            if name in self.field_names and name != "steps":
                cause = "this is a field of the form, not an option of one step."
            elif any(name in variant.field_names for variant in task.variants if variant is not task):
                cause = task.why_not_taken(name)
            else:
                cause = f"{task.name} has no such option. It takes {', '.join(own)}."
            raise InputError(f"steps.{task.name}.{name[:60]}", cause)
        shared = params.model_dump(mode="json", include={*own, *FRAMING_FIELDS}, exclude_defaults=True)
        try:
            return task.parse(shared | dict(options), [name for name in files if name in task.field_names])
        except InputError as error:
            raise self._placed(error, task, options) from None

    def _placed(self, error: InputError, task: Task, options: Collection[str] = ()) -> InputError:
        """Name each place in the error as the caller would find it: in the form, or in one of the steps."""
        heads = [(place, place.partition(".")[0]) for place in error.places]
        return error.at(
            [
                x if head in self.field_names and head not in options else f"steps.{task.name}.{x}"
                for x, head in heads
            ]
        )
