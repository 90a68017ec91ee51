"""What a caller asks of the engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from restora.engine.checkpoints import Checkpoints
from restora.engine.context import Gallery, Progress, ignore_progress
from restora.limits import Limits
from restora.media.gyro.log import read_frame_times, read_gyro
from restora.media.image.files import read_image
from restora.media.image.motion import read_flow, read_kernel
from restora.media.upload import Upload
from restora.media.video.seeking import VideoFile
from restora.tasks.file_fields import FileKind
from restora.tasks.params import Params
from restora.tasks.task import Task

Uploads = Mapping[str, Sequence[Upload]]

READERS: dict[FileKind, Any] = {
    "image": read_image,
    "kernel": read_kernel,
    "flow": read_flow,
    "gyro": read_gyro,
    "times": read_frame_times,
    "video": VideoFile,
}


@dataclass(frozen=True)
class StepRequest:
    """One task with its fields and files, which have passed `check_headers`.

    In a chain, the first request supplies the source, and the last says how the result is encoded and measured.
    """

    task: Task
    params: Params
    uploads: Uploads
    gallery: Gallery | None = None


@dataclass(frozen=True)
class Destination:
    """Where a job writes its files, its checkpoints and its progress."""

    folder: Path
    checkpoints: Checkpoints
    progress: Progress = ignore_progress
    with_charts: bool = True


class DecodedInputs(Mapping[str, Any]):
    """A request's files by field. Each is decoded when it is looked up, and is not kept."""

    def __init__(self, request: StepRequest, limits: Limits) -> None:
        self.request, self.limits = request, limits

    def __getitem__(self, name: str) -> Any:
        upload, kind = self.request.uploads[name][0], self.request.task.file(name).kind
        return READERS[kind](upload.source if kind == "video" else upload.content, name, self.limits)

    def __contains__(self, name: object) -> bool:
        return name in self.request.uploads

    def __iter__(self) -> Iterator[str]:
        return iter(self.request.uploads)

    def __len__(self) -> int:
        return len(self.request.uploads)
