"""How often a gallery's verdicts are wrong, on generated parts under each condition of an inspection line.

The thresholds were chosen on other parts than the default seed draws.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from recipes.classify.parts import Conditions, Part, defects_of, draw, photograph, random_part, sibling
from restora.cli.own_classifier import SIDE, VARIETY
from restora.media.image.picture import Picture
from restora.media.image.thumbnail import GALLERY_SIDE, thumbnail
from restora.tasks.classify.method.inspection import inspect
from restora.tasks.classify.method.matching import References, described, rank
from restora.tasks.classify.method.network import OpenSetNetwork
from restora.tasks.classify.method.recognition import off_centre, recognise
from restora.tasks.classify.method.verdict import verdict_on
from restora.train.classifier import Examples, ValidationSet, fit_classifier
from restora.train.open_set import fit_limits

CONDITIONS = {
    "Clean": Conditions(),
    "Noise": Conditions(noise=0.03),
    "Light": Conditions(exposure=0.25, shading=0.2, white_balance=0.06),
    "Off centre": Conditions(offset=0.1, zoom=0.06),
    "JPEG": Conditions(jpeg_quality=40),
    "Textured belt": Conditions(belt=0.04),
    "All at once": Conditions(0.02, 0.25, 0.2, 0.06, 0.1, 0.06, 60, 0.03),
}
REFERENCES = Conditions(offset=0.04)
PARTS, SIBLINGS = 20, 10
KINDS = "whole", "defective", "whole", "defective", "foreign"


@dataclass(frozen=True)
class Trial:
    kind: str
    is_right: bool
    ambiguous: bool
    passed: bool  # It matched, and did not differ.


def trials(
    parts: list[Part], references: References, conditions: Conditions, count: int, rng: np.random.Generator
) -> Iterator[Trial]:
    for number in range(count):
        kind, index = KINDS[number % len(KINDS)], int(rng.integers(len(parts)))
        part = random_part(rng) if kind == "foreign" else parts[index]
        drawn = draw(part, rng, str(rng.choice(defects_of(part))) if kind == "defective" else None)
        frame = photograph(drawn, max(rng.uniform(-0.1, math.pi / 2), 0), conditions, rng)
        ranking = rank(references, thumbnail(Picture(frame), GALLERY_SIDE), None)
        verdict = verdict_on(ranking, references.labels)
        yield Trial(
            kind, ranking.rows[0] == index, verdict.ambiguous, verdict.matched and inspect(ranking).worst < 1
        )


def errors(found: list[Trial]) -> str:
    def share(kind: str, wrong: list[bool]) -> str:
        return (
            f"{100 * np.mean([x for x, trial in zip(wrong, found, strict=True) if trial.kind == kind]):.1f}"
        )

    passed = [x.passed for x in found]
    return " | ".join(
        [
            share("whole", [not x for x in passed]),
            share("defective", passed),
            share("foreign", passed),
            share("whole", [x.ambiguous for x in found]),
            share("whole", [x.passed and not (x.is_right or x.ambiguous) for x in found]),
        ]
    )


@torch.no_grad()
def model_rates(rng: np.random.Generator, count: int) -> Iterator[tuple[str, float]]:
    """Train a model on ten sharp photos of each of five parts, and give the share of frames that it matches."""

    def small(frames: Iterable[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.array([thumbnail(Picture(x), SIDE) for x in frames])).permute(0, 3, 1, 2)

    def matched(drawings: Iterable[tuple[np.ndarray, np.ndarray]], conditions: Conditions) -> float:
        images = small(photograph(x, rng.uniform(0, math.pi / 2), conditions, rng) for x in drawings) / 255
        found = [recognise(network, x, True).matched or off_centre(network, x, None) for x in images.split(1)]
        return sum(map(bool, found)) / len(found)

    drawn = [draw(random_part(rng), rng) for _ in range(5)]
    studio = Conditions(exposure=0.05, offset=0.02, zoom=0.02)
    classes, held = torch.arange(50) // 10, np.arange(50) % 5 == 0
    examples = Examples(small(photograph(drawn[x], 0, studio, rng) for x in classes).contiguous(), classes)
    network = OpenSetNetwork(list("abcde"), SIDE, 3)
    with TemporaryDirectory() as folder, torch.enable_grad():
        fit_classifier(
            network, examples[~held], ValidationSet(examples[held]), Path(folder, "a"), 0.1, VARIETY, 0
        )
    fit_limits(network, examples[~held], examples[held], VARIETY)
    for name, conditions in CONDITIONS.items():
        yield name, matched((drawn[x % 5] for x in range(count)), conditions)
    yield "Other parts", matched((draw(random_part(rng), rng) for _ in range(count)), Conditions())
    yield "An empty belt", matched([(drawn[0][0], 0 * drawn[0][1])] * count, CONDITIONS["All at once"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m recipes.classify.calibrate", description=__doc__)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--galleries", type=int, default=3)
    parser.add_argument("--frames", type=int, default=40, help="for each gallery and condition")
    parser.add_argument("--model", action="store_true", help="measure a trained model in place of galleries")
    args = parser.parse_args()
    rng, found = np.random.default_rng(args.seed), defaultdict[str, list[Trial]](list)
    if args.model:
        for name, share in model_rates(rng, args.frames):
            print(f"{name}: {share:.0%} matched")
        return
    for _ in range(args.galleries):
        parts = [random_part(rng) for _ in range(PARTS)]
        parts += [sibling(part, rng) for part in parts[:SIBLINGS]]
        photos = (photograph(draw(part, rng), 0, REFERENCES, rng) for part in parts)
        pixels = np.array([thumbnail(Picture(photo), GALLERY_SIDE) for photo in photos])
        labels, absent = list(map(str, range(len(parts)))), torch.zeros(len(parts), dtype=torch.bool)
        references = References(labels, described(pixels, absent.device), absent, pixels.__getitem__)
        for name, conditions in CONDITIONS.items():
            found[name] += trials(parts, references, conditions, args.frames, rng)
    print("| % | False alarms | Missed defects | Foreign parts passed | Ties | Wrong label, with no tie |")
    for name, group in {**found, "Mean": [x for each in found.values() for x in each]}.items():
        print(f"| {name} | {errors(group)} |")


if __name__ == "__main__":
    main()
