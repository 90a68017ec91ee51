"""One attempt at one job."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from restora.compute.models import Model
from restora.engine.outcome import Outcome, OutputFile
from restora.engine.request import Destination, StepRequest
from restora.engine.runner import Engine
from restora.errors import DeviceLostError, DiskFullError, ExistsError, RestoraError, StorageError
from restora.heartbeat import listening, waiting_for_storage
from restora.job import JobError, ModelUsed
from restora.service.backend import Backend
from restora.service.record import JobRecord, JobResult, StoredFile
from restora.service.s3 import WRITER_METADATA_KEY, Address
from restora.tasks.registry import TASKS
from restora_worker.checkpoints import StoredCheckpoints
from restora_worker.galleries import GalleryCache
from restora_worker.read_ahead import Reading
from restora_worker.room import DiskRoom, is_disk_full

log = logging.getLogger(__name__)

RETRY_EVERY_S = 0.5
STORAGE_PAUSE_S = 5
ROOM_PATIENCE_S = 60  # A job that has paused for this long gives up its own files, and waits in its queue.
GALLERY_IMAGE_S = 0.002  # A worker indexes a gallery when a job first uses it.


class Interrupted(Exception):
    """The worker is stopping, or the job was cancelled, or its lease has gone to another."""


def model_used(*models: Model) -> ModelUsed:
    """The names of a chain's models are joined with a plus, and so are their versions."""
    return ModelUsed(
        name="+".join(model.entry.name for model in models),
        version="+".join(model.entry.version for model in models),
        device=str(models[0].device),
    )


class Attempt:
    def __init__(
        self,
        backend: Backend,
        job: JobRecord,
        engine: Engine,
        galleries: GalleryCache,
        room: DiskRoom,
        stopping: threading.Event,
        reading: Reading | None = None,
    ) -> None:
        self.backend, self.job, self.room, self.stopping = backend, job, room, stopping
        self.engine, self.galleries, self.reading = engine, galleries, reading
        # Each attempt has its own folder, so a stale attempt cannot overwrite a newer one's files.
        self.folder = f"{job.folder}/{job.lease}"
        self.stages_s: dict[str, float] = {}
        # The watchdog's thread reads these, and sets `lost`.
        self.progress, self.beats, self.is_processing, self.lost = 0.0, 0, False, False
        self.file_bytes = 0
        self.work_s = job.work_s or TASKS[job.task].cost.quick_s  # Earlier releases stored no estimate.

    @property
    def must_stop(self) -> bool:
        return self.lost or self.stopping.is_set()

    def run(self) -> None:
        jobs, job = self.backend.jobs, self.job
        try:
            ending = self._run_to_result()
            if ending.error:
                self._discard()
            self._finish(ending)
        except DeviceLostError:
            log.exception("Job %s met a fatal GPU error", job.id)
            self._requeued(jobs.abandon(self.job, "The last one ended in a fatal GPU error."))
        except DiskFullError:
            log.warning("Job %s goes back to its queue, because the disk is full", job.id)
            self._discard()
            self.backend.storage.release(job.folder)
            # If there is room without the job's own files, it may be too large ever to fit.
            counts = self.room.check(probe=True)
            error = JobError.of(DiskFullError())
            self._requeued(jobs.abandon(self.job, error) if counts else jobs.release(job), at_back=counts)
        except StorageError as error:
            log.warning("Job %s goes back to its queue: %r", job.id, error.__cause__)
            with waiting_for_storage():
                self.stopping.wait(STORAGE_PAUSE_S)
            # The fault may lie with this job's object alone, so other jobs go first.
            self._requeued(jobs.release(job), at_back=True)
        except (Interrupted, RedisError):
            self._requeued(jobs.release(job))
        finally:
            self.backend.storage.release(job.folder)

    def _requeued(self, was_held: bool, at_back: bool = False) -> None:
        if was_held:
            if at_back:
                self.backend.jobs.move_to_back(self.job.id, self.job.task, self.job.size)
            self.backend.announce(self.job.task, self.job.size)
        self._discard()

    def _discard(self) -> None:
        with suppress(RestoraError):  # If this fails, a later sweep removes the folder.
            self.backend.storage.remove(self.folder)

    def _finish(self, ending: JobResult) -> None:
        """Record the result, retrying while Redis is down.

        The attempt's folder is kept even if Redis refuses, because an earlier try may have succeeded unseen.
        """
        while True:
            try:
                if self.backend.jobs.finish(self.job, ending, self.stages_s):
                    ended = f"failed: {ending.error.code}" if ending.error else "succeeded"
                    log.info("Job %s %s", self.job.id, ended, extra={"seconds": self.stages_s})
                return
            except RedisError as error:
                log.warning("Job %s is done, but Redis does not answer: %s", self.job.id, error)
                self.beats += 1
                if self.stopping.wait(RETRY_EVERY_S):
                    return

    def _run_to_result(self) -> JobResult:
        self.is_processing = True
        try:
            with listening(self._on_heartbeat):
                return self._process()
        except (Interrupted, RedisError, StorageError, DeviceLostError):
            raise
        except Exception as error:
            if self.must_stop:  # A library may have put its own error in the place of `Interrupted`.
                raise Interrupted from error
            # Encoders do not always say why they could not write.
            if is_disk_full(error) or not self.room.check():
                raise DiskFullError from error
            if isinstance(error, RestoraError):
                return JobResult(error=JobError.of(error))
            log.exception("Job %s failed", self.job.id)
            message = f"The worker failed with {type(error).__name__}. Its log has more, under the job's id."
            retryable = isinstance(error, OSError | MemoryError)
            return JobResult(error=JobError(code=RestoraError.code, message=message, retryable=retryable))
        finally:
            self.is_processing = False

    def _process(self) -> JobResult:
        task, storage = TASKS[self.job.task].for_files(self.job.inputs), self.backend.storage
        params = task.params.model_validate(self.job.params)
        with self._stage("fetch"):
            # This comes first, so that no file arrives after the job has failed and released its folder.
            source = self.reading.result() if self.reading else None
            name = task.model_name(params)
            model = self.engine.model(task, name) if name else None
            used, gallery = model and model_used(model), None
            if name := task.gallery_name(params):
                record = self.backend.galleries.get(self.job.owner, name, self.job.gallery_version)
                self.work_s += GALLERY_IMAGE_S * record.size
                gallery, device = self.galleries.fetch(record), str(self.engine.runtime.device)
                used = ModelUsed(name=f"gallery {record.name}", version=record.version, device=device)
            self.job = self.job.model_copy(update={"model": used})
            self._on_progress(0)
            request = StepRequest(task, params, self.backend.inputs_of(self.job), gallery)
            fetched = (upload for group in request.uploads.values() for upload in group if not upload.remote)
            self.file_bytes = sum(upload.path.stat().st_size for upload in fetched)
            storage.path(self.folder).mkdir(parents=True)
        checkpoints = StoredCheckpoints(storage, self.job.checkpoints, self.folder, self._on_checkpoint)
        with self._stage("restore"):
            destination = Destination(storage.path(self.folder), checkpoints, self._on_progress)
            outcome = self.engine.run([request], destination, [model], source)
        if outcome.models:
            self.job = self.job.model_copy(update={"model": model_used(*outcome.models)})
        with self._stage("store"):
            return self._store(outcome, params.output_url, params.overwrite)

    def _store(self, outcome: Outcome, output_url: str | None, overwrite: bool) -> JobResult:
        result = self._stored(outcome.result)
        if output_url:
            etag = self._put_output(outcome.result, Address.of(output_url), overwrite)
            result = StoredFile(key=output_url, media_type=result.media_type, etag=etag)
            outcome.result.path.unlink()
        self.backend.storage.commit_folder(self.folder, within=self.job.folder)
        return JobResult(
            result=result,
            artifacts={name: self._stored(file) for name, file in outcome.artifacts.items()},
            metrics=outcome.metrics,
            output=outcome.output,
            warnings=outcome.warnings,
        )

    def _put_output(self, result: OutputFile, address: Address, overwrite: bool) -> str | None:
        """Upload the result to the caller's bucket, and return its ETag.

        An existing object is accepted if this job wrote it, in an earlier attempt or before a lost response.
        """
        s3 = self.backend.s3
        labels = {"ContentType": result.media_type, "Metadata": {WRITER_METADATA_KEY: self.job.id}}
        if overwrite or not s3.find(address):  # Some servers ignore the condition that `put` sets.
            with suppress(ExistsError):
                return s3.put(result.path, address, overwrite, self._check_lease, **labels)
        if not (found := s3.find(address)) or found.writer != self.job.id:
            raise ExistsError(str(address))
        return found.address.etag

    def _stored(self, file: OutputFile) -> StoredFile:
        return StoredFile(key=f"{self.folder}/{file.path.name}", media_type=file.media_type)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.stages_s[name] = round(time.monotonic() - started, 4)

    def _on_progress(self, share: float) -> None:
        self.progress = max(round(share, 3), self.progress)
        self._on_heartbeat()

    def _on_heartbeat(self) -> None:
        """Show the watchdog that the job advances. Stop if it must, and pause while the disk is nearly full."""
        started = time.monotonic()
        while not self.must_stop:
            self.beats += 1
            if self.room.available.wait(0.1):
                return
            if time.monotonic() > started + ROOM_PATIENCE_S:
                raise DiskFullError
        raise Interrupted

    def _on_checkpoint(self, name: str, is_new: bool) -> None:
        # Only a new checkpoint resets the attempts. Otherwise a job that crashes after one would never end.
        if not is_new:
            self._check_lease()
        elif not self.backend.jobs.note_checkpoint(self.job):
            raise Interrupted
        log.info("Job %s reached the checkpoint %s", self.job.id, name, extra={"checkpoint": name})

    def _check_lease(self) -> None:
        if self.stopping.is_set() or not self.backend.jobs.renew(self.job, self.progress):
            raise Interrupted
