"""A process that holds the models and takes one job at a time."""

import logging
import os
import threading
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast, get_args

from celery import signals
from redis import RedisError

from restora.compute.devices import fatal_error
from restora.compute.models import pick_device
from restora.compute.process import tune_process
from restora.compute.runtime import Runtime
from restora.engine.runner import Engine
from restora.engine.threads import set_threads
from restora.errors import SetupError
from restora.logs import JOB
from restora.model_store import ModelStore
from restora.service import presence
from restora.service.backend import Backend
from restora.service.queue import EXPRESS, RUN_EXPRESS, RUN_JOB, queue_name
from restora.service.record import JobRecord, Queue, Size
from restora.service.settings import Settings
from restora.service.turns import Turns
from restora.tasks.registry import TASKS
from restora_worker.attempt import Attempt, model_used
from restora_worker.galleries import GalleryCache
from restora_worker.job_watch import JobWatch
from restora_worker.read_ahead import ReadAhead
from restora_worker.room import DiskRoom
from restora_worker.timing import Pace
from restora_worker.watchdog import PING, Watchdog

log = logging.getLogger(__name__)

DEVICE_LOST_EXIT = 4
WATCHDOG_JOIN_S = 5


class Worker:
    def __init__(
        self, settings: Settings, tasks: Sequence[str], sizes: Sequence[str], pulse_fd: int | None = None
    ) -> None:
        for kind, names, known in (
            ("task", tasks, list(TASKS)),
            ("queue", sizes, (*get_args(Size), EXPRESS)),
        ):
            if unknown := [name for name in names if name not in known]:
                raise SetupError(
                    f"There is no {kind} named {unknown[0]}. The {kind}s are: {', '.join(known)}."
                )
        self.backend = Backend(settings)
        self.backend.storage.check_access()
        set_threads(settings.threads)
        tune_process()
        runtime = Runtime(pick_device(settings.device), ModelStore(settings.model_dir))
        self.engine = Engine(runtime, settings, settings.segment_frames, lambda: self.backend.storage)
        self.galleries, self.stopping = GalleryCache(self.backend.galleries.files), threading.Event()
        owners = {owner.name: owner for task in tasks for owner in TASKS[task].model_owners}
        bundled = [self.engine.model(task, name) for task in owners.values() for name in task.model_names]
        held = [model_used(each) for model in bundled for each in (model, *model.companions.values())]
        self.queues = [(task, cast(Size, size)) for task in tasks for size in sizes if size != EXPRESS]
        self.express_tasks = list(tasks) if EXPRESS in sizes else []
        self.room = DiskRoom(self.backend.storage.root, settings.min_free_bytes)
        self.turns, self.pace = Turns(self.backend.jobs), Pace()
        self.read_ahead = ReadAhead(self.backend, self.turns)
        if runtime.on_gpu if settings.read_ahead is None else settings.read_ahead:
            self.read_ahead.start()
        info = presence.WorkerInfo(
            id=uuid.uuid4().hex, models=held, queues=self.queues, express_tasks=self.express_tasks
        )
        self.watchdog = Watchdog(self.backend, info, self.room, self.stopping, pulse_fd)

    def serve(self) -> None:
        """Take jobs until SIGTERM or Ctrl-C; a job that is running then goes back to the queue."""

        def run_job(task: str, size: Size) -> None:
            # The job whose turn it is need not be of the task that the message names.
            queues = [queue for queue in self.queues if queue[1] == size]
            self._run(partial(self.turns.claim, queues), queues)

        def run_express(job_id: str) -> None:
            queues: list[Queue] = [(task, "quick") for task in self.express_tasks]
            self._run(partial(self.backend.jobs.claim_job, job_id, "quick"), queues)

        def ping() -> None:
            self.watchdog.note_message()

        def start_watchdog(**_: object) -> None:
            self.watchdog.note_message()
            self.watchdog.start()

        signals.setup_logging.connect(lambda **_: None, weak=False)  # Keeps Celery from replacing ours.
        signals.worker_ready.connect(start_watchdog, weak=False)
        signals.worker_shutting_down.connect(lambda **_: self.stopping.set(), weak=False)
        self.backend.celery.task(run_job, name=RUN_JOB)
        self.backend.celery.task(run_express, name=RUN_EXPRESS)
        self.backend.celery.task(ping, name=PING)
        queues = [*self.queues, *((task, EXPRESS) for task in self.express_tasks)]
        # The solo pool runs jobs in this process: torch's threads and CUDA do not survive a fork.
        worker = self.backend.celery.Worker(
            hostname=f"restora@{self.watchdog.info.id}",
            pool_cls="solo",
            concurrency=1,
            queues=[self.watchdog.own_queue, *(queue_name(*queue) for queue in queues)],
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        try:
            worker.start()
        finally:
            self.stopping.set()
            if self.watchdog.is_alive():
                self.watchdog.join()

    def _run(self, claim: Callable[[], JobRecord | None], queues: Sequence[Queue]) -> None:
        self.watchdog.busy = True
        try:
            if not self.stopping.is_set() and self.room.check() and (job := claim()):
                self._attempt(job, queues)
        except RedisError as error:
            log.warning("Redis does not answer: %s", error)
        finally:
            JOB.set(None)
            self.watchdog.job = None
            self._exit_if_device_lost()
            self.watchdog.note_message()
            self.watchdog.busy = False

    def _attempt(self, job: JobRecord, queues: Sequence[Queue]) -> None:
        JOB.set(job.id)
        log.info("Job %s (%s) started, attempt %d", job.id, job.task, job.attempts)
        self.turns.note(job)
        reading = self.read_ahead.begin(job, queues)
        attempt = Attempt(self.backend, job, self.engine, self.galleries, self.room, self.stopping, reading)
        self.watchdog.job = watch = JobWatch(attempt, self.pace, queues)
        attempt.run()
        self.pace.note(attempt.work_s, watch.running_s)

    def _exit_if_device_lost(self) -> None:
        """Exit after a fatal GPU error, because this process would fail every job that it took."""
        if cause := fatal_error(self.engine.runtime.device):
            log.error("This worker's GPU failed (%s), and it ends so that it can be restarted", cause)
            self.stopping.set()
            # As the watchdog ends, it takes this worker off the list of ready ones.
            self.watchdog.join(WATCHDOG_JOIN_S)
            os._exit(DEVICE_LOST_EXIT)  # An orderly exit would call CUDA again, to free tensors.
