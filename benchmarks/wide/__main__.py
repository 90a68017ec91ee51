"""Time every task through HTTP, the client, the command line and the functions, beside a peer."""

import argparse
import math
import re
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import serving
from benchmarks.wide.cases import cases
from benchmarks.wide.interfaces import INTERFACES

MAX_ROUNDS, ENOUGH_S = 3, 2.5  # Work is repeated until either is reached, and its fastest round counts.


def seconds_of(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < MAX_ROUNDS and sum(times) < ENOUGH_S:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def rounded(value: float) -> str:
    """Two significant digits, without an exponent."""
    return f"{value:.{max(1 - math.floor(math.log10(value)), 0)}f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    parser.add_argument("photo", type=Path, help="a clear photo of 12 MP or more")
    parser.add_argument("stack", type=Path, help="a folder with a focus stack's JPEG frames")
    parser.add_argument("clip", type=Path, help="a hand-held video")
    parser.add_argument("--only", default="", help="a regular expression for the rows' task and input")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"| Task | Input | Peer | Its time, s | {' | '.join(INTERFACES)} |\n" + "| --- " * 8 + "|")
    with TemporaryDirectory() as name, serving() as service:
        folder, peer_times = Path(name), dict[object, float]()
        for case in cases(args.photo, args.stack, args.clip, folder):
            if not re.search(args.only, f"{case.task} {case.input}"):
                continue
            if case.run_peer not in peer_times:
                peer_times[case.run_peer] = seconds_of(case.run_peer)
            peer_s, target = peer_times[case.run_peer], folder / f"result{case.suffix}"
            times = (seconds_of(partial(run, case, service, target)) for run in INTERFACES.values())
            cells = (f"{rounded(seconds)} ({rounded(peer_s / seconds)})" for seconds in times)
            print(
                "|", " | ".join([case.task, case.input, case.peer, rounded(peer_s), *cells]), "|", flush=True
            )


main()
