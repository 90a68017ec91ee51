"""Exporting a trained module to a model store."""

import copy
import hashlib
import io

import torch
from torch import nn

from restora.model_store import Interface, ModelEntry, ModelStore, Recipe


def export(
    model: nn.Module,
    store: ModelStore,
    name: str,
    task: str,
    recipe: Recipe,
    data: list[str],
    versioned: bool = False,
    dtype: torch.dtype = torch.float32,
) -> ModelEntry:
    """Save `model` as TorchScript. Its version is the start of the file's digest.

    `versioned` puts the version in the file's name too, for a store that workers read while it changes.
    The manifest takes the `interface` of the model's class, if it has one.
    A large model is stored with a `dtype` of float16, which halves its file.
    """
    buffer = io.BytesIO()
    torch.jit.save(torch.jit.script(copy.deepcopy(model).to("cpu", dtype).eval()), buffer)
    digest = hashlib.sha256(buffer.getvalue()).hexdigest()
    entry = ModelEntry(
        name=name,
        task=task,
        version=digest[:12],
        file=f"{name}-{digest[:12]}.pt" if versioned else f"{name}.pt",
        sha256=digest,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        recipe=recipe,
        data=data,
        interface=getattr(model, "interface", Interface()),
    )
    store.add(entry, buffer.getvalue())
    return entry
