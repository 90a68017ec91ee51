"""The format of a backup. It holds records and files, and none of the indexes that are derived from the records.

`backup.json` is the `Contents`. `jobs.jsonl`, `galleries.jsonl` and `uploads.jsonl` have a record on each line.
Every file of the storage lies under `files/`, by its key. ZIP gives each a checksum.
"""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from restora.service.gallery_record import GalleryRecord
from restora.service.record import JobRecord
from restora.service.uploads import UploadRecord

CONTENTS, FILES = "backup.json", "files"
JOBS, GALLERIES, UPLOADS = "jobs.jsonl", "galleries.jsonl", "uploads.jsonl"


class Contents(BaseModel):
    format_version: Literal[1] = 1
    created_at: datetime
    jobs: int = 0
    galleries: int = 0
    uploads: int = 0
    models: int = 0
    incomplete: set[str] = set()  # The keys of files that were removed while they were being copied.
    usage: dict[str, dict[str, str]] = {}  # Counters, by the day and the owner with a colon between them.
    webhook_secrets: dict[str, str] = {}  # By owner.

    def __str__(self) -> str:
        return (
            f"jobs: {self.jobs:,}, galleries: {self.galleries:,}, uploads: {self.uploads:,}, "
            f"own models: {self.models:,}"
        )


class OwnedGallery(BaseModel):
    owner: str
    gallery: GalleryRecord


def files_of(record: JobRecord | OwnedGallery | UploadRecord) -> list[str]:
    """The storage keys of a record's files. A caller's own objects are not among them, nor are checkpoints."""
    match record:
        case JobRecord(ending=ending):
            inputs = [key for keys in record.inputs.values() for key in keys if key not in record.input_etags]
            return inputs + [x.key for x in (ending.result, *ending.artifacts.values()) if x and not x.etag]
        case OwnedGallery(gallery=gallery):
            return [key for segment in gallery.segments for key in segment.files()]
    return [f"{record.folder}/{piece.name}" for piece in record.pieces]
