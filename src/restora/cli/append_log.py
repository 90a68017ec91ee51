"""The embedded broker's append-only file, which must outlast a power cut and a full disk."""

import ctypes
import logging
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from restora.errors import SetupError

log = logging.getLogger(__name__)

NAME = "appendonly.aof"
RESERVED_BYTES = 32 << 20  # Deleting a job writes about a kilobyte.
FALLOC_FL_KEEP_SIZE = 1
BLOCK_BYTES = 1 << 20


class AppendLog:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reserved: tuple[Path, int] | None = None  # A file, and the offset at which its room ends.

    def current(self) -> Path | None:
        """The file that the broker appends to. Since Redis 7, that is the last one in a manifest."""
        parts = self.folder / "appendonlydir"
        with suppress(FileNotFoundError, IndexError):
            return parts / (parts / f"{NAME}.manifest").read_text().splitlines()[-1].split()[1]
        return self.folder / NAME if (self.folder / NAME).exists() else None

    def repair(self) -> None:
        """Cut off a tail of zeros, and keep a copy of the file as it was.

        A power cut leaves one where the file had grown but its data was not yet written. No such write was
        acknowledged. The broker refuses zeros, but itself drops the unfinished command that may precede them.
        """
        self.reserved = None
        if not (path := self.current()) or not path.exists():
            return
        if (length := _length_without_zeros(path)) == path.stat().st_size:
            return
        copy = self.folder / f"{path.name}.damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
        try:
            shutil.copyfile(path, copy)
        except OSError as error:
            copy.unlink(missing_ok=True)
            raise SetupError(
                f"{path} needs a repair, but no copy of it can be made: {error.strerror}."
            ) from error
        os.truncate(path, length)
        log.warning(
            "The broker's file ended in zeros, as after a power cut. It was repaired; %s is as it was", copy
        )

    def reserve_room(self) -> None:
        """Allocate blocks past the file's end, so that the broker can still append when the disk is full.

        Otherwise it would exit at its next write, and no job could be deleted to make room.
        """
        if sys.platform != "linux" or not (path := self.current()):
            return
        with suppress(FileNotFoundError), path.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            if self.reserved and self.reserved[0] == path and self.reserved[1] - size > RESERVED_BYTES / 2:
                return
            span = ctypes.c_int64(size), ctypes.c_int64(RESERVED_BYTES)
            if ctypes.CDLL(None).fallocate(file.fileno(), FALLOC_FL_KEEP_SIZE, *span) == 0:
                self.reserved = path, size + RESERVED_BYTES


def _length_without_zeros(path: Path) -> int:
    with path.open("rb") as file:
        for start in reversed(range(0, path.stat().st_size, BLOCK_BYTES)):
            file.seek(start)
            if content := file.read(BLOCK_BYTES).rstrip(b"\0"):
                return start + len(content)
    return 0
