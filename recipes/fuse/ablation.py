"""Train variants of the focus network for the same time, and compare them with scores that need none."""

import io
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recipes.fuse.fit import fit, validation
from recipes.photos import read_folder, read_photos
from recipes.recipe import add_gpu_options, parser_for, set_up
from restora.compute.metrics import psnr
from restora.compute.models import load_model
from restora.engine.context import ignore_progress
from restora.model_store import ModelStore
from restora.tasks.fuse.method import cues
from restora.tasks.fuse.method.blend import blend
from restora.tasks.fuse.method.network import WIDTHS, FocusNetwork
from restora.tasks.fuse.method.placed import PlacedFrames
from restora.tasks.fuse.method.placement import place
from restora.tasks.fuse.method.quality import SourceSamples, fusion_metrics
from restora.tasks.fuse.method.rpca import sparse_part
from restora.tasks.fuse.method.scores import COLOUR_NOISE, OUTPUTS, SPLIT
from restora.tasks.fuse.method.survey import survey

VARIANTS = {  # The number of levels, and whether RPCA is an input.
    "Network with one pooling, as in the paper, and RPCA": (2, True),
    "Network without RPCA": (4, False),
    "Network and RPCA": (4, True),
}


@dataclass(frozen=True)
class Energy:
    """A focus score with no network: a frame's energy cue, averaged over 16 pixels."""

    rpca: bool
    interface = FocusNetwork.interface

    def parameters(self) -> list[Tensor]:
        return []

    def __call__(self, features: list[Tensor]) -> Tensor:
        lead = features[0][:, 5 if self.rpca else 4, None]  # Over the stack's mean.
        score = 4 * F.avg_pool2d(lead, 8, 2, 3, count_include_pad=False)
        return whole_pixels(score.repeat(1, OUTPUTS, 1, 1))


@dataclass(frozen=True)
class WholePixels:
    """A network whose finest band decides for all bands."""

    network: Any
    interface = FocusNetwork.interface

    def parameters(self) -> Any:
        return self.network.parameters()

    def __call__(self, features: list[Tensor]) -> Tensor:
        return whole_pixels(self.network(features))


def whole_pixels(output: Tensor) -> Tensor:
    """Change a network's output so that pixels are picked whole, as they are in the paper."""
    output[:, SPLIT] = output[:, COLOUR_NOISE] = -100
    return output


def rpca_input(enabled: bool) -> AbstractContextManager[object]:
    """If `enabled`, RPCA's sparse part replaces the second band's energy among the cues, within this block."""

    def sparse_energy(level: Tensor, band: Tensor) -> Tensor:
        return cues.smoothed(sparse_part(cues.grey_of(level)).square())

    return patch.object(cues, "second_energy", sparse_energy) if enabled else nullcontext()


def read_pairs(folder: Path, device: torch.device) -> list[tuple[PlacedFrames, np.ndarray | None]]:
    """`NAME_a` and `NAME_b`, as they lie, and `NAME_sharp` if it is there."""
    images, pairs = {path.stem: image for path, image in read_folder(folder).items()}, []
    for name in (stem.removesuffix("_a") for stem in images if stem.endswith("_a")):
        frames = [images[f"{name}_a"], images[f"{name}_b"]]
        stack = survey(frames, io.BytesIO(), ignore_progress)
        pairs.append(
            (
                PlacedFrames(frames, place(stack, False, True, ignore_progress), stack, device),
                images.get(f"{name}_sharp"),
            )
        )
    return pairs


def main() -> None:
    parser = parser_for("recipes.fuse.ablation", __doc__, minutes=1)
    parser.add_argument("photos", type=Path, help="a folder of sharp photos to train on")
    parser.add_argument(
        "tests", type=Path, nargs="+", help="folders of pairs: PSNR if they have a truth, else Q^AB/F"
    )
    add_gpu_options(parser)
    args = parser.parse_args()
    device, (photos, held_out) = set_up(args), read_photos(args.photos)
    validate = validation(held_out, device)
    methods: dict[str, tuple[Any, bool]] = {  # The focus score, and whether it needs RPCA.
        "No network: Laplacian energy": (Energy(rpca=False), False),
        "No network: RPCA's sparse part": (Energy(rpca=True), True),
    }
    for index, (name, (levels, rpca)) in enumerate(VARIANTS.items()):
        torch.manual_seed(args.seed)
        network = FocusNetwork(WIDTHS[:levels]).to(device)
        methods[name] = network, rpca
        with rpca_input(rpca):
            fit(network, photos, validate, args.checkpoints / f"fuse-variant-{index}.pt", args)
    served = load_model(ModelStore(), "fuse", device).network
    methods |= {
        "As served, but with whole pixels": (WholePixels(served), False),
        "As served": (served, False),
    }

    columns = [read_pairs(folder, device) for folder in args.tests]
    print("| Focus score |", " | ".join(folder.name for folder in args.tests), "| ms a megapixel |")
    print("| --- " * (2 + len(columns)) + "|")
    for name, (method, rpca) in methods.items():
        cells, seconds, megapixels = [], 0.0, 0.0
        for pairs in columns:
            scores = []
            for frames, sharp in pairs:
                with rpca_input(rpca):
                    started, samples = time.process_time(), SourceSamples(frames)
                    pixels = blend(method, frames, ignore_progress, samples).pixels
                    seconds += time.process_time() - started
                megapixels += len(frames) * pixels[..., 0].size / 1e6
                scores.append(
                    fusion_metrics(pixels, samples)["qabf"] if sharp is None else psnr(pixels, sharp)
                )
            cells.append(f"{np.mean(scores):.{4 if sharp is None else 1}f}")
        print("|", " | ".join([name, *cells]), f"| {1000 * seconds / megapixels:.0f} |", flush=True)


if __name__ == "__main__":
    main()
