"""Independent pieces of work side by side, which uses cores better than splitting each operation does."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import torch

Piece = TypeVar("Piece")
Result = TypeVar("Result")

MAX_LANES = 4  # Each holds a piece in memory. Further cores split the operations within a lane.


def side_by_side(
    function: Callable[[Piece], Result], pieces: Sequence[Piece], allowed: bool = True
) -> Iterator[Result]:
    """`function` of each piece, in order and without gradients. Unless `allowed`, one at a time."""
    threads, function = torch.get_num_threads(), torch.inference_mode()(function)
    lanes = min(threads, len(pieces), MAX_LANES)
    if lanes < 2 or not allowed:
        yield from map(function, pieces)
        return
    pool = ThreadPoolExecutor(lanes, initializer=_use_threads, initargs=(threads // lanes,))
    pending: deque[Future[Result]] = deque()
    try:
        for piece in pieces:
            pending.append(pool.submit(copy_context().run, function, piece))
            if len(pending) > lanes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # The lanes' count had become that of every new thread.


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # A thread's first call sets it up, and would undo the next line later.
    torch.set_num_threads(count)
