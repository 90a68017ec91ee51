"""Calibrating the network's judgement of the need, on held-out scenes."""

from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_expit

from recipes.dehaze.loss import draw_batch
from recipes.dehaze.sources import Sources
from restora.tasks.dehaze.method.network import DehazeNetwork
from restora.train.loader import Loader
from restora.train.validation import HELD_OUT_SEED

MAX_BATCHES = 100
CLEAR_PER_HAZY = 2  # Most photos that are sent to analyze or enhance have no haze. Set by hand.


@torch.no_grad()
def calibrate(network: DehazeNetwork, held_out: Sources, steps: int) -> None:
    """Make the score a probability for when there are `CLEAR_PER_HAZY` clear photos to a hazy one, by Platt scaling.

    Training shows three hazy photos for each clear one, so the raw score leans towards haze.
    """
    count, device = min(steps + 1, MAX_BATCHES), network.calibration.device
    network.calibration.copy_(torch.tensor([1.0, 0.0]))
    batches = Loader(partial(draw_batch, held_out)).take(count, HELD_OUT_SEED, device)
    logits = torch.cat([network(batch.hazy)[1] for batch in batches]).double().cpu().numpy()
    need = torch.cat([batch.need for batch in batches]).double().cpu().numpy()

    def cross_entropy(line: np.ndarray) -> float:
        scaled = line[0] * logits + line[1]
        hazy, clear = need @ log_expit(scaled), (1 - need) @ log_expit(-scaled)
        return float(-hazy / (need.sum() + 1) - CLEAR_PER_HAZY * clear / ((1 - need).sum() + 1))

    fitted = minimize(cross_entropy, np.array([1.0, 0.0]), bounds=[(0.2, 3), (-5, 5)]).x
    network.calibration.copy_(torch.from_numpy(fitted))
