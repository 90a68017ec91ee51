"""CUDA graphs, for work that is hundreds of small operations on tensors of a few shapes.

The host needs longer to queue such operations than the card needs to run them. A graph queues them all at once.
Graphs have not run on a card yet, so they are off unless a benchmark, a recipe or a test turns them on.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

KEPT_GRAPHS = 64

_lock = threading.Lock()  # All calls of a graph share its inputs and outputs.
_wanted = threading.Event()


class _Layout(NamedTuple):
    shape: torch.Size
    dtype: torch.dtype


def use_graphs(wanted: bool) -> None:
    """Turn graphs on or off for the whole process."""
    if wanted:
        _wanted.set()
    else:
        _wanted.clear()
        forget_graphs()


def replayed(function: Callable[..., Sequence[Tensor]], *arguments: Any) -> Sequence[Tensor]:
    """What `function` returns. With graphs on, a GPU records it once for each set of shapes and other arguments.

    So it must not wait for the card or copy from the host, and two calls must have the effect of one. It must not
    use an FFT either, since torch may free a plan that a graph still needs.
    """
    tensors = [x for x in arguments if isinstance(x, Tensor)]
    if not (_wanted.is_set() and tensors[0].is_cuda):
        return function(*arguments)
    key = tuple(_Layout(x.shape, x.dtype) if isinstance(x, Tensor) else x for x in arguments)
    with _lock:
        graph = _graph_for(function, key, tensors[0].device)
        return graph.run(function, arguments)


def forget_graphs() -> None:
    """Free the memory that the graphs hold."""
    with _lock:
        _graph_for.cache_clear()


class _Graph:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.recorded: tuple[torch.cuda.CUDAGraph, list[Any], Sequence[Tensor]] | None = None

    def run(self, function: Callable[..., Sequence[Tensor]], arguments: Sequence[Any]) -> list[Tensor]:
        self.recorded = self.recorded or self._record(function, arguments)
        graph, inputs, outputs = self.recorded
        for kept, given in zip(inputs, arguments, strict=True):
            if isinstance(given, Tensor):
                kept.copy_(given)
        graph.replay()
        return [output.clone() for output in outputs]

    def _record(
        self, function: Callable[..., Sequence[Tensor]], arguments: Sequence[Any]
    ) -> tuple[torch.cuda.CUDAGraph, list[Any], Sequence[Tensor]]:
        inputs = [x.clone() if isinstance(x, Tensor) else x for x in arguments]
        graph, usual = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self.device)
        stream = _recording_stream(self.device)
        stream.wait_stream(usual)
        # `torch.cuda.graph` would also empty the allocator's cache, which the job then fills again.
        with torch.cuda.stream(stream):
            function(*inputs)  # Libraries set themselves up in a first call, which cannot be recorded.
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                outputs = function(*inputs)
            finally:
                graph.capture_end()
        usual.wait_stream(stream)
        return graph, inputs, outputs


@lru_cache(KEPT_GRAPHS)
def _graph_for(function: Hashable, arguments: Hashable, device: torch.device) -> _Graph:
    return _Graph(device)


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)
