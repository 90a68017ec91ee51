"""Training the dehazing network."""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.restore.dehaze.fusion import fuse, split_maps, statistics, transmission
from restora.restore.dehaze.network import DehazeNetwork
from restora.train.loop import Progress, train
from training.dehaze.haze import Pair, Sources
from training.dehaze.scenes import Scenes
from training.recipe import use_bfloat16

BATCH = 12
RATE = 1.5e-3


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("indoor", type=Path, help="a folder of rooms, each with its NAME.depth.png")
    parser.add_argument("outdoor", type=Path, help="a folder of outdoor photos without haze")
    parser.add_argument("photos", type=Path, help="a folder of any other photos without haze")


def sources_of(args: argparse.Namespace) -> Sources:
    return Sources(Scenes(args.indoor), Scenes(args.outdoor), Scenes(args.photos))


def fit(
    network: DehazeNetwork,
    sources: Sources,
    checkpoint: Path,
    args: argparse.Namespace,
    device: torch.device,
) -> Progress:
    network.to(device)
    if args.bfloat16:
        use_bfloat16(network.stem, *network.downs, network.middle, *network.ups)

    def loss_of(rng: np.random.Generator) -> Tensor:
        pairs = [sources.draw(rng) for _ in range(BATCH)]
        hazy = (
            torch.from_numpy(np.stack([pair.hazy.transpose(2, 0, 1) for pair in pairs]))
            .contiguous()
            .to(device)
        )
        *early, last = network(hazy)
        # Every third pixel has detail that is finer than the maps; for an early pass, every fourth will do.
        return loss(last, hazy, pairs, 3) + 0.3 * sum(loss(maps, hazy, pairs, 4) for maps in early)

    def loss(maps: Tensor, hazy: Tensor, pairs: list[Pair], step: int) -> Tensor:
        some = slice(1, None, step)
        truth = np.stack(
            [np.dstack([x[some, some] for x in (p.clear, p.transmission, p.airlight)]) for p in pairs]
        )
        clear, true_t, true_airlight = (
            torch.from_numpy(truth).permute(0, 3, 1, 2).contiguous().to(device).split([3, 1, 3], 1)
        )
        mean, hazy = statistics(hazy), hazy[..., some, some].contiguous()
        if maps.shape[2:] != hazy.shape[2:]:
            maps = F.interpolate(maps, hazy.shape[2:], mode="bilinear")
        error = fuse(hazy, maps, mean) - clear
        # Errors in the gradient are halos and false texture, which the eye minds more than PSNR does.
        squared = error.square() + (error - error.roll((1, 1), (2, 3))).square()
        squared = squared + 2 * (error - error.mean(1, keepdim=True)).square()  # And so are colour casts.
        total = torch.log(squared.mean((1, 2, 3)) + 8e-4).mean()
        if network.scattering:  # Keeps the transmission and the airlight meaning what their names say.
            haze, airlight, _, _ = split_maps(maps)
            total = total + 3 * (transmission(hazy, haze) - true_t).abs().mean()
            total = total + 3 * ((airlight - true_airlight).abs() * (1 - true_t)).mean()
        return total

    return train(network, loss_of, checkpoint, args.minutes, args.seed, RATE)
