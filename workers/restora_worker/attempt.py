"""One attempt at one job."""

import logging
import tempfile
import threading
from pathlib import Path

from redis import RedisError

from restora.errors import RestoraError
from restora.pipeline.work import Product, Work, runner_of
from restora.restore.models import Model
from restora.service.backend import Backend
from restora.service.record import Ending, JobError, JobRecord, StoredFile
from restora.tasks import TASKS

log = logging.getLogger(__name__)

REPORT_EVERY_S = 0.5


class Interrupted(Exception):
    """The worker is stopping, or the job's lease has gone to another."""


class Attempt:
    def __init__(self, backend: Backend, job: JobRecord, model: Model, stopping: threading.Event) -> None:
        self.backend, self.job, self.model, self.stopping = backend, job, model, stopping
        self.prefix = f"jobs/{job.id}/{job.lease}"  # Each attempt has its own, so a stale one spoils nothing.
        self.progress, self.lost = 0.0, False

    def run(self) -> None:
        over = threading.Event()
        threading.Thread(target=self._keep_lease, args=(over,), daemon=True).start()
        try:
            ending = self._ending()
            if not self.backend.jobs.finish(self.job, ending):
                self.backend.storage.remove(self.prefix)
        except Interrupted:
            if self.backend.jobs.release(self.job):
                self.backend.announce(self.job.task, self.job.id)
        finally:
            over.set()

    def _ending(self) -> Ending:
        try:
            return self._work()
        except Interrupted:
            raise
        except RestoraError as error:
            return Ending(error=JobError.of(error))
        except Exception as error:
            log.exception("Job %s failed", self.job.id)
            message = f"The worker failed with {type(error).__name__}. Its log has more, under the job's id."
            retryable = isinstance(error, OSError | MemoryError)
            return Ending(error=JobError(code=RestoraError.code, message=message, retryable=retryable))

    def _work(self) -> Ending:
        task = TASKS[self.job.task]
        with tempfile.TemporaryDirectory(prefix="restora-") as folder:
            work = Work(
                params=task.params.model_validate(self.job.params),
                uploads=self.backend.inputs_of(self.job),
                model=self.model,
                limits=self.backend.settings,
                folder=Path(folder),
                progress=self._on_progress,
            )
            outcome = runner_of(task).run(work)
            return Ending(
                result=self._store(outcome.result),
                artifacts={name: self._store(product) for name, product in outcome.artifacts.items()},
                metrics=outcome.metrics,
                output=outcome.output,
                warnings=outcome.warnings,
            )

    def _store(self, product: Product) -> StoredFile:
        key = f"{self.prefix}/{product.path.name}"
        with product.path.open("rb") as file:
            self.backend.storage.save(key, file)
        return StoredFile(key=key, media_type=product.media_type)

    def _on_progress(self, share: float) -> None:
        if self.lost or self.stopping.is_set():
            raise Interrupted
        self.progress = round(share, 3)

    def _keep_lease(self, over: threading.Event) -> None:
        while not self.lost and not over.wait(REPORT_EVERY_S):
            try:
                self.lost = not self.backend.jobs.renew(self.job, self.progress)
            except RedisError as error:
                log.warning("The lease of job %s was not renewed: %s", self.job.id, error)
