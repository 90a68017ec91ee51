"""`restora train classify`: a model of the user's own classes."""

import re
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer

from restora.compute.models import pick_device
from restora.errors import InputError, SetupError
from restora.logs import printable
from restora.media.image.thumbnail import read_thumbnail
from restora.model_store import ModelStore
from restora.service.s3 import S3
from restora.service.settings import Settings
from restora.service.storage import open_storage
from restora.tasks.classify.method.network import OpenSetNetwork
from restora.tasks.extensions import files_in
from restora.tasks.params import NAME
from restora.tasks.registry import companion_models
from restora.train.classifier import Examples, ValidationSet, fit_classifier
from restora.train.loader import default_loaders
from restora.train.loop import Stopped
from restora.train.open_set import fit_limits
from restora.train.publish import publish_if_better, recipe_of

# These three were set by hand, and are not calibrated.
SIDE = 40
VARIETY = 0.03
HELD_OUT_SHARE = 0.2


def train_classifier(settings: Settings, folder: Path, name: str, minutes: float, replace: bool) -> None:
    storage = open_storage(settings, S3(settings))
    bundled = [entry.name for entry in ModelStore(settings.model_dir).entries_with(companion_models())]
    if not re.fullmatch(NAME, name) or name in bundled:
        raise SetupError(
            f"{name!r} cannot be a model's name. Pass --name, with letters, digits, '.', '_' and '-'."
        )
    if not replace and name in (entry.name for entry in storage.own_models().entries_if_any()):
        raise SetupError(f"There is a model named {name} already. Pass --name or --replace.")
    labels, examples = _read(folder, settings)
    held = _held_out(examples)
    held_out, device = ValidationSet(examples[held]), pick_device(settings.device)

    torch.manual_seed(0)
    network = OpenSetNetwork(labels, SIDE, 3).to(device)
    with TemporaryDirectory() as scratch, typer.progressbar(length=100, label="Training") as bar:
        try:
            done = fit_classifier(
                network,
                examples[~held],
                held_out,
                Path(scratch, "checkpoint.pt"),
                minutes,
                VARIETY,
                default_loaders(device),
                report=lambda so_far: bar.update(min(int(100 * so_far.minutes / minutes), 100) - bar.pos),
            )
        except Stopped:  # Its checkpoint is not kept, so it cannot resume.
            raise SetupError("Training was stopped, and no model was saved.") from None
    fit_limits(network, examples[~held], examples[held], VARIETY)
    accuracy = held_out.accuracy(network)
    print(f"Held-out accuracy: {accuracy:.1%}, on {held.sum()} images under 10 to 90 degrees of spin.")

    recipe = recipe_of(f"restora train classify FOLDER --minutes {minutes:g}", 0, done)
    data = [f"{len(held)} images in {len(labels)} classes"]
    with storage.changing_models() as store:
        # A model of this name is here only if the user passed --replace.
        publish_if_better(
            network, store, name, "classify", recipe, data, held_out.loss, force=True, versioned=True
        )
    print(
        printable(f"Saved in {settings.storage_url or store.folder}. Post to /v1/classify with model={name}.")
    )


def _held_out(examples: Examples) -> np.ndarray:
    """A mask of the held-out images of each class.

    Images are ranked by a checksum of their pixels, so the split changes little as the folder grows.
    """
    ranks = np.array([zlib.crc32(image.tobytes()) for image in examples.pixels.numpy()])
    held = np.zeros(len(ranks), bool)
    for members in (np.flatnonzero(examples.classes == index) for index in examples.classes.unique()):
        count = max(round(HELD_OUT_SHARE * len(members)), 1)
        held[members[ranks[members].argsort()[:count]]] = True
    return held


def _read(folder: Path, settings: Settings) -> tuple[list[str], Examples]:
    classes = {
        part.name: files_in(part, "image")
        for part in sorted(folder.iterdir())
        if part.is_dir() and not part.name.startswith(".")
    }
    if len(classes) < 2:
        raise SetupError(f"{folder} must hold a folder of images for each of two or more classes.")
    for label, paths in classes.items():
        if printable(label) != label:  # It would be returned as a label, to programs that may print it.
            raise SetupError(
                f"{folder / label} has control characters in its name, or is not UTF-8. Rename it."
            )
        if len(paths) < 2:
            raise SetupError(
                f"{folder / label} has {len(paths)} images. A class needs two; for one, use a gallery."
            )
    files = [(index, path) for index, paths in enumerate(classes.values()) for path in paths]
    try:
        with typer.progressbar(files, label="Reading ") as shown:
            pixels = np.array([read_thumbnail(path, str(path), settings, SIDE) for _, path in shown])
    except InputError as error:
        raise SetupError(str(error)) from error
    return list(classes), Examples(
        torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous(), torch.tensor([index for index, _ in files])
    )
