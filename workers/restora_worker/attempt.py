"""One attempt at one job."""

import errno
import logging
import threading
import time

from redis import RedisError

from restora.errors import DiskFullError, RestoraError
from restora.pipeline.work import Product, Work, run_within_memory, runner_of
from restora.service.backend import Backend
from restora.service.record import Ending, JobError, JobRecord, StoredFile
from restora.tasks import TASKS
from restora_worker.shelf import Shelf

log = logging.getLogger(__name__)

REPORT_EVERY_S = 0.5
RESERVE_SHARE = 0.25  # Of `min_free_bytes`. Work stops there, so that the broker can still write.


class Interrupted(Exception):
    """The worker is stopping, or the job was cancelled, or its lease has gone to another."""


class Attempt:
    def __init__(self, backend: Backend, job: JobRecord, shelf: Shelf, stopping: threading.Event) -> None:
        self.backend, self.job, self.shelf, self.stopping = backend, job, shelf, stopping
        self.folder = f"{job.folder}/{job.lease}"  # Each attempt has its own, so a stale one spoils nothing.
        self.progress, self.lost, self.checked_at = 0.0, False, 0.0

    def run(self) -> None:
        over = threading.Event()
        threading.Thread(target=self._keep_lease, args=(over,), daemon=True).start()
        try:
            ending = self._ending()
            if ending.error:
                self.backend.storage.remove(self.folder)
            self._finish(ending)
        except (Interrupted, RedisError):
            self.backend.storage.remove(self.folder)
            if self.backend.jobs.release(self.job):
                self.backend.announce(self.job.task, self.job.size)
        finally:
            over.set()

    def _finish(self, ending: Ending) -> None:
        """Outlast a broker's restart. The folder stays whatever the answer: it may have been lost on its way."""
        while True:
            try:
                if self.backend.jobs.finish(self.job, ending):
                    log.info("Job %s %s", self.job.id, "failed" if ending.error else "succeeded")
                return
            except RedisError as error:
                log.warning("Job %s is done, but Redis does not answer: %s", self.job.id, error)
                if self.stopping.wait(REPORT_EVERY_S):
                    return

    def _ending(self) -> Ending:
        try:
            return self._work()
        except (Interrupted, RedisError):
            raise
        except RestoraError as error:
            return Ending(error=JobError.of(error))
        except Exception as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                return Ending(error=JobError.of(DiskFullError()))
            log.exception("Job %s failed", self.job.id)
            message = f"The worker failed with {type(error).__name__}. Its log has more, under the job's id."
            retryable = isinstance(error, OSError | MemoryError)
            return Ending(error=JobError(code=RestoraError.code, message=message, retryable=retryable))

    def _work(self) -> Ending:
        task, folder = TASKS[self.job.task], self.backend.storage.path(self.folder)
        model, gallery, used = self.shelf.take(self.job)
        self.job = self.job.model_copy(update={"model": used})
        self._on_progress(0)
        folder.mkdir()
        work = Work(
            params=task.params.model_validate(self.job.params),
            uploads=self.backend.inputs_of(self.job),
            model=model,
            limits=self.backend.settings,
            folder=folder,
            progress=self._on_progress,
            gallery=gallery,
        )
        outcome = run_within_memory(runner_of(task), work)
        self.backend.storage.settle(self.folder)
        return Ending(
            result=self._stored(outcome.result),
            artifacts={name: self._stored(product) for name, product in outcome.artifacts.items()},
            metrics=outcome.metrics,
            output=outcome.output,
            warnings=outcome.warnings,
        )

    def _stored(self, product: Product) -> StoredFile:
        return StoredFile(key=f"{self.folder}/{product.path.name}", media_type=product.media_type)

    def _on_progress(self, share: float) -> None:
        if self.lost or self.stopping.is_set():
            raise Interrupted
        self.progress = round(share, 3)
        if time.monotonic() > self.checked_at + REPORT_EVERY_S:
            self.checked_at = time.monotonic()
            self.backend.storage.check_room(int(RESERVE_SHARE * self.backend.settings.min_free_bytes))

    def _keep_lease(self, over: threading.Event) -> None:
        while not self.lost and not over.wait(REPORT_EVERY_S):
            try:
                self.lost = not self.backend.jobs.renew(self.job, self.progress)
            except RedisError as error:
                log.warning("The lease of job %s was not renewed: %s", self.job.id, error)
