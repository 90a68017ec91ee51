"""Shares a limited number of places among owners, so that no owner can take them all."""

import threading
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

from restora.service.settings import Settings


def has_several_owners(settings: Settings) -> bool:
    return len(set(settings.key_owners or settings.api_keys)) > 1


def within_share(held: int, total: int, limit: int, shared: bool) -> bool:
    """Whether an owner may take another of `limit` places, when it holds `held` of the `total` that are taken.

    If the places are `shared`, an owner may hold only as many as are free. One busy owner then gets half of them,
    and n busy owners tend to 1 / (n + 1) each, which leaves room for a newcomer.
    """
    return (held if shared else 0) < limit - total


class Seats:
    """Counts the places that each owner holds. It is not thread-safe."""

    def __init__(self, limit: int, shared: bool) -> None:
        self.limit, self.shared, self.held = limit, shared, Counter[str]()

    def has_room(self, owner: str) -> bool:
        return within_share(self.held[owner], self.held.total(), self.limit, self.shared)

    def take(self, owner: str) -> None:
        self.held[owner] += 1

    def free(self, owner: str) -> None:
        self.held[owner] -= 1

    @contextmanager
    def holding(self, owner: str) -> Iterator[None]:
        self.take(owner)
        try:
            yield
        finally:
            self.free(owner)


class FairSemaphore:
    """A semaphore for threads, at which the owners who wait are served in rotation."""

    def __init__(self, limit: int, shared: bool) -> None:
        self._seats, self._lock = Seats(limit, shared), threading.Lock()
        self._waiting: dict[str, deque[threading.Event]] = {}  # In the order of the owners' next turns.

    @contextmanager
    def turn(self, owner: str) -> Iterator[None]:
        with self._lock:
            self._waiting.setdefault(owner, deque()).append(admitted := threading.Event())
            self._admit()
        admitted.wait()
        try:
            yield
        finally:
            with self._lock:
                self._seats.free(owner)
                self._move_to_back(owner)
                self._admit()

    def _admit(self) -> None:
        while (owner := next(filter(self._seats.has_room, self._waiting), None)) is not None:
            self._seats.take(owner)
            self._waiting[owner].popleft().set()
            self._move_to_back(owner)

    def _move_to_back(self, owner: str) -> None:
        if line := self._waiting.pop(owner, None):
            self._waiting[owner] = line
