"""The record of a gallery. It is stored, so its format has a version.

A gallery is a list of segments. Each is a folder of references whose files never change, so adding a reference
writes one small folder, and a worker indexes only that. The record stays small however many references there are.
"""

from typing import Any, Literal

from pydantic import BaseModel, model_validator

THUMBNAILS, LISTING = "thumbnails.npy", "references.json"


class Listing(BaseModel):
    """The file that names a segment's references, in the order of its thumbnails."""

    format_version: Literal[1] = 1
    labels: list[str]
    digests: list[str]  # Of the thumbnails. They are empty for the references of a record of format 1.


class Segment(BaseModel):
    id: str
    count: int  # Of its references, with the removed ones.
    removed: list[int] = []
    # A record of format 1 held these itself, and its folder has no listing.
    labels: list[str] | None = None
    images: list[str] | None = None

    @property
    def folder(self) -> str:
        return f"galleries/{self.id}"

    @property
    def size(self) -> int:
        return self.count - len(self.removed)

    @property
    def kept(self) -> list[int]:
        """The indices of the references that have not been removed."""
        return sorted(set(range(self.count)).difference(self.removed))

    def image(self, index: int) -> str:
        """The storage key of a reference as it was sent."""
        return self.images[index] if self.images else f"{self.folder}/input/images.{index}"

    def files(self) -> list[str]:
        names = [THUMBNAILS, LISTING] if self.labels is None else [THUMBNAILS]
        return [*map(self.image, self.kept), *(f"{self.folder}/{name}" for name in names)]


class GalleryRecord(BaseModel):
    format_version: Literal[2] = 2
    name: str
    version: str  # Every change makes a new one.
    segments: list[Segment]
    created_at: float
    updated_at: float
    # A version that was changed or deleted is kept for the jobs that were given it. Then the `dropped` folders,
    # which no later version has, are removed with it.
    retired_at: float | None = None
    dropped: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        if not (isinstance(stored, dict) and stored.get("format_version") == 1):
            return stored
        labels, images = stored.get("labels", []), stored.get("images", [])
        segment = {"id": stored.get("version"), "count": len(labels), "labels": labels, "images": images}
        return stored | {"format_version": 2, "segments": [segment], "updated_at": stored.get("created_at")}

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    @property
    def folders(self) -> list[str]:
        return [segment.folder for segment in self.segments]
