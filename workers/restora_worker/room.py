"""Whether the worker's disk has room. Without it, jobs wait."""

import errno
import os
import shutil
import tempfile
import threading
from pathlib import Path

from restora.errors import DiskFullError, RestoraError

# Work pauses at this share of `min_free_bytes`, so that the jobs that were accepted above it can still end.
RESERVE_SHARE = 0.25
PROBE_BYTES = 1 << 20
NO_ROOM_ERRORS = (errno.ENOSPC, errno.EDQUOT)


class DiskRoom:
    def __init__(self, folder: Path, min_free_bytes: int) -> None:
        self.folder, self.reserve = folder, max(RESERVE_SHARE * min_free_bytes, PROBE_BYTES)
        self.available, self.exhausted = threading.Event(), False

    def check(self, probe: bool = False) -> bool:
        """Update `available`. A quota does not show in the free space, so after a failure a file is written."""
        free = shutil.disk_usage(self.folder).free
        self.exhausted = free < PROBE_BYTES
        trusted = self.available.is_set() and not probe
        if has_room := free >= self.reserve and (trusted or self._can_write()):
            self.available.set()
        else:
            self.available.clear()
        return has_room

    def _can_write(self) -> bool:
        try:
            with tempfile.TemporaryFile(dir=self.folder) as file:
                file.write(bytes(PROBE_BYTES))
        except OSError as error:
            return error.errno not in NO_ROOM_ERRORS
        return True


def is_disk_full(error: BaseException) -> bool:
    """libvips reports the system's error only in its message."""
    if isinstance(error, RestoraError):  # Its message may quote the caller.
        return isinstance(error, DiskFullError)
    return any(os.strerror(number) in str(error) for number in NO_ROOM_ERRORS)
