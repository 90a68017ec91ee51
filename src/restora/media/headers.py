"""The checks that need only a file's header, so that a wrong request is refused at once."""

from collections.abc import Callable, Mapping
from pathlib import Path

from restora.errors import InputError
from restora.limits import Limits
from restora.media.image import check_fits, image_size
from restora.media.motion import flow_size, kernel_size
from restora.tasks.task import FileKind, ImageParams, Params, Task

SIZE_OF: dict[FileKind, Callable[[Path, str, Limits], tuple[int, int]]] = {
    "image": image_size,
    "kernel": kernel_size,
    "flow": flow_size,
}


def check_headers(task: Task, params: Params, files: Mapping[str, Path], limits: Limits) -> None:
    first, *others = (field for field in task.files if field.name in files)
    width, height = SIZE_OF[first.kind](files[first.name], first.name, limits)
    for field in others:
        size = SIZE_OF[field.kind](files[field.name], field.name, limits)
        if field.same_size and size != (width, height):
            raise InputError(
                field.name,
                f"it is {size[0]} wide and {size[1]} high, but the upright {first.name} is {width} wide and "
                f"{height} high. Send one of the same size.",
            )
    params.check(width, height, limits)
    if isinstance(params, ImageParams) and params.format:
        check_fits(params.format, width, height)
