"""Naming a frame by a trained model, which expects its subject in the middle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant

# Places are x + iy, in shares of the side from the middle.
STEPS = np.linspace(-0.12, 0.12, 7)
SEARCHED_PLACES = np.add.outer(STEPS, 1j * STEPS).ravel().tolist()
# The best of so many views must lie within this share of its class's limit. On generated parts, the search then
# lets no more foreign parts pass than the middle view alone.
SEARCHED_LIMIT = 0.7


@dataclass(frozen=True)
class Recognition:
    scores: Tensor  # (labels,), which sum to 1.
    matched: bool | None  # None if the model has not learnt its classes' limits.
    place: complex = 0j


def recognise(network: Any, image: Tensor, knows_limits: bool) -> Recognition:
    """`image` is (1, C, side, side) in [0, 1]."""
    scores = network(image)[0].softmax(0)
    if not scores.isfinite().all():
        raise FloatingPointError("The network gave no finite result.")
    matched = bool(network.novelty(image, scores.argmax()[None]) <= 1) if knows_limits else None
    return Recognition(scores, matched)


def off_centre(network: Any, image: Tensor, given: complex | None) -> Recognition | None:
    """The match that the model finds once the subject is moved to the middle, from `given` or from any place."""
    places, limit = (SEARCHED_PLACES, SEARCHED_LIMIT) if given is None else ([given], 1)
    views = _moved_to_middle(image, places)
    scores = network(views).softmax(1)
    novelty, best = network.novelty(views, scores.argmax(1)).min(0)
    return Recognition(scores[best], True, places[best]) if novelty <= limit else None


def _moved_to_middle(image: Tensor, places: Sequence[complex]) -> Tensor:
    images = image.expand(len(places), -1, -1, -1)
    matrices = constant([[[1, 0, 2 * x.real], [0, 1, 2 * x.imag]] for x in places], image.device)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)
