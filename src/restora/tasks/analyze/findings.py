"""Analyze's output: the scores, and the steps that they advise."""

from typing import Any, NamedTuple

from restora.tasks.analyze.method.scores import ADVISED

DECIMALS = 4


class Blur(NamedTuple):
    score: float
    kind: str
    length_px: float  # In the input's pixels.


def output_of(blur: Blur, haze: float, shake: float | None) -> dict[str, Any]:
    """Blur is undone first, while its streaks still lie as the camera drew them. Moving the picture comes last."""
    scores = {"deblur": blur.score, "dehaze": haze, "stabilize": shake or 0.0}
    kind, length_px = (blur.kind, blur.length_px) if blur.score >= ADVISED else ("none", 0.0)
    return {
        "blur": {"score": _rounded(blur.score), "kind": kind, "length_px": round(length_px, 1)},
        "haze": {"score": _rounded(haze)},
        "shake": None if shake is None else {"score": _rounded(shake)},
        "steps": [{"task": task} for task, score in scores.items() if score >= ADVISED],
    }


def _rounded(score: float) -> float:
    """Rounding never lifts a score to where it would advise a repair."""
    return round(score if score >= ADVISED else min(score, ADVISED - 10**-DECIMALS), DECIMALS)
