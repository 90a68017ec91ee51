"""Prometheus metrics for the whole service."""

from collections.abc import Iterator
from itertools import accumulate, product
from typing import cast, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from redis import Redis

from restora.service import indexes, presence, stats
from restora.service.connection import now
from restora.service.record import Size
from restora.tasks.registry import TASKS


class ServiceCollector(Collector):
    def __init__(self, redis: Redis) -> None:
        self.redis = redis

    def collect(self) -> Iterator[Metric]:
        yield from self._queues()
        yield GaugeMetricFamily("restora_workers", "Warmed-up workers.", len(presence.alive(self.redis)))
        yield GaugeMetricFamily(
            "restora_jobs_running", "Jobs that a worker holds.", self.redis.zcard(indexes.LEASES)
        )
        yield from _ended(stats.read(self.redis))

    def _queues(self) -> Iterator[Metric]:
        depth = GaugeMetricFamily("restora_queue_depth", "Queued jobs.", labels=["task", "queue"])
        age = GaugeMetricFamily(
            "restora_queue_age_seconds", "The oldest queued job's age.", labels=["task", "queue"]
        )
        workers = GaugeMetricFamily(
            "restora_queue_workers", "Workers that serve a queue.", labels=["task", "queue"]
        )
        time, alive = now(self.redis), presence.alive(self.redis)
        for queue in product(TASKS, get_args(Size)):
            oldest = cast(
                list[tuple[str, float]],
                self.redis.zrange(indexes.queued_by_age_key(*queue), 0, 0, withscores=True),
            )
            depth.add_metric(queue, self.redis.zcard(indexes.queued_key(*queue)))
            age.add_metric(queue, max(time - oldest[0][1], 0) if oldest else 0)
            workers.add_metric(queue, sum(queue in worker.queues for worker in alive))
        yield from (depth, age, workers)


def _ended(counted: stats.Stats) -> Iterator[Metric]:
    ended = CounterMetricFamily("restora_jobs_ended", "Jobs that ended.", labels=["task", "status", "code"])
    for labels, count in ({(task, "succeeded", ""): 0.0 for task in TASKS} | counted.ended).items():
        ended.add_metric(labels, count)
    retried = CounterMetricFamily(
        "restora_jobs_retried", "Jobs queued again as their worker died.", labels=["task"]
    )
    for task in TASKS:
        retried.add_metric([task], counted.retried.get((task,), 0))
    times = HistogramMetricFamily(
        "restora_job_seconds", "The stages of jobs that succeeded.", labels=["task", "stage"]
    )
    for labels, total in counted.seconds.items():
        counts = accumulate(counted.within.get((*labels, str(bound)), 0) for bound in stats.BOUNDS_S)
        times.add_metric(labels, list(zip(map(floatToGoString, stats.BOUNDS_S), counts, strict=True)), total)
    yield from (ended, retried, times)
