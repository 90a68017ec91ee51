"""Training the focus network."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recipes.fuse.loss import Fusion, fusion_loss
from recipes.fuse.stacks import Stack, draw_stack
from recipes.photos import Photos
from recipes.recipe import train_on
from restora.tasks.fuse.method.colour_noise import MIN_FRAMES, colour_correction
from restora.tasks.fuse.method.cues import Cues, Summary, chroma_of, cues_of, features_of, summary_of
from restora.tasks.fuse.method.network import FocusNetwork
from restora.tasks.fuse.method.pyramid import bands_of, collapsed, expanded, gaussian_pyramid
from restora.tasks.fuse.method.scores import scores_of
from restora.train.loop import TrainingProgress
from restora.train.validation import Validate, mean_loss_on

LEARNING_RATE = 2e-3
HELD_OUT_BATCHES = 24
# Each row has the side, the frames in a stack, the batch size, the widest blur's radius and the share of
# batches.
SHAPES = (
    (96, 2, 12, 9, 0.22),
    (96, 5, 5, 14, 0.22),
    (96, 12, 2, 28, 0.08),
    (64, 28, 2, 28, 0.03),
    (192, 2, 4, 24, 0.18),
    (160, 4, 3, 40, 0.15),
    (192, 7, 1, 45, 0.06),
    (256, 3, 1, 70, 0.06),
)


def draw_batch(photos: Photos, rng: np.random.Generator, factor: int = 1) -> Stack:
    """Several stacks, along a new first axis."""
    side, count, batch, widest, _ = SHAPES[rng.choice(len(SHAPES), p=[shape[-1] for shape in SHAPES])]
    stacks = [draw_stack(photos, count, side, widest, rng) for _ in range(factor * batch)]
    return Stack(*map(torch.stack, zip(*stacks, strict=True)))


def fused_batch(network: Any, frames: Tensor, bfloat16: bool = False) -> Fusion:
    """Fuse whole stacks, (B, N, 3, H, W), at once."""
    stacks = frames.shape[:2]
    levels = gaussian_pyramid(frames.flatten(0, 1))
    bands, features = bands_of(levels), []
    for flat in cues_of(levels, bands):
        cues = Cues(*(x.unflatten(0, stacks) for x in flat))
        highest, *others = summary_of(cues)
        summary = Summary(highest.amax(1, True), *(x.mean(1, True) for x in others))
        features.append(
            features_of(cues, summary).flatten(0, 1).contiguous(memory_format=torch.channels_last)
        )
    with torch.autocast(frames.device.type, torch.bfloat16, enabled=bfloat16):
        output = network(features)
    scores = scores_of(output)
    weights = [score.unflatten(0, stacks).softmax(1) for score in scores.bands]
    focus = scores.focus.unflatten(0, stacks)

    def mixed(shares: Tensor, values: Tensor) -> Tensor:
        return (shares * values.unflatten(0, stacks)).sum(1)

    coarse = expanded(collapsed(list(map(mixed, weights[1:], bands[1:]))))
    split = weights[0] * scores.split.unflatten(0, stacks)
    fused = mixed(weights[0], levels[0]) - mixed(split, levels[0] - bands[0]) + split.sum(1) * coarse
    if stacks[1] >= MIN_FRAMES:
        colour_noise = mixed(focus.detach().softmax(1), scores.colour_noise)
        fused = fused + colour_correction(fused, chroma_of(frames.mean(1)), colour_noise)
    return Fusion(fused, [x[:, :, 0] for x in weights], scores)


def batch_loss(network: Any, batch: Stack, bfloat16: bool = False) -> Tensor:
    return fusion_loss(fused_batch(network, batch.frames, bfloat16), batch)


def validation(held_out: Photos, device: torch.device) -> Validate:
    return mean_loss_on(batch_loss, partial(draw_batch, held_out), HELD_OUT_BATCHES, device)


def fit(
    network: FocusNetwork, photos: Photos, validate: Validate, checkpoint: Path, args: argparse.Namespace
) -> TrainingProgress:
    loss = partial(batch_loss, bfloat16=args.bfloat16)
    draw = partial(draw_batch, photos, factor=args.batch_factor)
    return train_on(network, loss, draw, validate, checkpoint, args, LEARNING_RATE, recorded=True)
