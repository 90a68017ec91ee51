"""Precision: exact float32 by default, and half precision where it is both faster and as good."""

import copy
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

log = logging.getLogger(__name__)

# Half precision is used only if its RMS error is at most half of an 8-bit level, where white is 1.
MAX_ERROR = 0.5 / 255


class _ExactFloat32:
    """Turns off TF32 and similar reduced precisions.

    torch's switches apply to the whole process, so the last thread to leave restores them.
    """

    def __init__(self) -> None:
        self.lock, self.users, self.undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self._switch()
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.undo.close()

    def _switch(self) -> None:
        backends: Any = torch.backends
        cudnn, mkldnn = backends.cudnn, backends.mkldnn
        operations = (cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul)
        for operation in operations:
            self.undo.callback(_restore_precision, operation, operation.fp32_precision)
        # torch also has older switches, and refuses to read one that disagrees with the newer ones.
        with suppress(RuntimeError):
            self.undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            self.undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        for operation in operations:
            operation.fp32_precision = "ieee"


def _restore_precision(operation: Any, precision: str) -> None:
    operation.fp32_precision = "none"  # Inherit from the backend again, if that gives the earlier setting.
    if operation.fp32_precision != precision:
        operation.fp32_precision = precision


_EXACT_FLOAT32 = _ExactFloat32()


@contextmanager
def standard_precision() -> Iterator[None]:
    """Compute float32 exactly, so that a GPU gives what the CPU does, whatever the caller has set in torch."""
    with _EXACT_FLOAT32, torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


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
    # oneDNN also says yes where it only emulates bfloat16, and the processor does even if oneDNN is limited to AVX2.
    return bool(torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported())
