"""Bounds the decoding that an API process does at a time, and so its memory, however many requests ask for it."""

import ctypes
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from restora.media.image.files import image_size
from restora.service.fairness import FairSemaphore, has_several_owners
from restora.service.settings import Settings

LARGE_PIXELS = 26_000_000  # The usual photos of phones and cameras are smaller.
MAX_HEADER_CHECKS, MAX_ORDINARY_PICTURES, MAX_LARGE_PICTURES = 4, 3, 1


class DecodingTurns:
    """Headers, ordinary pictures and large pictures wait in separate lines, so quick work never waits for slow."""

    def __init__(self, settings: Settings) -> None:
        self._limits, shared = settings, has_several_owners(settings)
        self._headers = FairSemaphore(MAX_HEADER_CHECKS, shared)
        self._ordinary = FairSemaphore(MAX_ORDINARY_PICTURES, shared)
        self._large = FairSemaphore(MAX_LARGE_PICTURES, shared)

    def headers(self, owner: str) -> AbstractContextManager[None]:
        """Block until it is the owner's turn to read the headers of a request's files."""
        return self._headers.turn(owner)

    @contextmanager
    def picture(self, owner: str, path: Path, field: str) -> Iterator[None]:
        """Block until it is the owner's turn to decode this picture. One that exceeds a limit is refused first."""
        with self.headers(owner):
            width, height = image_size(path, field, self._limits)
        if width * height <= LARGE_PIXELS:
            with self._ordinary.turn(owner):
                yield
            return
        with self._large.turn(owner):
            try:
                yield
            finally:
                _release_freed_memory()


def _release_freed_memory() -> None:
    """glibc keeps freed memory for each thread, so large pictures on different threads would add up."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
