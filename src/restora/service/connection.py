"""Redis, and its clock, which all machines share."""

import math
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from redis import Redis
from redis.backoff import NoBackoff
from redis.client import Pipeline
from redis.retry import Retry

T = TypeVar("T")

TIMEOUT_S = 5
CLOCK_CACHE_S = 2

_clocks = WeakKeyDictionary[Redis, tuple[float, float]]()


def connect(url: str) -> Redis:
    """Connect without retries. If only a reply were lost, a retry would run the command twice."""
    return Redis.from_url(
        url,
        decode_responses=True,
        socket_timeout=TIMEOUT_S,
        socket_connect_timeout=TIMEOUT_S,
        retry=Retry(NoBackoff(), 0),
    )


def transaction(redis: Redis, attempt: Callable[[Pipeline], T], *watched: str) -> T:
    """Run the commands that `attempt` queues, and return its value. It runs again if a `watched` key changes."""
    return cast(T, redis.transaction(cast(Any, attempt), *watched, value_from_callable=True))


def now(redis: Redis) -> float:
    """Redis's time. It is read every `CLOCK_CACHE_S` and extrapolated in between, to save round trips."""
    read_at, then = _clocks.get(redis, (-math.inf, 0.0))
    if time.monotonic() > read_at + CLOCK_CACHE_S:
        seconds, microseconds = redis.time()
        read_at, then = _clocks[redis] = time.monotonic(), seconds + microseconds / 1e6
    return then + (time.monotonic() - read_at)
