"""Threads: a parallel map for independent pieces of work, and prefetching for streams."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

import cv2
import torch

from restora.heartbeat import heartbeat

Piece = TypeVar("Piece")
Result = TypeVar("Result")

# The most pieces that are processed at once, since each is held in memory. With more cores than this, each
# piece gets several of torch's threads.
MAX_PARALLEL = 4
# The same, for pieces that need little memory. More threads would mostly wait for Python's global lock.
MAX_PARALLEL_LIGHT = 8


def lanes() -> int:
    """The number of pieces that `parallel_map` runs at once by default."""
    return min(torch.get_num_threads(), MAX_PARALLEL)


def parallel_map(
    function: Callable[[Piece], Result],
    pieces: Iterable[Piece],
    allowed: bool = True,
    max_parallel: int = MAX_PARALLEL,
) -> Generator[Result]:
    """Yield `function` of each piece, in order and without gradients. Unless `allowed`, use one thread.

    This uses cores better than splitting each operation does. The pieces are drawn on the caller's thread.
    """

    @torch.inference_mode()
    def work(piece: Piece) -> Result:
        heartbeat()
        return function(piece)

    threads = torch.get_num_threads()
    pool_size = min(threads, max_parallel, len(pieces) if isinstance(pieces, Sized) else max_parallel)
    if pool_size < 2 or not allowed:
        yield from map(work, pieces)
        return
    pool = ThreadPoolExecutor(pool_size, initializer=_use_threads, initargs=(threads // pool_size,))
    pending: deque[Future[Result]] = deque()
    try:
        for piece in pieces:
            pending.append(pool.submit(copy_context().run, work, piece))
            if len(pending) > pool_size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # The pool's setting had become the default for every new thread.


@contextmanager
def prefetched(pieces: Iterable[Piece], count: int) -> Iterator[Iterator[Piece]]:
    """Give the same pieces, read up to `count` ahead by another thread, which ends with the block.

    An error is raised in the place of the piece that caused it.
    """
    pool, context, source = ThreadPoolExecutor(1), copy_context(), iter(pieces)

    def draw() -> list[Piece]:
        return list(islice(source, 1))

    def drawn() -> Iterator[Piece]:
        pending = deque(pool.submit(context.run, draw) for _ in range(count))
        while found := pending.popleft().result():
            pending.append(pool.submit(context.run, draw))
            yield from found

    try:
        yield drawn()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def in_background(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start `work` on one thread of its own, and give a function that waits for its result."""
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(1, initializer=_use_threads, initargs=(1,)) as pool:
        pool.submit(torch.get_num_threads).result()
        torch.set_num_threads(threads)  # The pool's setting had become the default for every new thread.
        yield pool.submit(copy_context().run, work).result


@contextmanager
def opencv_unsplit() -> Iterator[None]:
    """Run OpenCV's operations on one thread, so that its own threads do not compete with `parallel_map`."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


@contextmanager
def torch_unsplit() -> Iterator[None]:
    """Run torch's operations on one thread. Waking many costs more than a small operation does."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def keeping_thread_counts() -> Iterator[None]:
    """Restore both libraries' thread counts, which threads that change them side by side may leave wrong."""
    opencv_threads, torch_threads = cv2.getNumThreads(), torch.get_num_threads()
    try:
        yield
    finally:
        cv2.setNumThreads(opencv_threads)
        torch.set_num_threads(torch_threads)


def _use_threads(count: int) -> None:
    # torch initializes a thread at its first call, which would otherwise undo the next line.
    torch.get_num_threads()
    torch.set_num_threads(count)
