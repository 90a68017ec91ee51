"""Signs of life from long work, on any thread of a process that runs one job at a time.

A worker listens to them, to stop a cancelled job promptly and to tell slow work from stuck work. Where nobody
listens, they do nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[], None]] = []
_waits: list[None] = []  # A list, because appending and popping are atomic.


def heartbeat() -> None:
    """Call this about once a second in a long loop. It raises if the work is to stop."""
    for listener in _listeners:
        listener()


@contextmanager
def listening(listener: Callable[[], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def waiting_for_storage() -> Iterator[None]:
    """Mark a wait that a new process would not shorten, so that it does not count as being stuck."""
    _waits.append(None)
    try:
        yield
    finally:
        _waits.pop()


def is_waiting_for_storage() -> bool:
    return bool(_waits)
