"""Saves a file atomically, and lets the processes that write to a folder take turns."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def saving(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block raises no error."""
    taken = FileExistsError(f"{path} exists, and is replaced only if you ask to overwrite it.")
    if os.path.lexists(path) and not overwrite:
        raise taken
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".restora-{uuid.uuid4().hex}")
    try:
        yield partial
        if os.path.lexists(path) and not overwrite:
            raise taken
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold the folder's lock. Without `wait`, raise `BlockingIOError` if another holds it."""
    import fcntl  # Windows lacks it, and the command line must still start there.

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
