"""Recognising a lack of GPU memory, and running work in batches that shrink when it occurs."""

import gc
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from restora.compute.graphs import forget_graphs

Piece = TypeVar("Piece")
Result = TypeVar("Result")

log = logging.getLogger(__name__)

# Only torch's own allocator raises `OutOfMemoryError`, and TorchScript turns even that into a `RuntimeError`.
OUT_OF_MEMORY_PHRASES = (
    "out of memory",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "_ALLOC_FAILED",  # cuFFT, cuBLAS, cuSOLVER, and cuDNN 8.
    "_ALLOCATION_FAILED",  # cuDNN 9.
    # These have other causes too, but they are what a library says when it has no room for a plan or a handle.
    "CUFFT_INTERNAL_ERROR",
    "CUBLAS_STATUS_NOT_INITIALIZED",
    "CUDNN_STATUS_NOT_INITIALIZED",
    "when calling `cusolverDnCreate",
    "unable to find an engine to execute this computation",  # cuDNN has no room for any algorithm's workspace.
)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error` means that the GPU ran out of memory, so that a smaller piece of work may succeed."""
    if isinstance(error, torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in OUT_OF_MEMORY_PHRASES)


def free_gpu_memory() -> None:
    """Hand cached memory back to the driver, from which CUDA's libraries allocate.

    Call it after the `except` block has ended: until then, the traceback holds the failed work's tensors.
    """
    if torch.cuda.is_initialized():
        forget_graphs()
        gc.collect()
        torch.backends.cuda.cufft_plan_cache.clear()
        torch.cuda.empty_cache()


def in_batches(
    function: Callable[[Sequence[Piece]], Result], pieces: Sequence[Piece], batch_size: int
) -> Iterator[tuple[Sequence[Piece], Result]]:
    """Yield each batch of `pieces`, in order, with what `function` returns for it.

    When memory runs out, that batch and all later ones are halved, and the finished ones are not run again.
    So `function` must change nothing that a second call would read. If a single piece does not fit, the
    error is raised.
    """
    start = 0
    while batch := pieces[start : start + max(batch_size, 1)]:
        try:
            result = function(batch)
        except RuntimeError as error:
            if len(batch) == 1 or not is_out_of_memory(error):
                raise
            batch_size = len(batch) // 2
            log.warning("The GPU ran out of memory, so batches shrink from %d to %d", len(batch), batch_size)
        else:
            yield batch, result
            del result  # The next batch may need its memory.
            start += len(batch)
            continue
        free_gpu_memory()
