"""The checks that need only a file's header, so that a wrong request is refused at once."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from restora.errors import InputError
from restora.limits import Limits
from restora.media.gyro.log import read_frame_times, read_gyro
from restora.media.gyro.table import check_rows
from restora.media.image.files import check_fits, image_size
from restora.media.image.motion import flow_size, kernel_size
from restora.media.image.stack import stack_size
from restora.media.upload import Upload
from restora.media.video.reading import video_header
from restora.tasks.cost import Extent
from restora.tasks.image_params import ImageParams
from restora.tasks.params import Params
from restora.tasks.task import FileField, FileKind, Task

SIZE_OF: dict[FileKind, Callable[[Path, str, Limits], tuple[int, int]]] = {
    "image": image_size,
    "kernel": kernel_size,
    "flow": flow_size,
}
LOGS: dict[FileKind, Callable[[Path, str, Limits], object]] = {"gyro": read_gyro, "times": read_frame_times}
# A log up to this size is parsed at submission. A larger one only has its rows counted.
SMALL_LOG_BYTES = 2_000_000


class Estimate(float):
    """How large a job is."""

    megapixels: float  # Over all frames.
    work_s: float
    size: Literal["quick", "long"]


def check_headers(
    task: Task, params: Params, files: Mapping[str, Sequence[Upload]], limits: Limits
) -> Estimate:
    """Check the inputs, and estimate the job's work."""
    first, *others = (field for field in task.files if field.name in files)
    width, height, frames = _size(first, files[first.name], limits)
    for field in others:
        if field.kind in LOGS:
            path = files[field.name][0].path
            check = LOGS[field.kind] if path.stat().st_size <= SMALL_LOG_BYTES else check_rows
            check(path, field.name, limits)
            continue
        size = _size(field, files[field.name], limits)
        if field.same_size and size[:2] != (width, height):
            raise InputError(
                field.name,
                f"it is {size[0]} wide and {size[1]} high, but the upright input is {width} wide and "
                f"{height} high. Send one of the same size.",
            )
    params.check(width, height, limits)
    if isinstance(params, ImageParams) and params.format:
        check_fits(params.format, width, height)
    extent = Extent(width, height, frames)
    estimate = Estimate(extent.megapixels)
    estimate.megapixels, estimate.work_s = extent.megapixels, task.cost.work_s(params, files, extent)
    estimate.size = "quick" if estimate.work_s <= task.cost.quick_s else "long"
    return estimate


def _size(field: FileField, uploads: Sequence[Upload], limits: Limits) -> tuple[int, int, int]:
    """Width, height and frames."""
    if field.kind == "stack":
        return stack_size(uploads, field.name, limits)
    if field.kind == "video":
        header = video_header(uploads[0].source, field.name, limits)
        return header.width, header.height, header.frames
    return (*SIZE_OF[field.kind](uploads[0].content, field.name, limits), 1)
