"""Which warmed-up workers are alive."""

from typing import cast

from pydantic import BaseModel
from redis import Redis

from restora.job import ModelUsed
from restora.service.connection import now
from restora.service.jobs import LEASE_S
from restora.service.record import Queue

WORKERS = "restora:workers"  # Workers as JSON, scored by when they count as gone.


class WorkerInfo(BaseModel):
    id: str
    models: list[ModelUsed]
    queues: list[Queue] = []  # Those from which it takes jobs now.
    express_tasks: list[str] = []


def report(redis: Redis, worker: WorkerInfo) -> None:
    time = now(redis)
    redis.zremrangebyscore(WORKERS, "-inf", time)
    redis.zadd(WORKERS, {worker.model_dump_json(): time + LEASE_S})


def withdraw(redis: Redis, worker: WorkerInfo) -> None:
    redis.zrem(WORKERS, worker.model_dump_json())


def alive(redis: Redis) -> list[WorkerInfo]:
    found = cast(list[str], redis.zrangebyscore(WORKERS, now(redis), "+inf"))
    return [WorkerInfo.model_validate_json(worker) for worker in found]


def served(redis: Redis) -> set[Queue]:
    return {queue for worker in alive(redis) for queue in worker.queues}
