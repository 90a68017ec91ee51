"""Fitting a score's curve to trials, and the tables that say how well the score holds."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from recipes.analyze.trials import Trial
from restora.tasks.analyze.method.scores import Curve

# A steeper curve would give nearly all faults the score 1, and a score must also tell a large one from a small one.
EXPONENTS = np.arange(0.5, 3.01, 0.1)
BANDS = (0, 0.1, 0.5, 0.9, 1.001)


def fit_curve(trials: Sequence[Trial]) -> Curve:
    """The most likely exponents, if a score is the probability that the repair clearly improves the file."""
    logs = np.log([max(trial.amount, 1e-3) for trial in trials])
    signs = np.where([trial.improved for trial in trials], 1, -1)
    losses = np.logaddexp(0, -EXPONENTS[:, None] * logs * signs)
    return Curve(*(round(float(EXPONENTS[(losses @ side).argmin()]), 1) for side in (logs < 0, logs >= 0)))


def held_out_scores(trials: Sequence[Trial]) -> np.ndarray:
    """Each trial's score on the curve that is fitted to all the others."""
    return np.array(
        [fit_curve([*trials[:at], *trials[at + 1 :]]).score(x.amount) for at, x in enumerate(trials)]
    )


def agreement_table(trials: Sequence[Trial]) -> str:
    lines = ["| Kind | Cases | Advised | Of those, changed | Improved | Made worse | Changed unadvised |"]
    for kind in dict.fromkeys(trial.kind for trial in trials):
        cases = [x for x in trials if x.kind == kind]
        advised = [x for x in cases if x.amount >= 1]
        counts = np.sum([(0, 0, 0), *((x.changed, x.improved, x.gain < 0) for x in advised)], 0)
        unadvised = sum(x.changed and x.amount < 1 for x in cases)
        lines.append(f"| {' | '.join(map(str, (kind, len(cases), len(advised), *counts, unadvised)))} |")
    return "\n".join([lines[0], "| --- " * 7 + "|", *lines[1:]])


def calibration_table(trials: Sequence[Trial], scores: np.ndarray) -> str:
    lines = ["| Score | Cases | Mean score | Share improved |", "| --- " * 4 + "|"]
    improved = np.array([trial.improved for trial in trials])
    for low, high in pairwise(BANDS):
        if (band := (low <= scores) & (scores < high)).any():
            figures = f"{band.sum()} | {scores[band].mean():.2f} | {improved[band].mean():.2f}"
            lines.append(f"| {low:g} to {round(high, 1):g} | {figures} |")
    return "\n".join([*lines, f"\nBrier score: {np.square(scores - improved).mean():.3f}"])
