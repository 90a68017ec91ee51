"""What the service itself costs: for one tiny job, for many small ones, and to start."""

import gc
import http.client
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.comparison import Row
from benchmarks.harness import Service, encode, mosaic, redis_running, serving
from benchmarks.no_op import app_on, round_trip
from recipes.deblur.cases import to_bytes
from restora.compute.process import tune_process
from restora.local import LocalRunner
from restora.service.settings import load_settings
from restora.tasks.registry import TASKS

CLIENTS, WORKERS, JOBS = 32, 2, 320
KEPT_OPEN_S = 3  # Less than the server keeps an idle connection.


def tiny(folder: Path) -> Row:
    """The peer runs on a Redis that syncs each write to disk, as ours does, and on one that keeps nothing."""
    with ExitStack() as stack:
        digit = encode(to_bytes(mosaic(32, 32)), ".png")
        calls: list[Callable[[], object]] = [
            _poster(stack.enter_context(serving()), "classify", digit, {"model": "digits"})
        ]
        for options in (["--appendonly", "yes", "--appendfsync", "always"], []):
            url = stack.enter_context(redis_running(folder, *options))
            command = [sys.executable, "-m", "benchmarks.no_op", url]
            stack.callback(
                stack.enter_context(subprocess.Popen(command, stdout=DEVNULL, stderr=DEVNULL)).kill
            )
            calls.append(partial(round_trip, app_on(url)))
        rounds = [list(map(_timed, calls)) for _ in range(320)][20:]
        calls.clear()
        gc.collect()  # Celery's results call their Redis as they go.
    ours, durable, volatile = (statistics.median(times) for times in zip(*rounds, strict=True))
    work = "Classify 32 pixels square, with `Prefer: wait`"
    remark = f"{volatile / ours:.2f} if the peer's Redis keeps nothing"
    return Row(work, "A no-op Celery round trip", (ours, durable), quality=remark)


def small(folder: Path) -> Row:
    (photo := folder / "in.jpg").write_bytes(encode(to_bytes(mosaic(960, 1280) * 0.5 + 0.4), ".jpg"))
    with (
        serving(WORKERS) as service,
        ThreadPoolExecutor(CLIENTS) as clients,
        ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")) as loops,
    ):
        posters = [_poster(service, "dehaze", photo.read_bytes(), {}) for _ in range(CLIENTS)]

        def served(count: int) -> None:
            list(clients.map(lambda post: [post() for _ in range(count // CLIENTS)], posters))

        def looped(count: int) -> None:
            list(loops.map(_loop, [photo] * WORKERS, [count // WORKERS] * WORKERS))

        looped(CLIENTS)
        served(CLIENTS)
        pairs = [(_timed(served, JOBS // 2), _timed(looped, JOBS // 2)) for _ in range(2)]
    ours, theirs = (sum(times) for times in zip(*pairs, strict=True))
    work = f"Dehaze {JOBS} of 1.2 MP: {CLIENTS} clients, {WORKERS} workers"
    return Row(work, f"A plain loop in each of {WORKERS} processes", (ours, theirs))


def cold(folder: Path) -> Row:
    """Each run is a new process. Both sides find their files in the system's cache."""
    photo = Path(__file__).parents[1] / "samples/hazy.jpg"
    commands: list[list[str | Path]] = [
        [sys.executable, "-m", "restora", "dehaze", photo, "-o", folder / "out.jpg", "--overwrite"],
        [sys.executable, "-c", "import torch"],
    ]
    run = partial(subprocess.run, check=True, stdout=DEVNULL)
    rounds = [[_timed(run, command) for command in commands] for _ in range(6)][1:]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    return Row("`restora dehaze` on 0.2 MP, from a cold start", '`python -c "import torch"`', (ours, theirs))


def start_up() -> float:
    started = time.perf_counter()
    with serving(long_workers=1) as service:
        while "restora_workers 2.0" not in service.http.get("/metrics").text:
            time.sleep(0.1)
        return time.perf_counter() - started


def _poster(service: Service, task: str, upload: bytes, fields: dict[str, str]) -> Callable[[], None]:
    """A client that takes next to nothing of the cores that it shares with the service."""
    headers = {"Prefer": "wait=60"} | ({"Accept": "image/*"} if TASKS[task].returns == "image" else {})
    request = service.http.build_request(
        "POST", f"/v1/{task}", files={"image": upload}, data=fields, headers=headers
    )
    body, sent = request.read(), dict(request.headers)
    connection, used_at = http.client.HTTPConnection(request.url.host, request.url.port), 0.0

    def post() -> None:
        nonlocal used_at
        if time.monotonic() > used_at + KEPT_OPEN_S:
            connection.close()
        connection.request("POST", request.url.path, body, sent)
        content, used_at = (answer := connection.getresponse()).read(), time.monotonic()
        if answer.status != 200 or b'"status":"failed"' in content:
            raise SystemExit(f"The job did not succeed: {content!r}")

    return post


def _loop(photo: Path, count: int) -> None:
    for _ in range(count):
        with TemporaryDirectory() as folder:
            _engine().run(TASKS["dehaze"], {"image": [photo]}, {}, Path(folder))


@cache
def _engine() -> LocalRunner:
    tune_process()
    return LocalRunner(load_settings(threads=1))


def _timed(function: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started
