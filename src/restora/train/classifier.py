"""Training, calibrating and scoring a classifier for spun frames."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from restora.tasks.classify.method.network import InvariantNetwork
from restora.train.loader import Loader
from restora.train.loop import TrainingProgress, train
from restora.train.spin import SpinSimulator, reframe
from restora.train.validation import HELD_OUT_SEED

BATCH = 128
LEARNING_RATE = 4e-3
# A smaller validation set is repeated, with different blurs, to reach this size.
MIN_VALIDATION_SAMPLES = 1000


@dataclass(frozen=True)
class Examples:
    pixels: Tensor  # (N, C, side, side) uint8
    classes: Tensor  # (N,)

    def __getitem__(self, which: slice | np.ndarray) -> "Examples":
        return Examples(self.pixels[which], self.classes[which])


class Batch(NamedTuple):
    images: Tensor  # (B, C, side, side) in [0, 1]
    classes: Tensor


class ValidationSet:
    """Held-out examples under 10 to 90 degrees of spin. Every network is given the same blurs and noise."""

    def __init__(self, examples: Examples) -> None:
        count = len(examples.classes)
        order = np.random.default_rng(HELD_OUT_SEED).permutation(count * -(-MIN_VALIDATION_SAMPLES // count))
        self.samples, self.simulator = examples[order % count], SpinSimulator(examples.pixels.shape[2])
        # Label smoothing keeps a small set with no mistakes from calibrating the scores to exactly 0 and 1.
        self.smoothing = 1 / (count + 2)

    def loss(self, network: Any) -> float:
        return self._cross_entropy(self._logits(network))

    def accuracy(self, network: Any) -> float:
        return float((self._logits(network).argmax(1) == self.samples.classes).float().mean())

    def calibrate(self, network: InvariantNetwork) -> None:
        logits, temperatures = self._logits(network), torch.logspace(-0.5, 1, 60).tolist()
        network.temperature *= min(temperatures, key=lambda t: self._cross_entropy(logits / t))

    def _logits(self, network: Any) -> Tensor:
        return logits_of(network, self.samples, self.simulator, HELD_OUT_SEED)

    def _cross_entropy(self, logits: Tensor) -> float:
        return float(F.cross_entropy(logits, self.samples.classes, label_smoothing=self.smoothing))


def classifier_loss(network: nn.Module, batch: Batch, smoothing: float = 0.0) -> Tensor:
    return F.cross_entropy(network(batch.images), batch.classes, label_smoothing=smoothing)


def fit_classifier(
    network: InvariantNetwork,
    examples: Examples,
    held_out: ValidationSet,
    checkpoint: Path,
    minutes: float,
    augmentation: float,
    loaders: int,
    seed: int = 0,
    report: Callable[[TrainingProgress], None] | None = None,
) -> TrainingProgress:
    """Train `network`, and calibrate its scores on `held_out`.

    `augmentation` is how much the framing varies, as a share of the side. Exposure varies in proportion.
    """
    simulator = SpinSimulator(network.side)
    # All classes are drawn equally often.
    probabilities = 1 / np.bincount(examples.classes)[examples.classes]
    ends = np.cumsum(probabilities / probabilities.sum())

    def draw(rng: np.random.Generator) -> Batch:
        chosen = examples[np.minimum(np.searchsorted(ends, rng.random(BATCH)), len(ends) - 1)]
        exposures = torch.from_numpy(np.exp(rng.normal(0, 3 * augmentation, (BATCH, 1, 1, 1)))).float()
        images = reframe((chosen.pixels / 255 * exposures).clamp(max=1), rng, augmentation)
        return Batch(simulator.simulate(images, rng, min_steps=0), chosen.classes)

    loss_of, loader = partial(classifier_loss, network, smoothing=0.02), Loader(draw, loaders)
    done = train(network, loss_of, checkpoint, minutes, seed, LEARNING_RATE, report, held_out.loss, loader)
    held_out.calibrate(network)
    return done


@torch.no_grad()
def logits_of(
    network: nn.Module,
    examples: Examples,
    simulator: SpinSimulator,
    seed: int,
    centred: bool = False,
    turned: bool = False,
) -> Tensor:
    """Return the logits for `examples` under 10 to 90 degrees of blur. `turned` also rotates them at random."""
    rng, device, logits = np.random.default_rng(seed), next(network.parameters()).device, []
    for pixels in examples.pixels.split(BATCH):
        images = (pixels / 255).to(device)
        images = reframe(images, rng, 0, turn=True) if turned else images
        logits.append(network(simulator.simulate(images, rng, centred=centred)).cpu())
    return torch.cat(logits)
