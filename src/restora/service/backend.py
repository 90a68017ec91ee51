"""The shared parts, connected."""

import logging
import uuid
from collections.abc import Mapping
from typing import BinaryIO

from kombu.exceptions import OperationalError

from restora.media.headers import check_headers
from restora.service.jobs import Jobs, connect, now
from restora.service.queue import announce, celery_app
from restora.service.record import JobRecord
from restora.service.settings import Settings
from restora.service.storage import Storage
from restora.tasks.task import Params, Task

log = logging.getLogger(__name__)


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis = connect(settings.required_redis_url())
        self.jobs = Jobs(self.redis)
        self.storage = Storage(settings)
        self.celery = celery_app(settings.required_redis_url())

    def submit(self, task: Task, params: Params, uploads: Mapping[str, BinaryIO], owner: str) -> JobRecord:
        """Check, store and queue a job. It is durable once this returns."""
        job_id = uuid.uuid4().hex
        keys = {name: f"jobs/{job_id}/input/{name}.0" for name in uploads}
        try:
            for name, upload in uploads.items():
                self.storage.save(keys[name], upload)
            check_headers(
                task, params, {name: self.storage.path(key) for name, key in keys.items()}, self.settings
            )
            job = JobRecord(
                id=job_id,
                task=task.name,
                owner=owner,
                params=params.model_dump(mode="json"),
                inputs={name: [key] for name, key in keys.items()},
                created_at=now(self.redis),
            )
        except BaseException:
            self.storage.remove(f"jobs/{job_id}")
            raise
        self.jobs.add(job)  # If this times out the record may yet be there, so its files stay.
        self.announce(job.task, job.id)
        return job

    def announce(self, task: str, job_id: str) -> None:
        try:
            announce(self.celery, task, job_id)
        except OperationalError as error:
            log.warning(
                "Job %s is on record but was not announced; an idle worker will find it: %s", job_id, error
            )
