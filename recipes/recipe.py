"""What every training command shares: its options, its set-up and its record in the manifest."""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import Tensor, nn

from restora.compute.graphs import use_graphs
from restora.compute.models import load_model
from restora.errors import SetupError
from restora.model_store import ModelStore
from restora.train.loader import Draw, Loader, default_loaders
from restora.train.loop import TrainingProgress, train
from restora.train.publish import StoredModelKeptError, publish_if_better, recipe_of
from restora.train.validation import Validate


def parser_for(module: str, description: str | None, minutes: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument(
        "--minutes", type=float, default=minutes, help="wall time on a GPU, else processor time"
    )
    parser.set_defaults(recipe=module.removeprefix("recipes."))
    parser.add_argument("--checkpoints", type=Path, default=Path("checkpoints"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--loaders",
        type=_count,
        help="processes that make batches on the CPU; by default, the spare cores with a GPU, else 0",
    )
    parser.add_argument("--bfloat16", action="store_true", help="faster, on a processor that has it")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("it must be a whole number, 0 or more")
    return int(text)


def add_gpu_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch-factor", type=int, default=1, help="enlarges the batches, to fill a GPU")
    parser.add_argument("--graphs", action="store_true", help="replay each step on a GPU as a CUDA graph")


def add_store_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--store", type=Path, default=Path("model_store"))
    parser.add_argument(
        "--credit", action="append", help="a source and licence of your data, for the manifest"
    )
    parser.add_argument("--force", action="store_true", help="replace the stored model without comparing")


def set_up(args: argparse.Namespace) -> torch.device:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    cv2.setNumThreads(0)
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = True
    use_graphs(vars(args).get("graphs", False))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if args.loaders is None:
        args.loaders = default_loaders(device)
    return device


def start_from_bundled(network: nn.Module, name: str, checkpoints: Path) -> TrainingProgress:
    """Give `network` the bundled model's weights, and return the training that they have had.

    A copy stays with the checkpoints, so a run that has replaced the bundled model still knows its start.
    """
    bundled, start = ModelStore(), ModelStore(checkpoints / f"{name}-start")
    if not start.entries_if_any():
        start.add(bundled.entry(name), bundled.read(bundled.entry(name)))
    network.load_state_dict(load_model(start, name, torch.device("cpu")).network.state_dict())
    recipe = start.entry(name).recipe
    return TrainingProgress(recipe.steps, recipe.processor_minutes + recipe.gpu_minutes, recipe.gpu_minutes)


def train_on(
    network: nn.Module,
    loss: Callable[[Any, Any], Tensor],
    draw: Draw,
    validate: Validate,
    checkpoint: Path,
    args: argparse.Namespace,
    learning_rate: float,
    recorded: bool = False,
) -> TrainingProgress:
    """Lower `loss(network, batch)` on the batches of `draw`, with the budget, seed and loaders of `args`."""
    loss_of, loader = partial(loss, network), Loader(draw, args.loaders)
    options: dict[str, Any] = {"validate": validate, "loader": loader, "recorded": recorded}
    return train(network, loss_of, checkpoint, args.minutes, args.seed, learning_rate, **options)


def use_bfloat16(*parts: nn.Module) -> None:
    """Train these parts of a model in bfloat16. Their inputs, outputs and weights stay float32."""
    for part in parts:
        part.forward = partial(_in_bfloat16, part)


def _in_bfloat16(part: nn.Module, *inputs: Any) -> Any:
    forward = partial(type(part).forward, part)
    if not part.training:
        return forward(*inputs)
    with torch.autocast(inputs[0].device.type, torch.bfloat16):
        outputs = forward(*(x if x is None else x.bfloat16() for x in inputs))
    return tuple(x.float() for x in outputs) if isinstance(outputs, tuple) else outputs.float()


def publish(
    model: nn.Module,
    task: str,
    folders: str,
    args: argparse.Namespace,
    done: TrainingProgress,
    data: list[str],
    name: str,
    validate: Validate,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Put `model` in the store, unless the one there has a lower loss by `validate`."""
    command = f"python -m recipes.{args.recipe} {folders} --minutes {args.minutes:g}"
    if (factor := vars(args).get("batch_factor", 1)) > 1:
        command += f" --batch-factor {factor}"
    recipe = recipe_of(command + " --bfloat16" * args.bfloat16, args.seed, done)
    for part in model.modules():
        vars(part).pop("forward", None)  # Undoes `use_bfloat16`.
    store, data = ModelStore(args.store), args.credit or data
    try:
        entry = publish_if_better(model, store, name, task, recipe, data, validate, args.force, dtype=dtype)
    except StoredModelKeptError as error:
        print(f"{error} To replace it anyway, run the command again with --force.")
    except SetupError as error:
        raise SystemExit(str(error)) from error
    else:
        print(f"Wrote {args.store / entry.file}, version {entry.version}.")
