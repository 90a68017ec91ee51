"""Training the solver."""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from restora.restore.deblur.data_step import Effort
from restora.restore.deblur.network import STAGES, DeblurNetwork
from restora.restore.deblur.solver import solve
from restora.train.loop import Progress, train
from training.deblur.batches import Batch, draw_batch
from training.photos import Photos
from training.recipe import use_bfloat16

RATE = 1.3e-3


def log_error(estimate: Tensor, batch: Batch) -> Tensor:
    """Mean log MSE within the frame: a decibel counts the same on an easy crop as on a hard one."""
    error = estimate - batch.sharp
    # Above white, only a little of the error counts: the user sees white either way.
    shown = estimate.clamp(max=1) - batch.sharp.clamp(max=1)
    squared = (shown.square() + 0.02 * error.square()) * batch.seen.inside
    return torch.log(squared.mean((1, 2, 3)) / batch.seen.inside.mean((1, 2, 3)) + 3e-5).mean()


def log_blemish(estimate: Tensor, batch: Batch) -> Tensor:
    """Like `log_error`, for what the eye minds more than PSNR does: faint ripples and coloured blotches."""
    error = (estimate.clamp(max=1) - batch.sharp.clamp(max=1)) * batch.seen.inside
    size = error.abs() + (error - error.mean(1, keepdim=True)).abs()
    return 2 * torch.log(size.mean((1, 2, 3)) + 2e-3).mean()


def solver_loss(network: DeblurNetwork, batch: Batch, rounds: int) -> Tensor:
    *early, last = solve(network, batch.seen, [(Effort(rounds, rounds), Effort(2, 2))] * STAGES)
    noise_error = torch.log(network.noise(batch.seen.bands, batch.seen.length) / batch.noise).abs().mean()
    return (
        (log_error(last, batch) + log_blemish(last, batch)) / 2
        + 0.05 * sum(log_error(estimate, batch) for estimate in early)
        + 0.2 * noise_error
    )


def fit_solver(
    photos: Photos, checkpoint: Path, args: argparse.Namespace, device: torch.device
) -> tuple[DeblurNetwork, Progress]:
    network = DeblurNetwork().to(device)
    if args.bfloat16:
        use_bfloat16(*network.stages)

    def loss_of(rng: np.random.Generator) -> Tensor:
        batch = draw_batch(photos, rng, device)
        # Serving runs as many rounds as a tile needs, so the network must not lean on one number.
        return solver_loss(network, batch, int(rng.choice([2, 3, 4, 7], p=[0.3, 0.35, 0.2, 0.15])))

    return network, train(network, loss_of, checkpoint, args.minutes, args.seed, RATE)
