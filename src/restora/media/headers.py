"""The checks that need only a file's header, so that a wrong request is refused at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from restora.errors import InputError, LimitError
from restora.formats import fitted_size
from restora.limits import Limits
from restora.media.gyro.log import read_frame_times, read_gyro
from restora.media.gyro.table import check_rows
from restora.media.image.decoders.base import UnreadableError
from restora.media.image.decoders.signatures import format_of
from restora.media.image.files import check_fits, image_size
from restora.media.image.motion import flow_size, kernel_size
from restora.media.image.stack import stack_size
from restora.media.upload import Upload
from restora.media.video.reading import video_header
from restora.media.video.seeking import upright_size
from restora.tasks.cost import Extent
from restora.tasks.extensions import HEAD_BYTES, starts_like_video
from restora.tasks.file_fields import FileField, FileKind
from restora.tasks.image_params import ImageParams
from restora.tasks.params import Params
from restora.tasks.task import Task
from restora.tasks.video_params import TrimParams

SIZE_OF: dict[FileKind, Callable[[Path, str, Limits], tuple[int, int]]] = {
    "image": image_size,
    "kernel": kernel_size,
    "flow": flow_size,
}
LOGS: dict[FileKind, Callable[[Path, str, Limits], object]] = {"gyro": read_gyro, "times": read_frame_times}
# A log up to this size is parsed at submission. A larger one only has its rows counted.
SMALL_LOG_BYTES = 2_000_000


@dataclass(frozen=True)
class Estimate:
    """How large a job is."""

    megapixels: float  # Over all frames.
    work_s: float
    size: Literal["quick", "long"]


def check_headers(
    task: Task, params: Params, files: Mapping[str, Sequence[Upload]], limits: Limits
) -> Estimate:
    """Check the inputs, and estimate the job's work."""
    fields = [field for field in task.files if field.name in files]
    with _naming_wrong_kind(task, fields[0], files):
        extent = _extent(fields[0], files[fields[0].name], params, limits)
    width, height = extent.width, extent.height
    if fields[0].kind == "video" and any(field.same_size for field in fields):
        width, height = upright_size(files[fields[0].name][0].source, fields[0].name, limits)
    for field in fields[1:]:
        if field.kind in LOGS:
            path = files[field.name][0].path
            check = LOGS[field.kind] if path.stat().st_size <= SMALL_LOG_BYTES else check_rows
            check(path, field.name, limits)
            continue
        with _naming_wrong_kind(task, field, files):
            other = _extent(field, files[field.name], None, limits)
        if field.same_size and field.kind == "video":
            other = Extent(*upright_size(files[field.name][0].source, field.name, limits))
        if field.same_size and (other.width, other.height) != (width, height):
            raise InputError(
                field.name,
                f"it is {other.width} wide and {other.height} high, but the upright input is {width} wide and "
                f"{height} high. Send one of the same size.",
            )
    task.check(params, files, (width, height), limits)
    if isinstance(params, ImageParams) and params.format:
        check_fits(params.format, *fitted_size(width, height, params.max_side))
    # A video is read in place, and only as far as it is needed. Any other file is read whole.
    whole = [upload for field in fields if field.kind != "video" for upload in files[field.name]]
    input_bytes = sum(upload.path.stat().st_size for upload in whole if upload.decoded is None)
    work_s, is_quick = task.estimate(params, files, extent, input_bytes)
    return Estimate(extent.megapixels, work_s, "quick" if is_quick else "long")


@contextmanager
def _naming_wrong_kind(task: Task, field: FileField, files: Mapping[str, Sequence[Upload]]) -> Iterator[None]:
    """If a file is refused because it is a video in the place of a photo, or the reverse, say so."""
    try:
        yield
    except LimitError:
        raise
    except InputError as error:
        wanted, found = ("video", "photo") if field.kind == "video" else ("photo", "video")
        if not any(_noun_for(upload) == found for upload in files[field.name] if upload.decoded is None):
            raise
        if field != task.files[0]:
            advice = f"Here it must be {'a video' if wanted == 'video' else 'an image'}."
        elif (other := task.for_kind(found == "video")).input_noun == found:
            advice = f"Send it as {other.files[0].name}."
        else:
            advice = f"{task.name} takes only {wanted}s."
        raise InputError(
            field.name, f"{'one of these' if field.repeated else 'this'} is a {found}. {advice}"
        ) from error


def _noun_for(upload: Upload) -> str | None:
    with upload.source.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if starts_like_video(head):
        return "video"
    with suppress(ValueError, UnreadableError):
        format_of(memoryview(head))
        return "photo"
    return None


def _extent(field: FileField, uploads: Sequence[Upload], params: Params | None, limits: Limits) -> Extent:
    if field.kind == "stack":
        return Extent(*stack_size(uploads, field.name, limits))
    if field.kind != "video":
        return Extent(*SIZE_OF[field.kind](uploads[0].content, field.name, limits))
    header = video_header(uploads[0].source, field.name, limits)
    frames = header.frames
    if isinstance(params, TrimParams):
        if header.stated and params.start_s >= header.seconds > 0:
            raise InputError("start_s", f"the video lasts only {header.seconds:.2f} s.")
        frames = header.frames_between(params.start_s, params.end_s)
    return Extent(header.width, header.height, frames, header.stated)
