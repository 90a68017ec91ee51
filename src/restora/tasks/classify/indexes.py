"""The search indexes of the galleries that a process has used lately."""

import threading
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate, groupby

import numpy as np
import torch

from restora.compute.constants import constant
from restora.engine.context import Gallery, GallerySegment
from restora.tasks.classify.method.matching import References, described
from restora.tasks.classify.method.shortlist import Descriptors

INDEXES_KEPT = 4


@dataclass(frozen=True)
class _Index:
    gallery: Gallery
    device: torch.device
    segments: list[GallerySegment]
    starts: list[int]  # The first row of each segment, and then the number of rows.
    references: References


_indexes: list[_Index] = []  # The most recently used comes first.
_lock = threading.Lock()


def references_of(gallery: Gallery, device: torch.device) -> References:
    """A new version of a gallery takes the place of the old one's index, and describes only its new segments."""
    with _lock:
        found = next((x for x in _indexes if (x.gallery, x.device) == (gallery, device)), None)
        index, keys = found or _built(gallery, device), {segment.key for segment in gallery.segments}
        others = [x for x in _indexes if x.device != device or keys.isdisjoint(y.key for y in x.segments)]
        _indexes[:] = [index, *others][:INDEXES_KEPT]
        return index.references


@torch.inference_mode()
def _built(gallery: Gallery, device: torch.device) -> _Index:
    known = {
        segment.key: index.references.descriptors[start:stop]
        for index in _indexes
        if index.device == device
        for segment, start, stop in zip(index.segments, index.starts, index.starts[1:], strict=False)
    }
    segments, labels, parts = list(gallery.segments), list[str](), []
    for segment in segments:
        names, pixels = segment.load()
        labels += names
        parts.append(known.get(segment.key) or described(pixels, device))
    starts = list(accumulate((len(part.tones) for part in parts), initial=0))
    absent = np.zeros(len(labels), bool)
    for segment, start in zip(segments, starts, strict=False):
        absent[[start + row for row in segment.removed]] = True

    def thumbnails(rows: list[int]) -> np.ndarray:
        found: dict[int, np.ndarray] = {}
        for number, group in groupby(sorted(rows), lambda row: bisect_right(starts, row) - 1):
            pixels = segments[number].load()[1]
            found |= {row: pixels[row - starts[number]] for row in group}
        return np.array([found[row] for row in rows])

    references = References(
        labels, Descriptors.joined(parts), constant(absent, device, torch.bool), thumbnails
    )
    return _Index(gallery, device, segments, starts, references)
