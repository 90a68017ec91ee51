"""Writes and reads the files of galleries' segments."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.lib.format import write_array_header_1_0

from restora.errors import GoneError
from restora.media.image.thumbnail import GALLERY_SIDE
from restora.service.gallery_record import LISTING, THUMBNAILS, GalleryRecord, Listing, Segment
from restora.service.storage import Storage

LISTINGS_KEPT = 1024


class GalleryFiles:
    def __init__(self, storage: Storage) -> None:
        self.storage, self._listing_in = storage, lru_cache(LISTINGS_KEPT)(self._read_listing)

    def write(self, segment_id: str, labels: list[str], thumbnails: Iterable[np.ndarray]) -> Segment:
        """Commit a segment whose images lie in its folder's `input`. One thumbnail at a time is in memory."""
        segment, digests = Segment(id=segment_id, count=len(labels)), []
        folder, shape = self.storage.path(segment.folder), (len(labels), GALLERY_SIDE, GALLERY_SIDE, 3)
        with (folder / THUMBNAILS).open("wb") as file:
            write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            for thumbnail in thumbnails:
                file.write(content := thumbnail.tobytes())
                digests.append(hashlib.sha256(content).hexdigest()[:16])
        (folder / LISTING).write_text(Listing(labels=labels, digests=digests).model_dump_json(), "utf-8")
        for part in (f"{segment.folder}/input", segment.folder):
            self.storage.commit_folder(part)
        return segment

    def merge(self, segments: Sequence[Segment], segment_id: str) -> Segment:
        """Write one segment with the references that the `segments` have kept."""
        merged = Segment(id=segment_id, count=0)
        self.storage.path(merged.image(0)).parent.mkdir(parents=True)
        try:
            for index, key in enumerate(_images(segments)):
                self.storage.copy(key, merged.image(index))
            rows = (self.thumbnails(x)[x.kept] for x in segments)
            return self.write(segment_id, self._labels(segments), (row for part in rows for row in part))
        finally:
            for segment in (*segments, merged):
                self.storage.release(segment.folder)

    def thumbnails(self, segment: Segment) -> np.ndarray:
        """All of a segment's thumbnails, mapped from its file. They stay readable if the file is removed."""
        return np.load(self.storage.fetch(f"{segment.folder}/{THUMBNAILS}"), "r", allow_pickle=False)

    def listing(self, segment: Segment) -> Listing:
        if segment.labels is None:
            return self._listing_in(segment.folder)
        return Listing(labels=segment.labels, digests=[""] * segment.count)

    def labels(self, gallery: GalleryRecord) -> list[str]:
        """One for each reference, in the order in which they were sent."""
        return self._labels(gallery.segments)

    def images(self, gallery: GalleryRecord) -> list[str]:
        """The storage keys of the references as they were sent, in the order of their `labels`."""
        return _images(gallery.segments)

    def _labels(self, segments: Sequence[Segment]) -> list[str]:
        listed = ((self.listing(segment).labels, segment.kept) for segment in segments)
        return [labels[index] for labels, kept in listed for index in kept]

    def _read_listing(self, folder: str) -> Listing:
        if not (found := self.storage.find(f"{folder}/{LISTING}")):
            raise GoneError("The gallery's files are no longer in the service's storage. Send it again.")
        with found.open("rb") as file:
            return Listing.model_validate_json(file.read())


def _images(segments: Sequence[Segment]) -> list[str]:
    return [segment.image(index) for segment in segments for index in segment.kept]
