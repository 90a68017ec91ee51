"""A worker's background thread. It watches the running job, reports readiness and recovers lost jobs.

The process's other processor time counts as the job's. That includes reading the next job ahead, which is brief.
"""

import logging
import os
import threading
import time
from contextlib import suppress

from kombu.exceptions import OperationalError
from redis import RedisError

from restora.service import indexes, presence
from restora.service.backend import Backend
from restora.service.queue import queue_name
from restora_worker.job_watch import JobWatch
from restora_worker.process import lower_priority, pulse, replace_process
from restora_worker.room import DiskRoom

log = logging.getLogger(__name__)

PING = "restora.ping"
TICK_S, CHECK_EVERY_S = 0.125, 1.0
# A longer pause between two ticks means that the whole process was held up, which is not the job's doing.
LONGEST_TICK_S = 1.0
# These are seconds without a message, counted while the worker is idle and Redis answers.
PING_AFTER_S, UNREADY_AFTER_S, EXIT_AFTER_S = 3.0, 8.0, 15.0
STALLED_EXIT = 3


class Watchdog(threading.Thread):
    def __init__(
        self,
        backend: Backend,
        info: presence.WorkerInfo,
        room: DiskRoom,
        stopping: threading.Event,
        pulse_fd: int | None,
    ) -> None:
        super().__init__(daemon=True)
        self.backend, self.info, self.room, self.stopping = backend, info, room, stopping
        self.reported, self.pulse_fd = info, pulse_fd
        self.own_queue = f"restora.worker.{info.id}"
        self.busy, self.last_message_at = False, time.monotonic()
        self.job: JobWatch | None = None

    def note_message(self) -> None:
        self.last_message_at = time.monotonic()

    def run(self) -> None:
        if {size for _, size in self.info.queues} == {"long"} and not self.info.express_tasks:
            lower_priority(self.backend.settings.long_niceness)
        checked_at, then, used_then = 0.0, time.monotonic(), _others_cpu_s()
        while self.job or not self.stopping.is_set():
            now, used = time.monotonic(), _others_cpu_s()
            try:
                job, seconds = self.job, min(now - then, LONGEST_TICK_S)
                if job and (reason := job.tick(seconds, used - used_then)):
                    self._replace(reason)
                self.room.check()
                if now > checked_at + CHECK_EVERY_S and not self.stopping.is_set():
                    checked_at = now
                    self._check()
            except Exception:
                log.exception("A check failed")
            then, used_then = now, used
            pulse(self.pulse_fd)
            time.sleep(TICK_S)
        self._withdraw()

    def _check(self) -> None:
        # The broker may share this disk. The room that it has reserved is kept for deleting jobs.
        if self.room.exhausted:
            self.note_message()
            return
        try:
            self._check_consumer()
            self._recover_jobs()
        except (RedisError, OperationalError) as error:
            log.warning("Redis does not answer: %s", error)
            self.note_message()  # Restarting the worker would not help while Redis is down.

    def _check_consumer(self) -> None:
        """Ping this worker through its own queue, and exit if nothing arrives.

        After the broker is reset, Celery can keep running but stop consuming messages.
        """
        redis, idle_s = self.backend.redis, 0 if self.busy else time.monotonic() - self.last_message_at
        if idle_s < UNREADY_AFTER_S:
            self._report()
        else:
            presence.withdraw(redis, self.reported)
        if idle_s > EXIT_AFTER_S:
            log.error(
                "This worker has taken no message for %.0f s, and ends so that it can be restarted", idle_s
            )
            os._exit(STALLED_EXIT)
        if idle_s > PING_AFTER_S:
            self.backend.celery.send_task(PING, queue=self.own_queue)
        # The keys expire, so that a killed worker leaves none behind.
        for key in (self.own_queue, f"_kombu.binding.{self.own_queue}"):
            redis.expire(key, 60)

    def _report(self) -> None:
        has_room = self.room.available.is_set()
        info = self.info if has_room else self.info.model_copy(update={"queues": [], "express_tasks": []})
        presence.report(self.backend.redis, info)
        if info != self.reported:
            presence.withdraw(self.backend.redis, self.reported)
            self.reported = info
            log.warning("The disk has room again" if has_room else "The disk is nearly full, so jobs wait")
        if health_file := self.backend.settings.health_file:
            with suppress(OSError):
                health_file.touch()

    def _recover_jobs(self) -> None:
        for job in self.backend.jobs.reap():
            log.warning("Job %s lost its worker and is queued again", job.id, extra={"job": job.id})
            self.backend.announce(job.task, job.size)
        # If a job is queued while this worker is idle, the job's message was lost.
        for task, size in self.reported.queues:
            if not self.busy and not self.backend.redis.exists(queue_name(task, size)):
                for _ in range(min(self.backend.redis.zcard(indexes.queued_key(task, size)), 32)):
                    self.backend.announce(task, size)

    def _replace(self, reason: str) -> None:
        self._withdraw()
        if self.stopping.is_set():
            os._exit(0)
        log.warning("This worker starts afresh, because %s", reason)
        replace_process(supervised=self.pulse_fd is not None)

    def _withdraw(self) -> None:
        with suppress(RedisError):
            presence.withdraw(self.backend.redis, self.reported)


def _others_cpu_s() -> float:
    return time.process_time() - time.thread_time()
