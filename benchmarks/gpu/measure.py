"""Measuring one row: its time, its use of the card, and its agreement with the CPU."""

import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from benchmarks.gpu.trace import Trace
from benchmarks.gpu.works import WORKS, Case, Work
from restora.compute.devices import computing_on
from restora.compute.graphs import use_graphs
from restora.compute.models import pick_device
from restora.compute.process import tune_process
from restora.compute.runtime import Runtime
from restora.engine.context import RunContext

CPU = torch.device("cpu")
WARM_UP_RUNS = 3  # TorchScript profiles a graph on its first run, and compiles it on the second.
MOST_RUNS = 25


@dataclass(frozen=True)
class Options:
    device: str
    compare: bool  # With the CPU.
    fuser: bool
    graphs: bool
    profiles: Path | None
    scale: float
    seconds: float  # For the timed runs of a row.


@dataclass
class Result:
    frames: int  # Of a clip, or 0.
    warm_up_s: float
    times: list[float] = field(default_factory=list)
    steps: dict[str, float] = field(default_factory=dict)  # Each one's mean time, as the host sees it.
    peak_bytes: int | None = None
    busy_s: float | None = None
    kernels: int = 0
    waits: int = 0
    psnr: float | None = None  # Against the truth.
    peer_s: float | None = None
    peer_psnr: float | None = None
    cpu_s: float | None = None
    cpu_psnr: float | None = None  # Of the picture that is least like the CPU's.


def describe_machine(options: Options) -> str:
    device = _start(options.device)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "No GPU"
    return (
        f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}, OpenCV {cv2.__version__}. "
        f"TorchScript's fuser is {'on' if options.fuser else 'off'}, "
        f"CUDA graphs are {'on' if options.graphs else 'off'}, and inputs are at a scale of {options.scale:g}."
    )


def measure(name: str, options: Options) -> Result:
    work, device = WORKS[name], _start(options.device)
    use_graphs(options.graphs)
    with computing_on(device), torch.jit.optimized_execution(options.fuser):  # type: ignore[attr-defined]
        case = work.case(options.scale, device)
        result, pictures = _on_device(name, case, device, options)
        if case.truth is not None:
            result.psnr = cv2.PSNR(pictures[0], case.truth)
            if peer := case.peer:
                result.peer_psnr = cv2.PSNR(peer(device), case.truth)
                result.peer_s = statistics.median(_times(lambda: peer(device), options.seconds / 3))
        if options.compare:
            context, started = _context(work, CPU), time.perf_counter()
            expected = case.run(context, _ignore)
            result.cpu_s = time.perf_counter() - started
            result.cpu_psnr = min(100, *(cv2.PSNR(*pair) for pair in zip(pictures, expected, strict=True)))
    return result


def _on_device(
    name: str, case: Case, device: torch.device, options: Options
) -> tuple[Result, list[np.ndarray]]:
    started, on_gpu = time.perf_counter(), device.type == "cuda"
    context = _context(WORKS[name], device)
    for _ in range(1 if case.frames else WARM_UP_RUNS):  # A clip warms up within one run.
        case.run(context, _ignore)
    result = Result(case.frames, time.perf_counter() - started)
    steps: Counter[str] = Counter()

    def run() -> None:
        last = time.perf_counter_ns()

        def lap(step: str) -> None:
            nonlocal last
            before, last = last, time.perf_counter_ns()
            steps[step] += last - before

        case.run(context, lap)

    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    result.times = _times(run, options.seconds)
    result.steps = {step: total / 1e9 / len(result.times) for step, total in steps.items()}
    # The profiler slows the host, so the card's share is taken of the time without it.
    with Trace(device) as trace:
        pictures = case.run(context, _ignore)
    if on_gpu:
        result.peak_bytes, result.busy_s = torch.cuda.max_memory_allocated(device), trace.busy_s()
        result.kernels, result.waits = len(trace.on_card), trace.waits()
    if options.profiles:
        options.profiles.mkdir(parents=True, exist_ok=True)
        (options.profiles / f"{name}{'-fuser' * options.fuser}.txt").write_text(trace.table())
    return result, pictures


def _times(run: Callable[[], object], seconds: float) -> list[float]:
    """Each run ends with its pixels in host memory, so the host's clock covers the card's work."""
    times: list[float] = []
    while len(times) < 3 or (sum(times) < seconds and len(times) < MOST_RUNS):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return times


@cache
def _start(name: str) -> torch.device:
    """Set the process up as a worker does."""
    tune_process()
    if not find_spec("threadpoolctl"):
        print("threadpoolctl is missing, so the host's share may be slower than in a worker.", flush=True)
    return pick_device(name)


def _context(work: Work, device: torch.device) -> RunContext:
    runtime = Runtime(device)
    no_limits: Any = None  # `Limits` needs pydantic, and these inputs meet none.
    return RunContext(
        runtime, runtime.bundled_model(work.model, work.step.warm_up, work.companions), no_limits
    )


def _ignore(step: str) -> None:
    """Takes the place of a `Lap`."""
