"""Half precision, on devices where it is both faster and as good."""

import copy
import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

log = logging.getLogger(__name__)

MAX_ERROR = 0.5 / 255  # RMS, with white at 1.


def try_half_precision(layers: Any, device: torch.device, trial: Callable[[], Tensor]) -> None:
    """Turn `layers` to bfloat16, unless that changes what `trial` gives, whose values are in [0, 1]."""
    exact = trial()
    if not _has_bfloat16(device):
        return
    weights = copy.deepcopy(layers.state_dict())
    layers.to(torch.bfloat16)
    if not (error := float((trial() - exact).square().mean().sqrt())) <= MAX_ERROR:
        log.warning("Half precision errs by %.2g on %s, and is not used", error, device)
        layers.to(torch.float32).load_state_dict(weights)


def precision_of(layers: Any) -> torch.dtype:
    return next((weights.dtype for weights in layers.parameters()), torch.float32)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu._is_avx512_bf16_supported())
