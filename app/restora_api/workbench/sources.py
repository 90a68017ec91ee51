"""Finds the file that the page wants to show, among those that the service holds for its owner."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from restora.errors import NotFoundError
from restora.media.upload import Readable
from restora.service.backend import Backend
from restora.service.held_inputs import find_held_input, size_of
from restora.service.references import download_objects
from restora.service.s3 import Joined, Object
from restora.tasks.extensions import HEAD_BYTES, looks_like_video

FIELD = "file"
ARTIFACT = re.compile(r"/v1/jobs/([^/]+)/artifacts/([^/]+)")
# A gallery's version is in the path, so that a browser's cache cannot show the picture of an earlier one.
REFERENCE = re.compile(r"/v1/galleries/([^/]+)/([^/]+)/([0-9]{1,9})")


@dataclass(frozen=True)
class Source:
    backend: Backend
    name: str
    content: Path | Sequence[Object]

    @property
    def size(self) -> int:
        return size_of(self.content)

    @property
    def readable(self) -> Readable:
        """The file, to be read in place."""
        return self.content if isinstance(self.content, Path) else Joined(self.content)

    def is_video(self) -> bool:
        with self.readable.open("rb") as file:
            return looks_like_video(self.name, file.read(HEAD_BYTES))

    @contextmanager
    def local(self) -> Iterator[Path]:
        """The file on this machine."""
        if isinstance(self.content, Path):
            yield self.content
            return
        path = self.backend.storage.path(uuid.uuid4().hex)
        try:
            download_objects(self.backend, self.content, FIELD, path)
            yield path
        finally:
            path.unlink(missing_ok=True)


def find_source(backend: Backend, url: str, owner: str) -> Source:
    """`url` is the path of an upload, of a job's input, result or artifact, or of a gallery's reference."""
    if held := find_held_input(backend, url, FIELD, owner):
        return Source(backend, held.name, held.content)
    key = None
    if match := ARTIFACT.fullmatch(url):
        artifact = backend.jobs.owned(match[1], owner).ending.artifacts.get(match[2])
        key = artifact.key if artifact else None
    elif match := REFERENCE.fullmatch(url):
        gallery, index = backend.galleries.get(owner, match[1]), int(match[3])
        keys = backend.galleries.files.images(gallery) if gallery.version == match[2] else []
        key = keys[index] if index < len(keys) else None
    if not key or not (found := backend.storage.find(key)):
        raise NotFoundError(FIELD, "there is no such file.")
    return Source(backend, "", found if isinstance(found, Path) else [found])
