"""Training the dehazing network."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from recipes.dehaze.loss import Batch, batch_loss, draw_batch
from recipes.dehaze.scenes import read_scenes
from recipes.dehaze.sources import Sources
from recipes.recipe import add_gpu_options, train_on, use_bfloat16
from restora.tasks.dehaze.method.network import DehazeNetwork
from restora.train.loop import TrainingProgress
from restora.train.validation import Validate, mean_loss_on

LEARNING_RATE = 1e-3
HELD_OUT_BATCHES = 10

Loss = Callable[[Any, Batch], Tensor]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("indoor", type=Path, help="a folder of rooms, each with its NAME.depth.png")
    parser.add_argument("outdoor", type=Path, help="a folder of outdoor photos without haze")
    parser.add_argument("photos", type=Path, help="a folder of any other photos without haze")
    parser.add_argument("--compile", action="store_true", help="faster for a long run; needs a C++ compiler")
    add_gpu_options(parser)


def sources_of(args: argparse.Namespace) -> tuple[Sources, Sources]:
    """Return the training sources and the held-out sources."""
    read = partial(read_scenes, cache=args.checkpoints / "dehaze-layouts")
    training, held_out = zip(*map(read, (args.indoor, args.outdoor, args.photos)), strict=True)
    return Sources(*training), Sources(*held_out)


def validation(held_out: Sources, device: torch.device, loss: Loss = batch_loss, factor: int = 1) -> Validate:
    return mean_loss_on(loss, partial(draw_batch, held_out, factor=factor), HELD_OUT_BATCHES, device)


def fit(
    network: DehazeNetwork,
    sources: Sources,
    validate: Validate,
    checkpoint: Path,
    args: argparse.Namespace,
    loss: Loss = batch_loss,
) -> TrainingProgress:
    if args.bfloat16:
        encoder = (network.scene, network.stem, *network.adapters, *network.downs)
        use_bfloat16(*encoder, network.middle, network.attention, *network.ups, network.refine)
    loss = torch.compile(loss, dynamic=False) if args.compile else loss
    draw = partial(draw_batch, sources, factor=args.batch_factor)
    return train_on(network, loss, draw, validate, checkpoint, args, LEARNING_RATE, recorded=True)
