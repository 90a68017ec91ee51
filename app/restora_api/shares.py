"""What the requests of one API process compete for, divided among the owners."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread

from restora.errors import BusyError
from restora.service.decoding import DecodingTurns
from restora.service.fairness import Seats, has_several_owners
from restora.service.settings import Settings

T = TypeVar("T")


class OwnerThreads:
    """Runs slow work in threads of the owner's own, so that it cannot use up the pool that all requests need."""

    def __init__(self, threads_per_owner: int) -> None:
        self._limiters = defaultdict[str, CapacityLimiter](lambda: CapacityLimiter(threads_per_owner))

    async def run(self, owner: str, work: Callable[[], T]) -> T:
        return await to_thread.run_sync(work, limiter=self._limiters[owner])

    async def iterate(self, owner: str, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        while chunk := await self.run(owner, partial(next, chunks, b"")):
            yield chunk

    def route(self, endpoint: Callable[..., T]) -> Callable[..., Coroutine[Any, Any, T]]:
        """Decorate a blocking route, which has a `request` parameter, to run it in these threads."""

        @wraps(endpoint)
        async def in_thread(**arguments: Any) -> T:
            return await self.run(arguments["request"].state.owner, partial(endpoint, **arguments))

        return in_thread


class Shares:
    def __init__(self, settings: Settings) -> None:
        self.several_owners = has_several_owners(settings)
        self.decoding = DecodingTurns(settings)
        self.submitting, self.storing = OwnerThreads(16), OwnerThreads(16)
        self.downloads, self.records = OwnerThreads(16), OwnerThreads(8)
        self.galleries, self.previews = OwnerThreads(2), OwnerThreads(4)
        self._open_uploads = Seats(settings.max_open_uploads, self.several_owners)

    def open_upload(self, owner: str) -> AbstractContextManager[None]:
        """Count a request that has a body as open, or refuse it if the owner has its share already."""
        if not self._open_uploads.has_room(owner):
            raise BusyError("Too many uploads are in progress (RESTORA_MAX_OPEN_UPLOADS). Try again shortly.")
        return self._open_uploads.holding(owner)
