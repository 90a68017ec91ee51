"""The weights that a run starts from."""

from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from restora.compute.models import load_model
from restora.model_store import ModelStore
from restora.tasks.dehaze.method.scene_encoder import SceneEncoder


def stored_weights() -> dict[str, torch.Tensor]:
    """The weights of the bundled dehazing model."""
    return dict(load_model(ModelStore(), "dehaze", torch.device("cpu")).network.state_dict())


@torch.no_grad()
def load_timm_weights(encoder: SceneEncoder, path: Path) -> None:
    """Fill `encoder` from the `model.safetensors` of timm's `mobilenetv3_large_100`."""
    from safetensors.torch import load_file  # Only this option needs the package.

    weights = load_file(path)
    layers = [("conv_stem", "bn1")]
    for block in sorted({name[: len("blocks.0.0")] for name in weights if ".conv_dw." in name}):
        if f"{block}.conv_pwl.weight" in weights:
            names = [("conv_pw", "bn1"), ("conv_dw", "bn2"), ("se.conv_reduce", ""), ("se.conv_expand", "")]
            names.append(("conv_pwl", "bn3"))
        else:
            names = [("conv_dw", "bn1"), ("conv_pw", "bn2")]
        layers += [(f"{block}.{conv}", norm and f"{block}.{norm}") for conv, norm in names]
    layers = [(conv, norm) for conv, norm in layers if f"{conv}.weight" in weights]
    convolutions = [part for part in encoder.modules() if isinstance(part, nn.Conv2d)]
    for convolution, (conv, norm) in zip(convolutions, layers, strict=True):
        weight, bias = weights[f"{conv}.weight"], weights.get(f"{conv}.bias")
        if norm:
            mean, variance, scale, shift = (
                weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
            )
            weight, bias = fuse_conv_bn_weights(weight, bias, mean, variance, 1e-5, scale, shift)
        convolution.load_state_dict({"weight": weight, "bias": bias})
