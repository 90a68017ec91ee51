"""Calibrate one of analyze's scores against what its repair does to generated cases. Run it again to resume."""

import argparse
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from recipes.analyze import clips, photos
from recipes.analyze.report import agreement_table, calibration_table, fit_curve, held_out_scores
from recipes.analyze.trials import Trial, try_deblur, try_dehaze, try_stabilize
from recipes.photos import SUFFIXES
from recipes.stabilize.footage import grey_frames
from restora.compute.models import pick_device
from restora.compute.runtime import Runtime
from restora.engine.context import RunContext
from restora.limits import Limits
from restora.tasks.stabilize.method.mesh import Mesh

MIN_PHOTO_SIDE = 560
MOSAIC_EVERY = 4  # One round of the kinds in this many is made of four photos each, for a large scene.

Pending = Iterator[Callable[[RunContext], Trial]]


def photo_trials(args: argparse.Namespace) -> Pending:
    """No photo is used twice."""
    paths = sorted(path for path in args.photos.rglob("*") if path.suffix.lower() in SUFFIXES)
    paths = [paths[at] for at in np.random.default_rng(args.seed).permutation(len(paths))]
    unused = (path for path in paths if min(Image.open(path).size) >= MIN_PHOTO_SIDE)

    def run(chosen: list[Path], kind: str, seed: int, context: RunContext) -> Trial:
        scene = photos.scene_of([np.asarray(cv2.imread(str(x), cv2.IMREAD_COLOR_RGB)) for x in chosen])
        return (try_deblur if args.score == "blur" else try_dehaze)(scene, kind, seed, context)

    for index in range(args.cases):
        turn, kind = divmod(index, len(photos.KINDS))
        count = 4 if turn % MOSAIC_EVERY == MOSAIC_EVERY - 1 else 1
        chosen = [path for _, path in zip(range(count), unused, strict=False)]
        if len(chosen) < count:
            raise SystemExit(
                f"{args.photos} has photos of {MIN_PHOTO_SIDE} px a side for only {index} cases."
            )
        yield partial(run, chosen, photos.KINDS[kind], 1000 * args.seed + index)


def clip_trials(args: argparse.Namespace) -> Pending:
    trace, size = np.loadtxt(args.trace, delimiter=",", skiprows=1), Mesh(960, 540)
    footage = [[frame for _, frame in grey_frames(video, size)] for video in args.steady]
    if min(map(len, footage)) < clips.FRAMES:
        raise SystemExit(f"Each steady video needs {clips.FRAMES} frames.")
    for index in range(args.cases):
        turn, kind = divmod(index, len(clips.KINDS))
        seed = 1000 * args.seed + index
        yield partial(try_stabilize, footage[turn % len(footage)], trace, clips.KINDS[kind], seed)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m recipes.analyze", description=__doc__)
    scores = parser.add_subparsers(dest="score", required=True)
    for name, cases in (("blur", 160), ("haze", 160), ("shake", 60)):
        command = scores.add_parser(name)
        if name == "shake":
            command.add_argument("trace", type=Path, help="a hand-held gyro log: CSV with t,wx,wy,wz")
            command.add_argument("steady", type=Path, nargs="+", help="videos from a steady camera")
        else:
            command.add_argument("photos", type=Path, help="a folder of sharp, clear photos")
        command.add_argument("--cases", type=int, default=cases)
        command.add_argument("--seed", type=int, default=0)
        command.add_argument("--checkpoints", type=Path, default=Path("checkpoints"))
    args = parser.parse_args()

    args.checkpoints.mkdir(parents=True, exist_ok=True)
    (saved := args.checkpoints / f"analyze-{args.score}-{args.seed}.jsonl").touch()
    trials = [Trial(*json.loads(line)) for line in saved.read_text().splitlines()][: args.cases]
    context = RunContext(Runtime(pick_device()), None, Limits())
    for index, run in enumerate((clip_trials if args.score == "shake" else photo_trials)(args)):
        if index == len(trials):
            trials.append(context.runtime.run(partial(run, context)))
            with saved.open("a") as file:
                print(json.dumps(trials[-1], default=np.generic.item), file=file)

    print(agreement_table(trials), end="\n\n")
    if args.score == "haze":  # Its curve is learned with dehaze's model.
        print(calibration_table(trials, np.array([x.amount / (1 + x.amount) for x in trials])))
    else:
        print(calibration_table(trials, held_out_scores(trials)), fit_curve(trials), sep="\n")
    if found := [x for x in trials if x.kind in photos.BLURRED and x.blur_kind != "none"]:
        right = [x for x in found if x.blur_kind == photos.BLURRED[x.kind]]
        error = np.median([abs(x.measured_px / x.size - 1) for x in right])
        print(f"The kind is right in {len(right)} of {len(found)}; the length's median error is {error:.0%}.")


if __name__ == "__main__":
    main()
