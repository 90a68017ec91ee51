"""A file that a caller sent."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, Protocol


class Readable(Protocol):
    """A file on this machine or on another."""

    def open(self, mode: Literal["rb"], /) -> BinaryIO: ...


@dataclass(frozen=True)
class Upload:
    path: Path
    name: str  # The caller's own, and perhaps empty. It is for messages, never for paths.
    remote: Readable | None = None  # In place of `path`, for a video that is read where it lies.

    @property
    def source(self) -> Readable:
        return self.remote or self.path
