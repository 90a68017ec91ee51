"""Settles what a request asks for, from its form and, in a rerun, from the original job."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from restora.errors import ConflictingFieldsError, InputError
from restora.service.record import JobRecord
from restora.tasks.params import Params
from restora.tasks.task import Task

# A rerun must not overwrite the original's result unless asked to.
NOT_INHERITED = ("output_url", "overwrite")

# It takes the task, its fields and the format that a rerun inherits, and gives the value of the field `format`.
ChooseFormat = Callable[[Task, Params, str | None], str | None]


@dataclass(frozen=True)
class JobRequest:
    task: Task  # The variant for the request's kind of file.
    params: Params
    implied_fields: tuple[str, ...] = ()  # Those that were not sent, and that a rerun does not inherit.
    original: JobRecord | None = None  # The job to run again, with only the inputs that the new one inherits.


def parse_request(
    task: Task,
    values: Mapping[str, str | bytes],
    uploads: Collection[str],
    urls: Collection[str],
    original: JobRecord | None,
    choose_format: ChooseFormat,
) -> JobRequest:
    """`uploads` and `urls` name the file fields that were sent each way. `original` fills in what is left out."""
    for name in set(uploads) & set(urls):
        raise ConflictingFieldsError([name, f"{name}_url"])
    files = [*uploads, *urls]
    task = _variant(task, files, original)
    inherited: dict[str, Any] = {}
    if original:
        sent = {*values, *files}
        excluded = task.one_of if sent & set(task.one_of) else ()
        replaced = sent.union(NOT_INHERITED, original.implied_fields, excluded)
        kept_files = {name: keys for name, keys in original.inputs.items() if name not in replaced}
        inherited = {name: value for name, value in original.params.items() if name not in replaced}
        original, files = original.model_copy(update={"inputs": kept_files}), [*files, *kept_files]
    # An inherited format gives way to what this request asks for, in Accept or in output_url's extension.
    inherited_format = inherited.pop("format", None)
    params = task.parse({**inherited, **values}, files)
    if "format" not in task.params.model_fields:
        return JobRequest(task, params, original=original)
    format = choose_format(task, params, inherited_format)
    is_implied = "format" not in values and format not in (None, inherited_format)
    return JobRequest(task, params.model_copy(update={"format": format}), ("format",) * is_implied, original)


def _variant(task: Task, files: Collection[str], original: JobRecord | None) -> Task:
    if not original:
        return task.for_files(files)
    task = task.for_files(original.inputs)
    for other in task.variants:
        if other is not task and other.files[0].name in files:
            raise InputError(
                other.files[0].name,
                f"the job's fields are those for a {task.input_noun}. Send a {other.input_noun} as a new job.",
            )
    return task
