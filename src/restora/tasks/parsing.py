"""Checks a request's fields against its task's declaration."""

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, get_args

from pydantic import ValidationError

from restora.errors import ConflictingFieldsError, InputError
from restora.formats import ImageFormat
from restora.tasks.image_params import format_word
from restora.tasks.params import Params
from restora.tasks.video_params import VideoParams
from restora.validation import input_error

if TYPE_CHECKING:
    from restora.tasks.task import Task

KNOWN_EXTENSIONS = (*get_args(ImageFormat), "heic", "gif", "bmp", "mp4", "mov", "webm", "mkv", "avi", "json")


def parse_fields(task: "Task", values: Mapping[str, Any], files: Collection[str]) -> Params:
    """The checks that every task shares. Call `Task.parse`, to which a task may add its own."""
    _check_names(task, values, files)
    try:
        params = task.params.model_validate(values)
    except ValidationError as error:
        raise input_error(error.errors()[0]["loc"], error.errors()[0]["msg"]) from error
    params = _with_format_of_output_url(task, params)
    given = [name for name in task.one_of if name in files or getattr(params, name, None) is not None]
    if len(given) > 1:
        raise ConflictingFieldsError(given)
    return params


def parse_local(task: "Task", values: Mapping[str, Any], files: Collection[str]) -> Params:
    """Like `Task.parse`, for a run with no service, where a gallery is a folder's path instead of a name."""
    if task.gallery_field and values.get(task.gallery_field):
        values = {**values, task.gallery_field: "folder"}
    return task.parse(values, files)


def format_for(task: "Task", path: str, field: str, asked: str | None) -> str | None:
    """The image format or video container that a result's extension implies. A misleading one is refused."""
    suffix = PurePosixPath(path).suffix
    extension = format_word(suffix[1:])
    fitting = (asked,) if asked else task.formats or ("json",)
    if extension in KNOWN_EXTENSIONS and extension not in fitting:
        raise InputError(field, f"the result is {' or '.join(fitting)}, so its name cannot end in {suffix}.")
    return extension if task.formats and extension in KNOWN_EXTENSIONS else None


def _check_names(task: "Task", values: Collection[str], files: Collection[str]) -> None:
    file_names = [file.name for file in task.files]
    for name in values:
        if name in (*file_names, *(variant.files[0].name for variant in task.variants)):
            raise InputError(name, f"this must be a file, not text. With curl, write -F {name}=@FILE.")
    has_input = file_names[0] in files
    for name in (*values, *files):
        is_for_other = any(name in variant.field_names for variant in task.variants)
        if name not in task.field_names and (has_input or not is_for_other):
            raise InputError(name[:60], task.why_not_taken(name))
    if not has_input:
        others = "".join(f", or send {variant.files[0].name}" for variant in task.variants[1:])
        raise InputError(
            file_names[0], f"this file is missing. Send it as a multipart/form-data part{others}."
        )


def _with_format_of_output_url(task: "Task", params: Params) -> Params:
    url, asked = (params.output_url or "").strip(), getattr(params, "format", None)
    if not (format := format_for(task, url, "output_url", asked)):
        return params
    if not isinstance(params, VideoParams):  # Those read the container from `output_url` themselves.
        return params.model_copy(update={"format": format})
    if (params.codec, format) == ("prores", "mp4"):
        raise InputError("output_url", "MP4 cannot hold ProRes. End the name in .mov.")
    return params
