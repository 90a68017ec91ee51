"""A seeded training loop with a budget of processor time, which resumes where it was stopped."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from restora.train.muon import ConvMuon

log = logging.getLogger(__name__)

WARM_UP_STEPS = 60
COOL_DOWN_SHARE = 0.6
SAVE_EVERY_S = 60


@dataclass
class Progress:
    steps: int = 0
    minutes: float = 0.0


def train(
    model: nn.Module,
    loss_of: Callable[[np.random.Generator], Tensor],
    checkpoint: Path,
    minutes: float,
    seed: int = 0,
    rate: float = 2e-3,
    report: Callable[[Progress], None] | None = None,
) -> Progress:
    """Train until `minutes` of processor time, summed over threads and earlier runs, are spent.

    `loss_of` draws one batch with the generator it is given, which depends on the seed and the
    step alone. The rate is level and then falls to zero, so a larger budget continues a run.
    """
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights = {
        id(part.weight) for part in model.modules() if isinstance(part, nn.Conv2d | nn.ConvTranspose2d)
    }
    filters = [p for p in model.parameters() if id(p) in weights and min(len(p), p[0].numel()) >= 32]
    others = [p for p in model.parameters() if all(p is not f for f in filters)]
    optimisers = [ConvMuon(filters, rate), torch.optim.Adam(others, rate, betas=(0.9, 0.99), fused=True)]
    progress = Progress()
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu")
        model.load_state_dict(saved["model"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        progress = Progress(**saved["progress"])

    model.train()
    started = time.process_time() - 60 * progress.minutes
    saved_at, losses = time.monotonic(), []
    while progress.minutes < minutes:
        warm = min((progress.steps + 1) / WARM_UP_STEPS, 1)
        cool = min((1 - progress.minutes / minutes) / COOL_DOWN_SHARE, 1)
        model.zero_grad()
        loss = loss_of(np.random.default_rng([seed, progress.steps]))
        loss.backward()
        if nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            losses.append(loss.item())
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate * warm * cool
                optimiser.step()
        else:
            log.warning("step %d skipped: its gradient is not finite", progress.steps)
        progress = Progress(progress.steps + 1, (time.process_time() - started) / 60)
        if report:
            report(progress)
        if time.monotonic() - saved_at > SAVE_EVERY_S or progress.minutes >= minutes:
            _save(checkpoint, model, optimisers, progress)
            log.info(
                "step %d, %.1f of %g minutes, loss %.4f",
                progress.steps,
                progress.minutes,
                minutes,
                np.mean(losses),
            )
            saved_at, losses = time.monotonic(), []
    model.eval()
    return progress


def _save(path: Path, model: nn.Module, optimisers: list[torch.optim.Optimizer], progress: Progress) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    states = [optimiser.state_dict() for optimiser in optimisers]
    partial = path.with_suffix(".partial")
    torch.save({"model": model.state_dict(), "optimisers": states, "progress": vars(progress)}, partial)
    partial.replace(path)
