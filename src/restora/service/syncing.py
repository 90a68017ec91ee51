"""Writes files and folders through to the disk, side by side."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from restora.heartbeat import waiting_for_storage

MAX_LANES = 8
# Threads are made on demand. There may be so many that one caller's large files hold up no other caller.
_pool = ThreadPoolExecutor(1024, "sync")


def sync_all(paths: Sequence[Path]) -> None:
    """Return once every path is on the disk: a file's content, and a folder's list of names.

    The syncs are issued together, so that they share the journal's commits and the disk's flushes. Their order does
    not matter, because nothing refers to these files until all are done.
    """
    own, *others = (paths[lane::MAX_LANES] for lane in range(min(len(paths), MAX_LANES)))
    with waiting_for_storage():
        futures = [_pool.submit(_sync_each, lane) for lane in others]
        try:
            _sync_each(own)
        finally:
            wait(futures)
    for future in futures:
        future.result()


def _sync_each(paths: Sequence[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
