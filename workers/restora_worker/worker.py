"""A process that holds the models and takes one job at a time."""

import logging
import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress

import torch
from celery import signals
from redis import RedisError

from restora.errors import SetupError
from restora.model_store import ModelStore
from restora.pipeline.work import runner_of
from restora.restore.models import Model, load_model, pick_device
from restora.service import presence
from restora.service.backend import Backend
from restora.service.queue import RUN_JOB, queue_name
from restora.service.record import ModelUsed
from restora.service.settings import Settings
from restora.tasks import TASKS
from restora_worker.attempt import Attempt

log = logging.getLogger(__name__)

PATROL_EVERY_S = 2.0
UNANNOUNCED_S = 5.0  # A job that waits this long beside an idle worker has lost its message.
ANNOUNCE_AT_ONCE = 32


class Worker:
    def __init__(self, settings: Settings, tasks: Sequence[str]) -> None:
        if unknown := [name for name in tasks if name not in TASKS]:
            raise SetupError(f"There is no task named {unknown[0]}. The tasks are: {', '.join(TASKS)}.")
        self.backend = Backend(settings)
        if settings.threads:
            torch.set_num_threads(settings.threads)
        torch.set_flush_denormal(True)
        torch.backends.cudnn.allow_tf32 = False  # So that a GPU gives what the CPU does.
        store, device = ModelStore(settings.model_dir), pick_device(settings.device)
        self.models = {name: load_model(store, name, device) for name in tasks}
        for name, model in self.models.items():
            runner_of(TASKS[name]).warm_up(model)
        self.info = presence.WorkerInfo(id=uuid.uuid4().hex, models=[_used(m) for m in self.models.values()])
        self.stopping, self.busy = threading.Event(), False

    def serve(self) -> None:
        """Take jobs until SIGTERM or Ctrl-C; a job that is running then goes back to the queue."""
        patrol = threading.Thread(target=self._patrol, daemon=True)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # Keeps Celery from replacing ours.
        signals.worker_ready.connect(lambda **_: patrol.start(), weak=False)
        signals.worker_shutting_down.connect(lambda **_: self.stopping.set(), weak=False)

        def run_job(task: str, job_id: str) -> None:
            self._run(task, job_id)

        self.backend.celery.task(run_job, name=RUN_JOB)
        # The solo pool runs jobs in this process: torch's threads and CUDA do not survive a fork.
        worker = self.backend.celery.Worker(
            hostname=f"restora@{self.info.id}",
            pool_cls="solo",
            concurrency=1,
            queues=[queue_name(task) for task in self.models],
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        try:
            worker.start()
        finally:
            self.stopping.set()
            if patrol.is_alive():
                patrol.join()

    def _run(self, task: str, job_id: str) -> None:
        if job := self.backend.jobs.claim(job_id, _used(self.models[task])):
            self.busy = True
            log.info("Job %s (%s) started, attempt %d", job.id, task, job.attempts)
            try:
                Attempt(self.backend, job, self.models[task], self.stopping).run()
            finally:
                self.busy = False

    def _patrol(self) -> None:
        """Say that this worker is alive, and find jobs that lost their worker or their message."""
        backend = self.backend
        while not self.stopping.is_set():
            try:
                presence.report(backend.redis, self.info)
                for job in backend.jobs.reap():
                    log.warning("Job %s lost its worker and is queued again", job.id)
                    backend.announce(job.task, job.id)
                for task in self.models:
                    if not self.busy and not backend.redis.exists(queue_name(task)):
                        for job_id in backend.jobs.oldest_queued(task, ANNOUNCE_AT_ONCE, UNANNOUNCED_S):
                            backend.announce(task, job_id)
            except RedisError as error:
                log.warning("Redis does not answer: %s", error)
            self.stopping.wait(PATROL_EVERY_S)
        with suppress(RedisError):
            presence.withdraw(backend.redis, self.info)


def _used(model: Model) -> ModelUsed:
    return ModelUsed(name=model.entry.name, version=model.entry.version, device=str(model.device))
