"""Batches that depend on the seed and the step alone, made in this process or by loader processes."""

import itertools
import os
import signal
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

MAX_DEFAULT_LOADERS = 12

# Makes one batch on the CPU. Its tensors, alone or in a named tuple, are then moved to the device.
Draw = Callable[[np.random.Generator], Any]


def default_loaders(device: torch.device) -> int:
    """Use no loader processes on a CPU, whose cores the model needs. With a GPU, use all cores but one."""
    return min(len(os.sched_getaffinity(0)) - 1, MAX_DEFAULT_LOADERS) if device.type == "cuda" else 0


class Loader:
    """The batches of `draw` are the same for any number of `processes`. With 0, this process makes them."""

    def __init__(self, draw: Draw, processes: int = 0) -> None:
        self.draw, self.processes = draw, processes
        self.processor_seconds = 0.0  # What other processes spent on the batches that were taken.

    def batches(self, seed: int, first_step: int, device: torch.device) -> Generator[Any]:
        """One batch a step, without end. Closing the generator ends the processes."""
        loader = DataLoader(
            _Steps(self.draw, seed),
            batch_size=None,
            sampler=itertools.count(first_step),
            num_workers=self.processes,
            collate_fn=lambda item: item,
            pin_memory=device.type == "cuda" and self.processes > 0,
            # Forked processes share the photos, where spawned ones would each get a copy.
            multiprocessing_context="fork" if self.processes else None,
            generator=torch.Generator(),  # Otherwise it draws from torch's global generator.
        )
        with _sigterm_blocked():
            items = iter(loader)
        for batch, seconds in items:
            if self.processes:
                self.processor_seconds += seconds
            yield _to_device(batch, device)

    def take(self, count: int, seed: int, device: torch.device) -> list[Any]:
        return list(itertools.islice(self.batches(seed, 0, device), count))


class _Steps(Dataset[tuple[Any, float]]):
    def __init__(self, draw: Draw, seed: int) -> None:
        self.draw, self.seed = draw, seed

    def __getitem__(self, step: int) -> tuple[Any, float]:
        started = time.process_time()
        batch = self.draw(np.random.default_rng([self.seed, step]))
        return batch, time.process_time() - started


@contextmanager
def _sigterm_blocked() -> Iterator[None]:
    """Block SIGTERM in the processes that are forked within this block. They end with their parent.

    A scheduler signals the whole process group, and torch raises in the parent as soon as a loader dies.
    """
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _to_device(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, tuple):
        return type(batch)(*(_to_device(part, device) for part in batch))
    return batch.to(device, non_blocking=True) if isinstance(batch, Tensor) else batch
