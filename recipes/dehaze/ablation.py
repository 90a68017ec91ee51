"""Train variants of the dehazing network for the same time, and compare them with peers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers import auto_levels, dark_channel
from recipes.dehaze.fit import add_options, fit, sources_of, validation
from recipes.dehaze.loss import batch_loss
from recipes.dehaze.pretrained import stored_weights
from recipes.photos import read_folder
from recipes.recipe import parser_for, set_up
from restora.compute.metrics import psnr, ssim
from restora.compute.models import load_model
from restora.model_store import ModelStore
from restora.tasks.dehaze.method.frame import dehaze, plan_for
from restora.tasks.dehaze.method.network import WIDTHS, DehazeNetwork


class WithoutSceneEncoder(DehazeNetwork):
    def _read_scene(self, thumbnail: Tensor, ranked: Tensor) -> list[Tensor]:
        return [thumbnail.new_zeros(1, width, 1, 1) for width in WIDTHS[1:]]


class WithoutScattering(WithoutSceneEncoder):
    """The paper's method: it fuses only the three derived images, with weights at the finest resolution."""

    def _maps(self, fine: Tensor, coarse: Tensor, airlight: Tensor, small: Tensor) -> Tensor:
        haze, airlight, derived, scattered, restraint = (
            super()._maps(fine, coarse, airlight, small).split(3, 1)
        )
        return torch.cat([haze, airlight, derived + 0.3 * fine + 0.33, 0 * scattered, restraint], 1)


VARIANTS = {  # The network, and its number of passes.
    "The paper's three candidates, two passes": (WithoutScattering, 2),
    "With the scattering law, one pass": (WithoutSceneEncoder, 1),
    "With the scattering law, two passes": (WithoutSceneEncoder, 2),
    "With the scene encoder too": (DehazeNetwork, 2),
}


def read_pairs(folders: list[Path]) -> list[tuple[np.ndarray, np.ndarray]]:
    pairs = []
    for folder in folders:
        clear = {path.stem: image for path, image in read_folder(folder / "clear").items()}
        pairs += [(image, clear[path.stem]) for path, image in read_folder(folder / "hazy").items()]
    return pairs


def by_network(network: Any, device: torch.device, pixels: np.ndarray) -> np.ndarray:
    """Dehaze fully, whatever the network's judgement, which takes longer to learn than a variant is given."""
    return dehaze(pixels, replace(plan_for(network, pixels, device), haze_score=1.0))


def main() -> None:
    parser = parser_for("recipes.dehaze.ablation", __doc__, minutes=2)
    add_options(parser)
    parser.add_argument(
        "--test",
        type=Path,
        nargs="+",
        action="append",
        required=True,
        help="one column's folders, each with hazy/ and clear/",
    )
    args = parser.parse_args()
    device, (sources, held_out) = set_up(args), sources_of(args)

    methods: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "Hazy input": lambda pixels: pixels,
        "Auto-levels": auto_levels,
        "Dark channel": dark_channel,
    }
    encoder = {name: weights for name, weights in stored_weights().items() if name.startswith("scene.")}
    for index, (name, (kind, passes)) in enumerate(VARIANTS.items()):
        torch.manual_seed(args.seed)
        network = kind().to(device)
        network.load_state_dict(encoder, strict=False)
        network.passes = passes
        loss = partial(batch_loss, scattering=kind is not WithoutScattering)
        validate = validation(held_out, device, loss)
        fit(network, sources, validate, args.checkpoints / f"dehaze-variant-{index}.pt", args, loss)
        methods[name] = partial(by_network, network, device)
    served = load_model(ModelStore(), "dehaze", device).network
    methods["As served"] = lambda pixels: dehaze(pixels, plan_for(served, pixels, device))

    columns = [read_pairs(folders) for folders in args.test]
    print(
        "| Method |",
        " | ".join(folders[0].name for folders in args.test),
        "|\n" + "| --- " * (1 + len(columns)) + "|",
    )
    for name, method in methods.items():
        cells = []
        for pairs in columns:
            results = ((method(hazy), clear) for hazy, clear in pairs)
            cells.append(
                "{:.1f} / {:.3f}".format(*np.mean([(psnr(*pair), ssim(*pair)) for pair in results], 0))
            )
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
