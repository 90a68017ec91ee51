"""Training the cascade."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recipes.stabilize.clips import Sources
from restora.saving import saving
from restora.tasks.stabilize.method.network import CascadeNetwork, fitted, smooth, warp_for
from restora.train.loader import Loader
from restora.train.loop import TrainingProgress, train
from restora.train.validation import HELD_OUT_SEED, Validate

BATCH = 3
LEARNING_RATE = 3e-3


def add_sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", type=Path, help="a minute or more of hand-held gyro log: t,wx,wy,wz")
    parser.add_argument("indoor", type=Path, help="a folder of photos, each with its NAME.depth.png")
    parser.add_argument("steady", type=Path, nargs="+", help="steady videos of at least 100 frames")
    parser.add_argument("--clips", type=int, default=400, help="to train on; a tenth as many are held out")


def clips_of(args: argparse.Namespace, device: torch.device) -> tuple[Tensor, Tensor]:
    """The clips to train on, and those held out.

    A clip takes longer to make than to learn from, so they are made once, and kept with the checkpoints.
    """
    path = args.checkpoints / f"stabilize-{args.clips}-clips-{args.seed}.pt"
    if not path.exists():
        training, held_out = Sources.read(args.trace, args.indoor, args.steady)
        clips = (
            _draw_clips(training, args.clips, args.seed, args.loaders),
            _draw_clips(held_out, max(args.clips // 10, 1), HELD_OUT_SEED, args.loaders),
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with saving(path, overwrite=True) as unfinished, unfinished.open("wb") as file:
            torch.save(clips, file)
    return torch.load(path, map_location=device)


def frequency_loss(warp: Tensor) -> Tensor:
    """Penalize high spatial frequencies in each frame's warp, after subtracting its affine part."""
    bent = warp - fitted(warp, 1)
    for axis in (2, 3):  # Mirrored, a field has no edge where it wraps round.
        bent = torch.cat([bent, bent.flip(axis)], axis)
    fy = torch.fft.fftfreq(bent.shape[2], device=warp.device)
    fx = torch.fft.rfftfreq(bent.shape[3], device=warp.device)
    weights = 1 - torch.exp(-(fy[:, None] ** 2 + fx**2) / (2 * 0.15**2))
    return _mean_rms(
        torch.view_as_real(torch.fft.rfft2(bent.movedim(4, 2), norm="ortho") * weights).flatten(2, 3)
    )


def local_motion_loss(residual: Tensor) -> Tensor:
    """Penalize the result's mesh motion, except for its affine part and steady parallax, which no warp can remove."""
    local = residual - fitted(residual, 1)
    return _mean_rms(local - smooth(local, 2.0))


def cascade_loss(network: Any, clips: Tensor, frequency: bool = True, local_motion: bool = True) -> Tensor:
    measured, evidence, trust, truth = clips.split([2, 2, 1, 2], -1)
    warp = network(measured, evidence, trust[:, :, 0, 0, 0])
    residual = truth - warp.diff(dim=1)
    # The result should lie where a steady camera's picture does, and as a whole move as smoothly.
    total = 0.3 * _mean_rms(warp - warp_for(truth - smooth(truth, 6.0))) + _mean_rms(
        fitted(residual, 1).diff(dim=1)
    )
    if frequency:
        total = total + 0.5 * frequency_loss(warp)
    if local_motion:
        total = total + 2 * local_motion_loss(residual)
    return torch.log(total + 0.02).mean()


def validation(held_out: Tensor) -> Validate:
    return lambda network: float(cascade_loss(network, held_out))


def fit(
    network: CascadeNetwork,
    clips: Tensor,
    validate: Validate,
    checkpoint: Path,
    args: argparse.Namespace,
    losses: tuple[bool, bool] = (True, True),
) -> TrainingProgress:
    def loss_of(rng: np.random.Generator) -> Tensor:
        batch = clips[rng.integers(len(clips), size=BATCH)]
        batch = batch.flip([axis for axis in (1, 2, 3) if rng.random() < 0.5])
        return cascade_loss(network, batch.transpose(2, 3) if rng.random() < 0.3 else batch, *losses)

    return train(network, loss_of, checkpoint, args.minutes, args.seed, LEARNING_RATE, validate=validate)


def _draw_clips(sources: Sources, count: int, seed: int, loaders: int) -> Tensor:
    clips = Loader(sources.draw, loaders).take(count, seed, torch.device("cpu"))
    return torch.from_numpy(np.array(clips, np.float32))


def _mean_rms(x: Tensor) -> Tensor:
    """Return, for each clip, the mean over its frames of their RMS."""
    return (x.square().flatten(2).mean(2) + 1e-8).sqrt().mean(1)
