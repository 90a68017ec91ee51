"""A row of the table: the service and its peer take turns, and each cell holds ours and then the peer's."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from benchmarks.harness import Measured, Service, serving
from benchmarks.peers import peak_of


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    seconds: tuple[float, float]
    gigabytes: tuple[float, float] | None = None
    quality: str = ""

    def __str__(self) -> str:
        ours, theirs = self.seconds
        memory = " / ".join(f"{x:.2f}" for x in self.gigabytes or ())
        cells = (
            self.work,
            self.peer,
            f"{ours:.3g} / {theirs:.3g}",
            f"{theirs / ours:.2f}",
            memory,
            self.quality,
        )
        return f"| {' | '.join(cells)} |"


@dataclass(frozen=True)
class Contest:
    ours: Measured
    seconds: tuple[float, float]  # Medians.
    gigabytes: tuple[float, float]


def contest(
    rounds: int, job: Callable[[Service], Measured], peer: Callable[..., float | None], *arguments: Any
) -> Contest:
    """`peer` works from file to file in a process of its own. If it runs a program, it returns that one's peak."""
    ours, theirs = [], []
    with serving() as service, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(peak_of, "self").result()
        for _ in range(rounds):
            ours.append(job(service))
            started = time.perf_counter()
            peak = pool.submit(peer, *arguments).result()
            theirs.append(time.perf_counter() - started)
        seconds = statistics.median(x.seconds for x in ours), statistics.median(theirs)
        return Contest(
            ours[-1], seconds, (service.peak_gigabytes(), peak or pool.submit(peak_of, "self").result())
        )
