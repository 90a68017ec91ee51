"""The fields of a task that are files."""

from dataclasses import dataclass
from typing import Literal

FileKind = Literal["image", "kernel", "flow", "stack", "video", "gyro", "times"]


@dataclass(frozen=True)
class FileField:
    name: str
    kind: FileKind
    description: str
    same_size: bool = False  # Whether it must be as large as the task's first file.

    @property
    def repeated(self) -> bool:
        return self.kind == "stack"


REFERENCE = FileField(
    "reference",
    "image",
    "The ideal result, of the input's size. It adds PSNR and SSIM, and never affects the result.",
    same_size=True,
)
VIDEO_REFERENCE = FileField(
    "reference",
    "video",
    "The ideal result, with the same frames. It adds PSNR and SSIM, and never affects the result.",
    same_size=True,
)
