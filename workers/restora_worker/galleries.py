"""The galleries whose files a worker has fetched."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from restora.engine.context import Gallery
from restora.service.gallery_files import GalleryFiles
from restora.service.gallery_record import GalleryRecord

MAX_CACHED_GALLERIES = 4


class GalleryCache:
    def __init__(self, files: GalleryFiles) -> None:
        self.files = files
        self.folders: list[set[str]] = []  # Those of each gallery. The most recently used comes first.

    def fetch(self, record: GalleryRecord) -> Gallery:
        """A segment's files are fetched when they are first read, and are kept for later versions and jobs."""
        wanted, before = set(record.folders), set[str]().union(*self.folders)
        self.folders = [wanted, *(x for x in self.folders if not x & wanted)][:MAX_CACHED_GALLERIES]
        for folder in before.difference(*self.folders):
            self.files.storage.release(folder)
        return Gallery(record.version, partial(self._load, record))

    def _load(self, record: GalleryRecord) -> tuple[Sequence[str], np.ndarray]:
        kept = [self.files.thumbnails(segment)[segment.kept] for segment in record.segments]
        return self.files.labels(record), np.concatenate(kept)
