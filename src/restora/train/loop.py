"""A seeded training loop with a budget of time, which resumes where it was stopped."""

import logging
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from restora.compute.graphs import replayed
from restora.train.average import WeightAverage
from restora.train.loader import Loader
from restora.train.muon import ConvMuon
from restora.train.validation import Validate

log = logging.getLogger(__name__)

WARM_UP_STEPS = 60
COOL_DOWN_SHARE = 0.6
SAVE_EVERY_S = 60
DIVERGED_STEPS = 50  # A run has diverged if none of this many last steps was finite.


@dataclass
class TrainingProgress:
    steps: int = 0
    minutes: float = 0.0
    gpu_minutes: float = 0.0  # The part of `minutes` that was spent on a GPU.

    def __add__(self, other: "TrainingProgress") -> "TrainingProgress":
        return TrainingProgress(
            self.steps + other.steps, self.minutes + other.minutes, self.gpu_minutes + other.gpu_minutes
        )


class Stopped(SystemExit):
    """SIGTERM ended the run, after its checkpoint was saved."""


def train(
    model: nn.Module,
    loss_of: Callable[[Any], Tensor],
    checkpoint: Path,
    minutes: float,
    seed: int = 0,
    learning_rate: float = 2e-3,
    report: Callable[[TrainingProgress], None] | None = None,
    validate: Validate | None = None,
    loader: Loader | None = None,
    recorded: bool = False,
) -> TrainingProgress:
    """Train until `minutes` are spent, earlier runs included, and leave the averaged weights in `model`.

    On a GPU the minutes are wall time. On a CPU they are processor time, summed over threads and loaders.
    In the main thread, SIGTERM saves a checkpoint and raises `Stopped`.

    Args:
        loss_of: The loss of one batch of `loader`. Without a loader it makes its own batch, and is given
            a NumPy generator that depends on the seed and the step alone.
        learning_rate: It stays constant and then falls to zero, so a larger budget can continue a run.
        validate: The loss on held-out data. It is logged for the averaged weights at each checkpoint.
        recorded: Whether CUDA graphs, if they are on, may replay the loss and its gradient. The batches must
            then be named tuples of tensors, in a few shapes.
    """
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    parameters = list(model.parameters())
    optimisers, average = _optimisers(model, learning_rate), WeightAverage(model)
    device, loader, progress = parameters[0].device, loader or Loader(lambda rng: rng), TrainingProgress()
    if checkpoint.exists():
        progress = _resume(checkpoint, model, optimisers, average)
        # Batches that are made on the device use torch's generator, and would repeat those of the start.
        torch.manual_seed(int(np.random.default_rng([seed, progress.steps]).integers(2**63)))
    on_gpu = device.type == "cuda"

    def clock() -> float:
        return time.monotonic() if on_gpu else time.process_time() + loader.processor_seconds

    def backward(batch: Any) -> Tensor:
        model.zero_grad(set_to_none=not recorded)  # A graph writes to the tensors that it was recorded with.
        return _backward(loss_of(batch), parameters)

    def backward_of_parts(kind: type, *parts: Tensor) -> list[Tensor]:
        return [backward(kind(*parts))]

    model.train()
    earlier, started, saved_at = progress, clock(), time.monotonic()
    losses: list[Tensor] = []
    latest: deque[Tensor] = deque(maxlen=DIVERGED_STEPS)
    with _catching_sigterm() as terminated, closing(loader.batches(seed, progress.steps, device)) as batches:
        while progress.minutes < minutes and not terminated.is_set():
            warm = min((progress.steps + 1) / WARM_UP_STEPS, 1)
            cool = min((1 - progress.minutes / minutes) / COOL_DOWN_SHARE, 1)
            batch = next(batches)
            losses += replayed(backward_of_parts, type(batch), *batch) if recorded else [backward(batch)]
            _step(optimisers, learning_rate * warm * cool)
            latest.append(losses[-1])
            average.update(progress.steps)
            spent = (clock() - started) / 60
            progress = TrainingProgress(
                progress.steps + 1, earlier.minutes + spent, earlier.gpu_minutes + on_gpu * spent
            )
            if report:
                report(progress)
            due = time.monotonic() - saved_at > SAVE_EVERY_S or progress.minutes >= minutes
            if due and not terminated.is_set():
                _check_finite(latest, progress)
                _save(checkpoint, model, optimisers, average, progress)
                _log(progress, minutes, torch.stack(losses), average, validate)
                saved_at, losses = time.monotonic(), []
        if terminated.is_set() and losses:
            _check_finite(latest, progress)
            _save(checkpoint, model, optimisers, average, progress)
    if terminated.is_set():
        raise Stopped(f"Stopped at step {progress.steps}. Run the command again to resume.")
    average.apply()
    return progress


def _optimisers(model: nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    weights = {
        id(part.weight) for part in model.modules() if isinstance(part, nn.Conv2d | nn.ConvTranspose2d)
    }
    filters = [p for p in model.parameters() if id(p) in weights and min(len(p), p[0].numel()) >= 32]
    others = [p for p in model.parameters() if all(p is not f for f in filters)]
    adam = torch.optim.Adam([{"params": others}], learning_rate, betas=(0.9, 0.99), fused=True)
    return [ConvMuon([p for p in filters if p.requires_grad], learning_rate), adam]


def _backward(loss: Tensor, parameters: list[nn.Parameter]) -> Tensor:
    """Compute the clipped gradient, and return the loss, or NaN if its gradient was not finite."""
    value = loss.detach().clone()  # A CUDA graph reuses the memory of its output.
    loss.backward()
    norm = nn.utils.clip_grad_norm_(parameters, 1.0)
    # Clipping turns a gradient that is not finite into NaN or 0 throughout, so zeroing NaN drops that batch's
    # gradient. Testing for it on the host would stall a GPU.
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad.nan_to_num_(0, 0, 0)
    return value.where(norm.isfinite(), torch.nan)


def _step(optimisers: list[torch.optim.Optimizer], learning_rate: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = learning_rate
        optimiser.step()


def _check_finite(losses: deque[Tensor], progress: TrainingProgress) -> None:
    if not torch.stack(list(losses)).isfinite().any():
        raise SystemExit(
            f"Training diverged by step {progress.steps}: none of the last {len(losses)} steps had a "
            "finite loss and gradient. These steps were not saved."
        )


def _log(
    progress: TrainingProgress,
    minutes: float,
    losses: Tensor,
    average: WeightAverage,
    validate: Validate | None,
) -> None:
    finite = losses[losses.isfinite()]
    line = f"step {progress.steps}, {progress.minutes:.1f} of {minutes:g} minutes, loss {finite.mean():.4f}"
    if validate:
        with average.applied(), torch.no_grad():
            line += f", held out {validate(average.model):.4f}"
    log.info(line)
    if len(finite) < len(losses):
        log.warning("%d steps had a loss or a gradient that is not finite", len(losses) - len(finite))


@contextmanager
def _catching_sigterm() -> Iterator[threading.Event]:
    terminated = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # Only the main thread can set a handler.
        yield terminated
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    try:
        yield terminated
    finally:
        signal.signal(signal.SIGTERM, previous)


def _save(
    path: Path,
    model: nn.Module,
    optimisers: list[torch.optim.Optimizer],
    average: WeightAverage,
    progress: TrainingProgress,
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    state = {
        "model": model.state_dict(),
        "optimisers": [optimiser.state_dict() for optimiser in optimisers],
        "average": average.mean,
        "progress": vars(progress),
    }
    with (partial := path.with_suffix(".partial")).open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def _resume(
    path: Path, model: nn.Module, optimisers: list[torch.optim.Optimizer], average: WeightAverage
) -> TrainingProgress:
    try:
        saved = torch.load(path, map_location="cpu")
        model.load_state_dict(saved["model"])
        for mean, stored in zip(average.mean, saved["average"], strict=True):
            mean.copy_(stored)
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        return TrainingProgress(**saved["progress"])
    except (EOFError, KeyError, OSError, RuntimeError, UnpicklingError, ValueError) as error:
        raise SystemExit(
            f"{path} is damaged, or is from another network or an earlier release. Delete it to start afresh."
        ) from error
