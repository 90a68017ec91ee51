"""`restora serve`: start the parts as processes, keep them up, and stop them in order."""

import importlib.util
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

from redis import BusyLoadingError, RedisError

from restora.cli.broker import embedded_broker, running
from restora.cli.children import ChildProcess, WorkerProcess, stop_all
from restora.cores import usable_cores
from restora.errors import SetupError
from restora.service.connection import connect
from restora.service.fairness import has_several_owners
from restora.service.queue import EXPRESS
from restora.service.settings import Settings
from restora_api.guard import check_bind

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
REDIS_TIMEOUT_S = 60
TICK_S = 0.1


class Stop(Exception):
    """A signal asked the service to stop."""


def supervise(settings: Settings) -> None:
    check_bind(settings)
    if not importlib.util.find_spec("torch"):
        raise ModuleNotFoundError(name="torch")
    # A handler only takes note. One that raised could leave a `Popen` locked, and the stop would hang on it.
    received: list[int] = []
    for number in STOP_SIGNALS:
        # nohup ignores SIGHUP, and that must be respected.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, _: received.append(caught))
    try:
        with ExitStack() as stack:
            _run(settings, stack, received)
    except Stop:
        log.info("Restora has stopped")


def _run(settings: Settings, stack: ExitStack, signals: list[int]) -> None:
    url = settings.redis_url
    broker = None if url else stack.enter_context(embedded_broker(settings.data_dir))
    _check_port(settings)
    # The broker stops last, so that a worker can still hand its job back.
    brokers = [stack.enter_context(running(broker))] if broker else []
    others: list[ChildProcess] = []
    stack.callback(stop_all, others)

    def tend() -> None:
        # Time is counted in ticks, so that no part is blamed for a pause of the whole machine.
        time.sleep(TICK_S)
        if signals:
            raise Stop
        for child in brokers + others:
            child.kill_if_frozen(TICK_S, settings.stall_s)
        if broker:
            broker.log.reserve_room()

    url = broker.url if broker else settings.required_redis_url()
    redis = connect(url)
    _await(lambda: bool(redis.ping()), tend, brokers, REDIS_TIMEOUT_S, "Redis")

    shared = {"redis_url": url, "host": settings.host, "port": settings.port, "data_dir": settings.data_dir}
    env = os.environ | {f"RESTORA_{name.upper()}": str(value) for name, value in shared.items()}
    command = [sys.executable, "-P", "-m", "restora"]
    others.append(ChildProcess("api", [*command, "api"], env))
    for options in worker_options(settings, _count_gpus() if settings.device in ("auto", "cuda") else 0):
        others.append(WorkerProcess([*command, "worker", *options], env))

    def ready() -> bool:
        socket.create_connection((settings.host, settings.port), timeout=1).close()
        return all(child.is_ready for child in others if isinstance(child, WorkerProcess))

    _await(ready, tend, brokers + others, float("inf"), "The service")
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    log.info(
        "Restora is ready at http://%s:%d, with its data in %s",
        host,
        settings.port,
        settings.data_dir,
    )
    while True:
        tend()
        for child in brokers + others:
            child.restart_if_exited()


def worker_options(settings: Settings, gpus: int) -> list[list[str]]:
    """The command-line arguments of each worker. By default, each of several GPUs gets one worker."""
    quick = settings.workers or max(gpus - settings.long_workers, 1)
    queues = ["quick" if settings.long_workers else "quick,long"] * quick + ["long"] * settings.long_workers
    express = settings.express_workers
    queues += [EXPRESS] * (int(has_several_owners(settings) and not gpus) if express is None else express)
    threads = ["--threads", str(settings.threads or max(usable_cores() // quick, 1))] if quick > 1 else []
    return [
        ["--queues", names, *threads, *(["--device", f"cuda:{index % gpus}"] if gpus > 1 else [])]
        for index, names in enumerate(queues)
    ]


def _count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    # A subprocess keeps torch out of the supervisor's memory. In a group of its own, it misses Ctrl-C.
    command = [sys.executable, "-P", "-c", "import torch; print(torch.cuda.device_count())"]
    return int(subprocess.check_output(command, process_group=0))


def _await(
    ready: Callable[[], bool],
    tend: Callable[[], None],
    children: list[ChildProcess],
    timeout_s: float,
    what: str,
) -> None:
    deadline = time.monotonic() + timeout_s
    while True:
        for child in children:
            status = child.process.poll()
            # It was killed from outside, or it had started well. Other workers may be taking jobs already.
            if status == -signal.SIGKILL or (isinstance(child, WorkerProcess) and child.is_ready):
                child.restart_if_exited()
            elif status is not None:
                where = "in broker/log in the data folder" if child.name == "broker" else "above"
                raise SetupError(f"The {child.name} failed to start; its message is {where}.")
        try:
            if ready():
                return
        except BusyLoadingError:  # It answers, and a large file takes as long as it takes.
            pass
        except (RedisError, OSError) as error:
            if time.monotonic() > deadline:
                raise SetupError(f"{what} does not answer: {error}") from error
        tend()


def _check_port(settings: Settings) -> None:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. Pass --port."
        ) from error
