"""Shares a command's options out between its photos and its videos, and checks them before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from restora.errors import InputError, SetupError
from restora.tasks.chain import STEP_NAMES
from restora.tasks.image_params import format_word
from restora.tasks.parsing import parse_local
from restora.tasks.task import Task


@dataclass(frozen=True)
class Fields:
    """What is sent with each input of one kind."""

    files: dict[str, list[Path]]  # The files named by options such as --reference.
    values: dict[str, Any]


def fields_by_input(tasks: Sequence[Task], given: Mapping[str, Any], is_local: bool) -> dict[str, Fields]:
    """The fields for each of these variants of a task, by its `input_noun`.

    An option goes to the variants that it applies to. One that applies to none of them is refused.
    """
    found: dict[str, Fields] = {}
    for task in tasks:
        own = {
            name: value
            for name, value in given.items()
            if _applies(task, name, value) or not any(_applies(other, name, value) for other in tasks)
        }
        files = {name: [own.pop(name)] for name, value in list(own.items()) if isinstance(value, Path)}
        values = {name: _json_text(name, x) if name in task.json_fields else x for name, x in own.items()}
        _check(task, found.setdefault(task.input_noun, Fields(files, values)), is_local)
    return found


def _applies(task: Task, name: str, value: Any) -> bool:
    return name in task.field_names and (name != "format" or format_word(value) in task.formats)


def _check(task: Task, fields: Fields, is_local: bool) -> None:
    file_names = [task.files[0].name, *fields.files]
    if is_local:
        parse_local(task, fields.values, file_names)
    else:
        task.parse(fields.values, file_names)
    if "metadata" in fields.values and is_local:
        raise InputError("metadata", "it is for jobs on a service. Pass --url too.")
    if task.needs_one and not {*fields.values, *fields.files} & set(task.one_of):
        usual, *others = task.one_of
        advice = f"pass it, as --{usual} {task.example[usual]}, or pass --{' or --'.join(others)}."
        raise InputError(usual, advice)


def _json_text(name: str, value: str) -> str | bytes:
    """The option's own text, or that of the file that it names."""
    if value.lstrip().startswith(("{", "[")) or (name == "steps" and STEP_NAMES.fullmatch(value)):
        return value
    try:
        return Path(value.removeprefix("@")).expanduser().read_bytes()
    except OSError as error:
        raise SetupError(f"--{name} must be JSON, or a file of it: {error.strerror}.") from error
