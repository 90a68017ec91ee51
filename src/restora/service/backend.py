"""The shared parts, connected."""

import logging
import uuid
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from kombu.exceptions import OperationalError

from restora.media.headers import check_headers
from restora.media.upload import Upload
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

    def submit(self, task: Task, params: Params, uploads: Mapping[str, Sequence[tuple[str, BinaryIO]]], owner: str) -> JobRecord:
        """Check, store and queue a job. It is durable once this returns."""
        job_id = uuid.uuid4().hex
        inputs = {field: [f"jobs/{job_id}/input/{field}.{n}" for n in range(len(files))] for field, files in uploads.items()}
        files = {key: file for field, keys in inputs.items() for key, file in zip(keys, uploads[field], strict=True)}
        try:
            for key, (_, content) in files.items():
                self.storage.save(key, content)
            job = JobRecord(
                id=job_id,
                task=task.name,
                owner=owner,
                params=params.model_dump(mode="json"),
                inputs=inputs,
                input_names={key: name for key, (name, _) in files.items()},
                created_at=now(self.redis),
            )
            check_headers(task, params, self.inputs_of(job), self.settings)
        except BaseException:
            self.storage.remove(f"jobs/{job_id}")
            raise
        self.jobs.add(job)  # If this times out the record may yet be there, so its files stay.
        self.announce(job.task, job.id)
        return job

    def inputs_of(self, job: JobRecord) -> dict[str, list[Upload]]:
        return {
            field: [Upload(self.storage.path(key), job.input_names.get(key, "")) for key in keys]
            for field, keys in job.inputs.items()
        }

    def announce(self, task: str, job_id: str) -> None:
        try:
            announce(self.celery, task, job_id)
        except OperationalError as error:
            log.warning(
                "Job %s is on record but was not announced; an idle worker will find it: %s", job_id, error
            )
