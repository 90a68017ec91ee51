"""The shared parts, connected."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

import numpy as np
from kombu.exceptions import OperationalError
from redis import RedisError

from restora.errors import InputError
from restora.media.headers import check_headers
from restora.media.image import read_image
from restora.media.thumbnail import GALLERY_SIDE, thumbnail
from restora.media.upload import Upload
from restora.model_store import ModelEntry, ModelStore
from restora.service import indexes
from restora.service.connection import connect, now
from restora.service.galleries import THUMBNAILS, Galleries, GalleryRecord
from restora.service.jobs import Jobs
from restora.service.queue import announce, celery_app
from restora.service.record import Idempotency, JobRecord, Size
from restora.service.settings import Settings
from restora.service.storage import Storage
from restora.tasks.classify import ClassifyParams
from restora.tasks.task import Params, Task

log = logging.getLogger(__name__)

ABANDONED_S = 3600


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis = connect(settings.required_redis_url())
        self.jobs, self.galleries = Jobs(self.redis, settings.retention_s), Galleries(self.redis)
        self.storage, self.bundled = Storage(settings), ModelStore(settings.model_dir).entries()
        self.celery = celery_app(settings.required_redis_url())

    def reserve(self, folder: str) -> None:
        """Mark a folder that is being filled. Unless this is repeated, or a record takes it over, it is swept up."""
        self.redis.zadd(indexes.TRASH, {folder: now(self.redis) + ABANDONED_S})

    def submit(
        self,
        job_id: str,
        task: Task,
        params: Params,
        uploads: Mapping[str, Sequence[Upload]],
        owner: str,
        idempotency: Idempotency | None,
    ) -> JobRecord:
        """Check and queue a job whose uploads are in its `input` folder. It is durable once this returns."""
        megapixels = check_headers(task, params, uploads, self.settings)
        if isinstance(params, ClassifyParams):
            self._check_source(params, owner)
        self.storage.settle(f"jobs/{job_id}/input")
        job = self.jobs.add(
            JobRecord(
                id=job_id,
                task=task.name,
                owner=owner,
                params=params.model_dump(mode="json"),
                inputs={field: [self._key(upload) for upload in files] for field, files in uploads.items()},
                input_names={
                    self._key(upload): upload.name for files in uploads.values() for upload in files
                },
                size="quick" if megapixels <= task.quick_megapixels else "long",
                idempotency=idempotency,
                created_at=now(self.redis),
            )
        )
        if job.idempotency != idempotency:
            raise InputError(
                "Idempotency-Key", f"it was used for a different request, job {job.id}. Send a new key."
            )
        if job.id == job_id:
            self.announce(job.task, job.size)
        return job

    def put_gallery(
        self, version: str, name: str, uploads: Sequence[Upload], owner: str
    ) -> tuple[GalleryRecord, bool]:
        """The gallery, and whether it replaced another."""
        labels, thumbnails = (
            [PureWindowsPath(upload.name).stem for upload in uploads],
            [],
        )  # Either kind of slash.
        for index, (label, upload) in enumerate(zip(labels, uploads, strict=True)):
            if not label:
                raise InputError(
                    f"images[{index}]", "it has no file name, and that is its label. Give it one."
                )
            thumbnails.append(
                thumbnail(
                    read_image(upload.path, f'images[{index}] "{upload.name}"', self.settings), GALLERY_SIDE
                )
            )
            if index % 100 == 99:
                self.reserve(f"galleries/{version}")
        gallery = GalleryRecord(
            name=name,
            version=version,
            labels=labels,
            images=list(map(self._key, uploads)),
            created_at=now(self.redis),
        )
        np.save(self.storage.path(gallery.folder) / THUMBNAILS, np.array(thumbnails))
        for folder in (f"{gallery.folder}/input", gallery.folder):
            self.storage.settle(folder)
        return gallery, self.galleries.replace(owner, name, gallery)

    def models(self) -> list[ModelEntry]:
        return self.bundled + self.storage.own_models().entries_if_any()

    def inputs_of(self, job: JobRecord) -> dict[str, list[Upload]]:
        return {
            field: [Upload(self.storage.path(key), job.input_names.get(key, "")) for key in keys]
            for field, keys in job.inputs.items()
        }

    def announce(self, task: str, size: Size) -> None:
        try:
            announce(self.celery, task, size)
        except (OperationalError, RedisError) as error:
            log.warning(
                "A %s job is on record but was not announced; an idle worker will find it: %s", task, error
            )

    def sweep(self) -> None:
        """Remove expired jobs, and free the folders that nothing needs any more."""
        for job_id in self.jobs.due(indexes.EXPIRIES):
            self.jobs.delete(job_id)
        for folder in self.jobs.due(indexes.TRASH):
            self.storage.remove(folder)
            self.redis.zrem(indexes.TRASH, folder)

    def _check_source(self, params: ClassifyParams, owner: str) -> None:
        if params.gallery:
            self.galleries.get(owner, params.gallery)
        elif params.model not in (
            names := [entry.name for entry in self.models() if entry.task == "classify"]
        ):
            raise InputError(
                "model", f"there is none named {params.model}. The models are: {', '.join(names)}."
            )

    def _key(self, upload: Upload) -> str:
        return upload.path.relative_to(self.storage.root).as_posix()
