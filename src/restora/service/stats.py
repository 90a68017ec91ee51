"""Counts and times of ended jobs, summed over all workers in Redis, so that only the API need be scraped."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import cast

from redis import Redis
from redis.client import Pipeline

from restora.service.record import JobRecord

KEY = "restora:stats"
BOUNDS_S = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0, math.inf)


@dataclass
class Stats:
    ended: dict[tuple[str, ...], float] = field(default_factory=dict)  # By task, status and error code.
    retried: dict[tuple[str, ...], float] = field(default_factory=dict)  # By task.
    seconds: dict[tuple[str, ...], float] = field(default_factory=dict)  # By task and stage.
    within: dict[tuple[str, ...], float] = field(default_factory=dict)  # By task, stage and least bound.


def count(pipe: Pipeline, before: JobRecord, after: JobRecord, stages_s: Mapping[str, float]) -> None:
    """Queue the commands that count a change of a job."""
    if after.status == "queued" and before.status == "running" and after.attempts == before.attempts:
        pipe.hincrby(KEY, f"retried {after.task}")
    if before.finished or not after.finished_at:
        return
    pipe.hincrby(
        KEY, f"ended {after.task} {after.status} {after.ending.error.code if after.ending.error else ''}"
    )
    if after.status == "succeeded" and after.started_at:
        whole = {"queued": after.started_at - after.created_at, "total": after.finished_at - after.created_at}
        for stage, seconds in {**whole, **stages_s}.items():
            pipe.hincrbyfloat(KEY, f"seconds {after.task} {stage}", seconds)
            pipe.hincrby(KEY, f"within {after.task} {stage} {BOUNDS_S[bisect_left(BOUNDS_S, seconds)]}")


def read(redis: Redis) -> Stats:
    found: dict[str, dict[tuple[str, ...], float]] = defaultdict(dict)
    for name, value in cast(dict[str, str], redis.hgetall(KEY)).items():
        kind, *labels = name.split(" ")
        found[kind][tuple(labels)] = float(value)
    return Stats(**found)
