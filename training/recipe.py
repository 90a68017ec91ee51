"""What every training command shares: its options, its set-up and its record in the manifest."""

import argparse
import logging
from pathlib import Path

import cv2
import torch
from torch import nn

from restora.model_store import ModelStore, Recipe
from restora.train.export import export
from restora.train.loop import Progress


def parser_for(module: str, description: str | None, minutes: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--minutes", type=float, default=minutes, help="processor time, summed over threads")
    parser.add_argument("--checkpoints", type=Path, default=Path("checkpoints"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    return parser


def add_store_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--store", type=Path, default=Path("model_store"))
    parser.add_argument(
        "--credit", action="append", help="a source and licence of your data, for the manifest"
    )


def set_up(args: argparse.Namespace) -> torch.device:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    cv2.setNumThreads(0)
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(args.seed)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def publish(
    model: nn.Module, task: str, folders: str, args: argparse.Namespace, done: Progress, data: list[str]
) -> None:
    recipe = Recipe(
        command=f"python -m training.{task} {folders} --minutes {args.minutes:g}",
        seed=args.seed,
        steps=done.steps,
        processor_minutes=round(done.minutes, 1),
        torch_version=torch.__version__,
    )
    entry = export(model, ModelStore(args.store), task, task, recipe, args.credit or data)
    print(f"Wrote {args.store / entry.file}, version {entry.version}.")
