"""What the proposals add: the blind network alone, and with each kind of proposal, on real pairs."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from recipes.blind.pairs import gain_db, pairs_in
from restora.compute.models import Model, pick_device
from restora.compute.pixels import to_pixels, to_planes
from restora.compute.runtime import Runtime
from restora.tasks.deblur.method.blind.diagnosis import diagnose
from restora.tasks.deblur.method.blind.passes import Passes
from restora.tasks.deblur.method.blind.repair import by_one_kernel, edge_kernel_of, working_scale
from restora.tasks.deblur.method.resizing import reduced, resized
from restora.tasks.deblur.step import BLIND_MODEL, COMPANIONS, Deblur

METHODS = ("The network alone", "With fitted kernels, twice", "One kernel and the solver, unjudged")


@torch.inference_mode()
def results_of(model: Model, photo: Tensor) -> Iterator[Tensor]:
    """One for each of `METHODS`, at the size that serving works at."""
    network = model.companions[BLIND_MODEL].network
    diagnosis = diagnose(network, photo, lambda: None)
    scale, _ = working_scale(diagnosis, photo[0].numel())
    passes = Passes(network, reduced(photo, scale), diagnosis.missed_focus)
    yield (estimate := passes.restore()[0])
    for _ in range(2):
        estimate = passes.restore(passes.propose(estimate)[0])[0]
    yield estimate
    yield by_one_kernel(passes, model.network, edge_kernel_of(passes))[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m recipes.blind.ablation", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each holds NAME_blurred.* and NAME_sharp.*")
    folders, device = parser.parse_args().folders, pick_device()
    model = Runtime(device).bundled_model("deblur", Deblur.warm_up, COMPANIONS)
    print(f"| Set | {' | '.join(METHODS)} |\n" + "| --- " * (1 + len(METHODS)) + "|")
    for folder in folders:
        gains = []
        for pair in pairs_in(folder):
            photo = to_planes(pair.blurred, device)
            results = (resized(result, photo.shape[1:]) for result in results_of(model, photo))
            gains.append([gain_db(to_pixels(result, pair.blurred), pair) for result in results])
        print(f"| {folder.name} | {' | '.join(f'{gain:+.1f}' for gain in np.mean(gains, 0))} |", flush=True)


if __name__ == "__main__":
    main()
