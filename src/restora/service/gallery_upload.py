"""Stores the references of a request as a gallery."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from restora.media.image.thumbnail import gallery_of
from restora.media.upload import Upload
from restora.service.backend import Backend
from restora.service.connection import now
from restora.service.decoding import DecodingTurns
from restora.service.galleries import THUMBNAILS, GalleryRecord
from restora.service.held_inputs import fetch_input


@dataclass(frozen=True)
class GalleryUpload:
    backend: Backend
    decoding: DecodingTurns
    owner: str
    version: str

    @property
    def folder(self) -> str:
        return f"galleries/{self.version}"

    def store(self, name: str, uploads: Sequence[Upload], urls: Sequence[str]) -> tuple[GalleryRecord, bool]:
        """Store the `uploads`, which lie in the folder's `input`, or else the files that the `urls` name.

        Return the gallery's record, and whether it replaced another.
        """
        backend = self.backend
        uploads = uploads or [
            fetch_input(backend, url, "images_url", self.owner, f"{self.folder}/input/images.{index}")
            for index, url in enumerate(urls)
        ]
        labels, thumbnails = gallery_of(uploads, backend.settings, partial(self.decoding.picture, self.owner))
        gallery = GalleryRecord(
            name=name,
            version=self.version,
            labels=labels,
            images=list(map(backend.key_of, uploads)),
            created_at=now(backend.redis),
        )
        np.save(backend.storage.path(self.folder) / THUMBNAILS, thumbnails)
        for folder in (f"{self.folder}/input", self.folder):
            backend.storage.commit_folder(folder)
        return gallery, backend.galleries.replace(self.owner, name, gallery)
