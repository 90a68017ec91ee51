"""A stack's pixels, decoded once although fuse passes over them several times."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import IO, Any, NamedTuple

import numpy as np

from restora.engine.frames import Frames
from restora.media.image.picture import Picture

# A stack that decodes to at most this is kept in memory.
MAX_MEMORY_BYTES = 100_000_000
# A larger one is kept in a temporary file, up to this size and this share of the free space. Frames beyond
# that are decoded again.
MAX_FILE_BYTES, MAX_FREE_SHARE = 4_000_000_000, 0.25


class Spooled(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class StackPixels(Sequence[np.ndarray]):
    """Each frame's pixels and alpha. Its notes and colour profile are recorded as it is decoded."""

    first: Picture  # Everything but the pixels of the first frame, once that has been decoded.

    def __init__(self, frames: Frames[Picture], scratch: Path | None) -> None:
        self.frames, self.scratch = frames, scratch
        self.notes: dict[int, tuple[str, ...]] = {}
        self.profiles: dict[int, int] = {}
        self.kept: dict[int, np.ndarray | Spooled] = {}
        self.file: IO[bytes] | None = None
        self.room = min(
            MAX_FILE_BYTES, MAX_FREE_SHARE * shutil.disk_usage(scratch or tempfile.gettempdir()).free
        )
        self.lock = Lock()

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: Any) -> Any:
        if (kept := self.kept.get(index)) is not None:
            return self._read(kept) if isinstance(kept, Spooled) else kept
        picture = self.frames[index]
        self.notes[index], self.profiles[index] = picture.notes, hash(picture.profile)
        if index == 0:  # This stand-in has the shape of the pixels, and takes no memory.
            blank = np.broadcast_to(picture.pixels.dtype.type(0), picture.pixels.shape)
            self.first = replace(picture, pixels=blank, alpha=None)
        pixels = picture.with_alpha
        if pixels.nbytes * len(self) <= MAX_MEMORY_BYTES or isinstance(self.frames.items, list):
            self.kept[index] = pixels
        else:
            self._write(index, pixels)
        return pixels

    def _write(self, index: int, pixels: np.ndarray) -> None:
        with self.lock:
            if pixels.nbytes > self.room:
                return
            if not self.file:
                self.file = tempfile.TemporaryFile(dir=self.scratch)  # noqa: SIM115
                weakref.finalize(self, self.file.close)  # The artifacts read it after the step has ended.
            spooled = Spooled(self.file.seek(0, 2), pixels.shape, pixels.dtype)
            self.file.write(np.ascontiguousarray(pixels).data)
            self.kept[index], self.room = spooled, self.room - pixels.nbytes

    def _read(self, spooled: Spooled) -> np.ndarray:
        assert self.file
        with self.lock:
            self.file.seek(spooled.offset)
            content = self.file.read(int(np.prod(spooled.shape)) * spooled.dtype.itemsize)
        return np.frombuffer(content, spooled.dtype).reshape(spooled.shape)
