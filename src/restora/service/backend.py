"""The connections that the API and the workers share: Redis, storage and Celery."""

import logging
import math
import time
from contextlib import suppress
from pathlib import Path

from kombu.exceptions import OperationalError
from redis import RedisError

from restora.errors import GoneError
from restora.media.upload import Upload
from restora.model_store import ModelEntry, ModelStore
from restora.service import indexes, presence
from restora.service.connection import connect, now
from restora.service.galleries import Galleries
from restora.service.jobs import Jobs
from restora.service.queue import EXPRESS_WORK_S, announce, announce_express, celery_app
from restora.service.record import JobRecord, Size
from restora.service.s3 import S3, Address, Object
from restora.service.settings import Settings
from restora.service.storage import open_storage
from restora.service.sweeper import Sweeper
from restora.tasks.file_fields import FileField
from restora.tasks.registry import TASKS, companion_models

log = logging.getLogger(__name__)

RESERVATION_S = 3600
PRESENCE_CACHE_S = 1  # Workers report themselves no more often than this.


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis = connect(settings.required_redis_url())
        self.jobs = Jobs(self.redis, settings.retention_s)
        self.s3 = S3(settings)
        self.storage = open_storage(settings, self.s3)
        self.galleries = Galleries(self.redis, self.storage, settings)
        self.sweeper = Sweeper(self.jobs, self.storage, settings)
        self.bundled = ModelStore(settings.model_dir).entries_with(companion_models())
        self.celery = celery_app(settings.required_redis_url())
        self._express_tasks, self._express_tasks_read_at = set[str](), -math.inf

    def reserve(self, folder: str, renew: bool = False) -> None:
        """Put a folder that is being filled in the trash, so that it is removed if it is abandoned.

        Call again with `renew` to postpone that. Storing a job or a gallery takes its folder out of the trash.
        """
        self.redis.zadd(indexes.TRASH, {folder: now(self.redis) + RESERVATION_S}, xx=renew)

    def models(self) -> list[ModelEntry]:
        return self.bundled + self.storage.own_models().entries_if_any()

    def inputs_of(self, job: JobRecord) -> dict[str, list[Upload]]:
        task = TASKS[job.task].for_files(job.inputs)
        return {
            name: [
                self.open_input(key, job.input_names.get(key, ""), task.file(name), job.input_etags.get(key))
                for key in keys
            ]
            for name, keys in job.inputs.items()
        }

    def open_input(self, key: str, name: str, field: FileField, etag: str | None = None) -> Upload:
        """Open a job's input. A video is read in place, and any other file is fetched to this machine."""
        if field.kind == "video" and (found := self.find(key, etag)):
            return Upload(Path(), name, remote=found)
        if etag:
            raise GoneError(f"{field.name}_url: {key} was removed or changed after the job was sent.")
        return Upload(self.storage.fetch(key), name)

    def find(self, key: str, etag: str | None) -> Path | Object | None:
        """Find a file in the storage or, given an `etag`, a caller's object that still has that ETag."""
        return self.s3.find(Address.of(key, etag)) if etag else self.storage.find(key)

    def announce(self, task: str, size: Size) -> None:
        try:
            announce(self.celery, task, size)
        except (OperationalError, RedisError) as error:
            log.warning(
                "A %s job is on record but was not announced; an idle worker will find it: %s", task, error
            )

    def announce_new(self, job: JobRecord) -> None:
        """Announce a job that was just stored, also to an express worker if it is due one."""
        self.announce(job.task, job.size)
        if job.size != "quick" or job.work_s > EXPRESS_WORK_S:
            return
        with suppress(OperationalError, RedisError):
            if self._has_express_worker(job.task) and self.jobs.count_queued_of(job.owner) == 1:
                announce_express(self.celery, job.task, job.id)

    def _has_express_worker(self, task: str) -> bool:
        if time.monotonic() > self._express_tasks_read_at + PRESENCE_CACHE_S:
            workers = presence.alive(self.redis)
            self._express_tasks = {name for worker in workers for name in worker.express_tasks}
            self._express_tasks_read_at = time.monotonic()
        return task in self._express_tasks

    def sweep(self) -> None:
        """Remove expired jobs, and free the folders that nothing needs any more."""
        self.galleries.sweep()
        self.sweeper.sweep()

    def key_of(self, upload: Upload) -> str:
        return upload.path.relative_to(self.storage.root).as_posix()
