"""Teaching a trained classifier how far a frame may lie from each of its classes."""

import numpy as np
import torch
from torch import Tensor

from restora.tasks.classify.method.network import OpenSetNetwork
from restora.train.classifier import Examples
from restora.train.spin import SpinSimulator, as_on_a_line
from restora.train.validation import HELD_OUT_SEED

FRAMES_TO_FIT, FRAMES_TO_CALIBRATE, BATCH = 384, 192, 64  # For each class.
# A class's limit is this many times the distance that this share of its held-out frames stays within. The margin was
# chosen on generated parts, since real frames differ from simulated ones in ways that the simulation lacks.
MARGIN, KEPT_SHARE = 1.25, 0.99


@torch.no_grad()
def fit_limits(network: OpenSetNetwork, examples: Examples, held_out: Examples, variety: float) -> None:
    """`variety` is how much the framing may vary, as a share of the side."""
    rng, simulator = np.random.default_rng(HELD_OUT_SEED), SpinSimulator(network.side)
    device, labels = network.temperature.device, range(len(network.labels))

    def features(source: Examples, label: int, count: int) -> list[Tensor]:
        pixels = source.pixels[source.classes == label]
        batches = pixels[rng.permutation(max(len(pixels), count))[:count] % len(pixels)].split(BATCH)
        found = (network.features(as_on_a_line(x / 255, simulator, rng, variety).to(device)) for x in batches)
        return list(map(torch.cat, zip(*found, strict=True)))

    network.eval()
    novelties = network.of_profile, network.of_hidden
    by_class = [features(examples, label, FRAMES_TO_FIT) for label in labels]
    for kind, novelty in enumerate(novelties):
        novelty.fit([each[kind] for each in by_class])
    for label in labels:
        classes = torch.full((FRAMES_TO_CALIBRATE,), label, device=device)
        for novelty, found in zip(novelties, features(held_out, label, FRAMES_TO_CALIBRATE), strict=True):
            novelty.limits[label] = MARGIN * novelty(found, classes).quantile(KEPT_SHARE) + 1e-6
