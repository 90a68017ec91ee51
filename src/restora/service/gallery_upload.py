"""Stores the references of a request, and keeps a gallery's segments few."""

import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from restora.errors import RestoraError
from restora.media.image.thumbnail import labels_of, thumbnails_of
from restora.media.upload import Upload
from restora.service.backend import Backend
from restora.service.decoding import DecodingTurns
from restora.service.gallery_record import GalleryRecord, Segment
from restora.service.held_inputs import fetch_input

log = logging.getLogger(__name__)

# This many segments of a like size become one. A merge copies at most so many references, to keep its request short.
MERGED_AT_ONCE, MAX_MERGED_REFERENCES = 8, 1024


@dataclass(frozen=True)
class GalleryUpload:
    backend: Backend
    decoding: DecodingTurns
    owner: str
    segment_id: str

    @property
    def folder(self) -> str:
        return f"galleries/{self.segment_id}"

    def store(self, uploads: Sequence[Upload], urls: Sequence[str]) -> Segment:
        """Store the `uploads`, which lie in the folder's `input`, or else the files that the `urls` name."""
        backend = self.backend
        uploads = uploads or [
            fetch_input(backend, url, "images_url", self.owner, f"{self.folder}/input/images.{index}")
            for index, url in enumerate(urls)
        ]
        thumbnails = thumbnails_of(uploads, backend.settings, partial(self.decoding.picture, self.owner))
        return backend.galleries.files.write(self.segment_id, labels_of(uploads), thumbnails)


def compacted(backend: Backend, owner: str, gallery: GalleryRecord) -> GalleryRecord:
    """Merge small segments, or rewrite one that has lost half of its references. No reference changes."""
    if parts := _due_for_merging(gallery.segments):
        backend.reserve(f"galleries/{(segment_id := uuid.uuid4().hex)}")
        try:
            merged = backend.galleries.files.merge(parts, segment_id)
            return backend.galleries.swap(owner, gallery.name, parts, merged)
        except (RestoraError, OSError) as error:
            log.warning("The gallery %s stays in more segments than it needs: %s", gallery.name, error)
    return gallery


def _due_for_merging(segments: list[Segment]) -> list[Segment]:
    for start, first in enumerate(segments):
        run = segments[start : start + MERGED_AT_ONCE]
        total = sum(segment.size for segment in run)
        is_even = 4 * max(segment.size for segment in run) <= total
        if len(run) == MERGED_AT_ONCE and total <= MAX_MERGED_REFERENCES and is_even:
            return run
        if first.size <= min(len(first.removed), MAX_MERGED_REFERENCES):
            return [first]
    return []
