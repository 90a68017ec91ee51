"""The galleries whose files a worker has fetched."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from restora.engine.context import Gallery, GallerySegment
from restora.service.gallery_files import GalleryFiles
from restora.service.gallery_record import GalleryRecord, Segment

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
        return Gallery(
            tuple(GallerySegment(x.id, partial(self._load, x), tuple(x.removed)) for x in record.segments)
        )

    def _load(self, segment: Segment) -> tuple[Sequence[str], np.ndarray]:
        return self.files.listing(segment).labels, self.files.thumbnails(segment)
