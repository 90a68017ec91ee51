"""Training, calibrating and scoring a classifier for spun frames."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from restora.restore.classify.network import InvariantNetwork
from restora.train.loop import Progress, train
from restora.train.spin import Spinner, reframe

BATCH = 128
RATE = 4e-3
LEAST_SHOTS = 1000  # A small held-out set is shot several times over.


@dataclass(frozen=True)
class Examples:
    pixels: Tensor  # (N, C, side, side) uint8
    classes: Tensor  # (N,)

    def __getitem__(self, which: slice | np.ndarray) -> "Examples":
        return Examples(self.pixels[which], self.classes[which])


def fit_classifier(
    network: InvariantNetwork,
    examples: Examples,
    held_out: Examples,
    checkpoint: Path,
    minutes: float,
    variety: float,
    seed: int = 0,
    report: Callable[[Progress], None] | None = None,
) -> tuple[Progress, float]:
    """Train and calibrate `network`, and return its accuracy on spun shots of `held_out`.

    `variety` is how much framing differs between shots, as a share of the side; exposure follows it.
    """
    spinner, device = Spinner(network.side), network.temperature.device
    chances = 1 / np.bincount(examples.classes)[examples.classes]  # Each class is drawn as often.
    ends = np.cumsum(chances / chances.sum())

    def loss_of(rng: np.random.Generator) -> Tensor:
        batch = examples[np.minimum(np.searchsorted(ends, rng.random(BATCH)), len(ends) - 1)]
        exposures = torch.from_numpy(np.exp(rng.normal(0, 3 * variety, (BATCH, 1, 1, 1)))).float()
        images = reframe((batch.pixels / 255 * exposures).clamp(max=1).to(device), rng, variety)
        return F.cross_entropy(
            network(spinner.shoot(images, rng, least=0)), batch.classes.to(device), label_smoothing=0.02
        )

    done = train(network, loss_of, checkpoint, minutes, seed, RATE, report)
    count = len(held_out.classes)
    shots = held_out[np.random.default_rng(seed).permutation(count * -(-LEAST_SHOTS // count)) % count]
    logits = logits_of(network, shots, spinner, seed)
    # Chance is kept possible, so that a small set without a mistake does not make the scores absolute.
    temperatures = torch.logspace(-0.5, 1, 60)
    losses = [
        F.cross_entropy(logits / t, shots.classes, label_smoothing=1 / (count + 2)) for t in temperatures
    ]
    network.temperature *= float(temperatures[torch.stack(losses).argmin()])
    return done, float((logits.argmax(1) == shots.classes).float().mean())


@torch.no_grad()
def logits_of(
    network: nn.Module,
    examples: Examples,
    spinner: Spinner,
    seed: int,
    centred: bool = False,
    turned: bool = False,
) -> Tensor:
    """On the examples as they are after 10 to 90 degrees of blur; if `turned`, from any angle."""
    rng, device, logits = np.random.default_rng(seed), next(network.parameters()).device, []
    for pixels in examples.pixels.split(BATCH):
        images = (pixels / 255).to(device)
        logits.append(
            network(
                spinner.shoot(reframe(images, rng, 0, True) if turned else images, rng, centred=centred)
            ).cpu()
        )
    return torch.cat(logits)
