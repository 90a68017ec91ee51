"""What a worker does beside its jobs: say that it is alive, check that it still hears, and find stray jobs."""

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
from restora.service.record import Size

log = logging.getLogger(__name__)

PING = "restora.ping"
EVERY_S = 1.0
PING_AFTER_S, UNREADY_S, DEAF_S = 3.0, 8.0, 15.0  # Of hearing nothing, while idle and while Redis answers.
DEAF_EXIT = 3


class Patrol(threading.Thread):
    def __init__(
        self,
        backend: Backend,
        info: presence.WorkerInfo,
        queues: list[tuple[str, Size]],
        stopping: threading.Event,
    ) -> None:
        super().__init__(daemon=True)
        self.backend, self.info, self.queues, self.stopping = backend, info, queues, stopping
        self.own_queue = f"restora.worker.{info.id}"
        self.busy, self.heard_at = False, time.monotonic()

    def heard(self) -> None:
        self.heard_at = time.monotonic()

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                self._check_hearing()
                self._find_strays()
            except (RedisError, OperationalError) as error:
                log.warning("Redis does not answer: %s", error)
                self.heard()  # A restart would not help.
            self.stopping.wait(EVERY_S)
        with suppress(RedisError):
            presence.withdraw(self.backend.redis, self.info)

    def _check_hearing(self) -> None:
        """After a broker's reset, Celery can stay up and yet take nothing. A message to ourselves shows that."""
        redis, silence = self.backend.redis, 0 if self.busy else time.monotonic() - self.heard_at
        (presence.report if silence < UNREADY_S else presence.withdraw)(redis, self.info)
        if silence < UNREADY_S and (health_file := self.backend.settings.health_file):
            with suppress(OSError):
                health_file.touch()
        if silence > DEAF_S:
            log.error(
                "This worker has taken no message for %.0f s, and ends so that it can be restarted", silence
            )
            os._exit(DEAF_EXIT)
        if silence > PING_AFTER_S:
            self.backend.celery.send_task(PING, queue=self.own_queue)
        for key in (self.own_queue, f"_kombu.binding.{self.own_queue}"):  # Else a killed worker's would stay.
            redis.expire(key, 60)

    def _find_strays(self) -> None:
        for job in self.backend.jobs.reap():
            log.warning("Job %s lost its worker and is queued again", job.id, extra={"job": job.id})
            self.backend.announce(job.task, job.size)
        for task, size in self.queues:  # A job that waits beside an idle worker has lost its message.
            if not self.busy and not self.backend.redis.exists(queue_name(task, size)):
                for _ in range(min(self.backend.redis.zcard(indexes.queued_key(task, size)), 32)):
                    self.backend.announce(task, size)
