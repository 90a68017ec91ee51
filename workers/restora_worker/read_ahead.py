"""Fetches and decodes the job that is likely to come next, while the current one is computed.

That job stays in its queue, so an idle worker can still start it. A wrong guess costs only the reading.
"""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress

from redis import RedisError

from restora.engine.frames import Frames
from restora.engine.image_driver import read_source
from restora.engine.request import StepRequest
from restora.media.image.picture import Picture
from restora.service import indexes
from restora.service.backend import Backend
from restora.service.record import JobRecord, Queue
from restora.service.turns import Turns
from restora.tasks.registry import TASKS

log = logging.getLogger(__name__)

MAX_MEGAPIXELS = 26  # This bounds the extra memory, and covers the usual photos of phones and cameras.
CHECK_EVERY_S = 1
MARK_S = 600  # For this long, no other worker reads the same job ahead.

# None means that the reading failed. The job then reads its own files, and reports any error itself.
Reading = Future[Frames[Picture] | None]


class ReadAhead(threading.Thread):
    def __init__(self, backend: Backend, turns: Turns) -> None:
        super().__init__(daemon=True)
        self.backend, self.turns = backend, turns
        self.lock, self.job_started = threading.Lock(), threading.Event()
        self.current_id, self.queues = "", list[Queue]()
        self.held: tuple[JobRecord, Reading] | None = None

    def begin(self, job: JobRecord, queues: Sequence[Queue]) -> Reading | None:
        """Return the reading of `job`, if there is one, and start on the next job in `queues`."""
        with self.lock:
            self.current_id, reading = job.id, None
            # A file that crashes its decoder ends the current attempt too, which no job must suffer twice.
            self.queues = list(queues) if job.size == "quick" and job.attempts == 1 else []
            if self.held and self.held[0].id == job.id:
                reading, self.held = self.held[1], None
        self.job_started.set()
        return reading

    def run(self) -> None:
        while True:
            if started := self.job_started.wait(CHECK_EVERY_S if self.held else None):
                self.job_started.clear()
            with suppress(RedisError):
                self._drop_if_gone()
                if started and not self.held and (job := self._choose()):
                    self._hold(job)

    def _drop_if_gone(self) -> None:
        """Keep nothing of a job that was deleted, or that another worker has taken."""
        if (held := self.held) and self.backend.jobs.position(held[0]) is None:
            with self.lock:
                if self.held is held:
                    self.held = None
                    self.backend.storage.release(held[0].folder)

    def _choose(self) -> JobRecord | None:
        for front in self.turns.fronts_in_order(self.queues).values():
            for job_id in front:
                if self.backend.redis.set(indexes.read_ahead_key(job_id), 1, nx=True, ex=MARK_S):
                    with suppress(ValueError):  # The worker that claims a damaged record reports it.
                        job = self.backend.jobs.get(job_id)
                        is_photo = job and job.status == "queued" and "video" not in job.inputs
                        return job if job and is_photo and job.megapixels <= MAX_MEGAPIXELS else None
        return None

    def _hold(self, job: JobRecord) -> None:
        reading: Reading = Future()
        with self.lock:
            if job.id == self.current_id:
                return
            self.held = job, reading
        try:
            task = TASKS[job.task].for_files(job.inputs)
            request = StepRequest(task, task.params.model_validate(job.params), self.backend.inputs_of(job))
            reading.set_result(read_source(request, request.params, self.backend.settings))
            log.info("Job %s was read ahead", job.id, extra={"job": job.id})
        except Exception:
            reading.set_result(None)
