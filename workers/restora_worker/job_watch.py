"""The watchdog's care of the running job. It renews the lease for as long as the job makes progress."""

import logging
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress

from redis import RedisError

from restora.heartbeat import is_waiting_for_storage
from restora.service import indexes, presence
from restora.service.record import Queue
from restora_worker.attempt import Attempt
from restora_worker.timing import Pace, Silence

log = logging.getLogger(__name__)

RENEW_EVERY_S = 0.5
# A job that is told to stop has this long to notice. With the wait for the next renewal, that is under 2 s.
STOP_WITHIN_S = 1.25


class JobWatch:
    def __init__(self, attempt: Attempt, pace: Pace, queues: Sequence[Queue]) -> None:
        """`queues` are those that the job holds up."""
        self.attempt, self.backend, self.pace, self.queues = attempt, attempt.backend, pace, queues
        self.silence = Silence.of(attempt.job, attempt.backend.settings.stall_s)
        self.beats, self.running_s, self.unrenewed_s, self.overdue_s = 0, 0.0, 0.0, 0.0

    def tick(self, seconds: float, cpu_s: float) -> str | None:
        """Account for the time since the last tick. Return a reason if only a new process can end the job."""
        attempt = self.attempt
        self.silence.file_bytes = attempt.file_bytes
        if attempt.beats != self.beats or is_waiting_for_storage():
            self.beats = attempt.beats
            self.silence.end()
        else:
            self.silence.extend(seconds, cpu_s)
        if self.silence.is_stuck:
            self._abandon()
            return f"job {attempt.job.id} makes no progress"
        if attempt.must_stop:
            self.overdue_s += seconds * attempt.is_processing
            if self.overdue_s >= STOP_WITHIN_S:
                with suppress(RedisError):
                    self.backend.jobs.release(attempt.job)
                return f"job {attempt.job.id} is in a call that cannot be interrupted"
        self.running_s += seconds * attempt.room.available.is_set()
        self.unrenewed_s += seconds
        if self.unrenewed_s >= RENEW_EVERY_S and not attempt.lost:
            self.unrenewed_s = 0
            try:
                attempt.lost = self._give_way() or not self.backend.jobs.renew(attempt.job, attempt.progress)
            except RedisError as error:
                log.warning("The lease of job %s was not renewed: %s", attempt.job.id, error)
        return None

    def _give_way(self) -> bool:
        """Move a quick job to the long queue, if it has outrun its estimate while other quick jobs wait."""
        attempt, job, redis = self.attempt, self.attempt.job, self.backend.redis
        if (
            job.size != "quick"
            or not attempt.is_processing
            or self.running_s < self.pace.limit_s(attempt.work_s)
        ):
            return False
        waiting = any(redis.exists(indexes.queued_key(*queue)) for queue in self.queues)
        if not waiting or (job.task, "long") not in presence.served(redis):
            return False
        log.warning(
            "Job %s has outrun its estimate, and moves to the long queue", job.id, extra={"job": job.id}
        )
        self.backend.jobs.make_long(job, self.running_s / max(attempt.progress, 0.01))
        self.backend.announce(job.task, "long")
        return True

    def _abandon(self) -> None:
        job, frame = self.attempt.job, sys._current_frames()[threading.main_thread().ident or 0]
        log.error(
            "Job %s is stuck in:\n%s",
            job.id,
            "".join(traceback.format_stack(frame, 8)),
            extra={"job": job.id},
        )
        with suppress(RedisError):  # Without Redis, the lease lapses.
            if self.backend.jobs.abandon(job, "The last one made no progress."):
                self.backend.announce(job.task, job.size)
