"""What a ranking of references means: whether the best is a match, and whether another label ties with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from restora.tasks.classify.method.matching import Ranking

# `python -m recipes.classify.calibrate` gives the rates of error that these lead to.
MIN_MATCH_SCORE = 0.88
# Two labels tie if their scores differ by less than a share of what the best leaves unexplained, plus a margin.
TIE_SHARE, TIE_MARGIN = 0.3, 0.001


@dataclass(frozen=True)
class Verdict:
    # By label, best first: the share of the frame's detail that a reference explains.
    scores: dict[str, float]
    matched: bool
    ambiguous: bool


def verdict_on(ranking: Ranking, labels: Sequence[str]) -> Verdict:
    scores: dict[str, float] = {}
    # Several references may share a label.
    for row, misfit in zip(ranking.rows, ranking.misfits, strict=True):
        scores.setdefault(labels[row], 1 - misfit)
    best, *others = scores.values()
    matched = best >= MIN_MATCH_SCORE
    return Verdict(
        scores, matched, matched and any(best - x < TIE_SHARE * (1 - best) + TIE_MARGIN for x in others)
    )
