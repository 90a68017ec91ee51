"""Requests and their retries, written once for both clients.

A flow is a generator. It yields each `Call` to make, or a number of seconds to pause, and is sent the answers.
"""

import random
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO, TypeVar

import httpx

from restora.errors import InputError, RestoraError, UnavailableError
from restora.job import Job

T = TypeVar("T")

RETRYABLE_STATUSES = (408, 429, 502, 503, 504)
FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.5, 15.0
READ_BYTES = 256 << 10


class ApiError(RestoraError):
    """The service refused a request. The message names the field, the cause and the cure."""

    def __init__(self, response: httpx.Response) -> None:
        is_problem = response.headers.get("content-type", "").startswith("application/problem+json")
        problem = response.json() if is_problem and response.content else {}  # An answer to HEAD has no body.
        self.status, self.code = response.status_code, problem.get("code", "http_error")
        self.field = problem.get("field")
        self.retryable = self.status in RETRYABLE_STATUSES and self.code != "storage_refused"
        super().__init__(
            problem.get("detail", f"{response.url} answered {self.status} {response.reason_phrase}.")
        )


class JobFailedError(RestoraError):
    """The job failed, or was cancelled."""

    def __init__(self, job: Job) -> None:
        self.job, self.code = job, job.error.code if job.error else "cancelled"
        self.field = job.error.field if job.error else None
        self.retryable = bool(job.error and job.error.retryable)
        super().__init__(job.error.message if job.error else "The job was cancelled.")


@dataclass(frozen=True)
class FileSlice:
    """A request's body, which is read from a file as it is sent."""

    file: BinaryIO
    start: int
    stop: int
    on_read: Callable[[int], None]  # It takes the position in the file.

    def blocks(self) -> Iterator[bytes]:
        self.file.seek(at := self.start)
        while at < self.stop:
            if not (block := self.file.read(min(READ_BYTES, self.stop - at))):
                raise InputError("file", "it became shorter while it was being sent.")
            yield block
            self.on_read(at := at + len(block))

    async def async_blocks(self) -> AsyncIterator[bytes]:
        for block in self.blocks():
            yield block


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    parts: list[tuple[str, Any]] | None = None
    content: FileSlice | None = None
    timeout_s: float | None = None  # In place of the client's own.
    sink: BinaryIO | None = None  # The body of a successful response is written here.

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        """Build the request. On a retry, a form starts again and a download resumes where it stopped."""
        done = self.sink.tell() if self.sink else 0
        headers = {**self.headers, **({"Range": f"bytes={done - 1}-"} if done else {})}
        query = {name: value for name, value in self.query.items() if value is not None}
        options: dict[str, Any] = {"timeout": self.timeout_s} if self.timeout_s else {}
        if body := self.content:
            headers["Content-Length"] = str(body.stop - body.start)
            options["content"] = body.blocks() if isinstance(http, httpx.Client) else body.async_blocks()
        return http.build_request(
            self.method, self.path, params=query, headers=headers, files=self.parts, **options
        )

    def sink_for(self, response: httpx.Response) -> BinaryIO | None:
        if not (self.sink and response.is_success):
            return None
        # A resumed range starts one byte early, because a range that starts at the end is an error.
        self.sink.seek(self.sink.tell() - 1 if response.status_code == 206 else 0)
        return self.sink


Flow = Generator[Call | float, Any, T]
Answer = httpx.Response | httpx.TransportError


class Backoff:
    """Exponentially growing pauses, for up to `retries` failures."""

    def __init__(self, retries: int) -> None:
        self.retries, self.failures = retries, 0

    def pause_after(self, error: RestoraError, answer: Answer) -> float:
        """The seconds to wait before the next try. If there is to be none, `error` is raised."""
        if not error.retryable or self.failures >= self.retries:
            raise error
        pause = min(FIRST_BACKOFF_S * 2**self.failures, MAX_BACKOFF_S) * random.uniform(0.75, 1)
        self.failures += 1
        asked = answer.headers.get("retry-after", "") if isinstance(answer, httpx.Response) else ""
        return max(pause, min(int(asked), 60)) if asked.isdecimal() else pause


def error_of(answer: Answer) -> RestoraError | None:
    if isinstance(answer, httpx.TransportError):
        return UnavailableError(
            f"The service at {answer.request.url.netloc.decode()} does not answer: {answer!r}"
        )
    return None if answer.is_success else ApiError(answer)


def send_with_retries(call: Call, retries: int) -> Flow[httpx.Response]:
    """Send an idempotent call, retrying with exponential back-off, and return the successful response."""
    backoff = Backoff(retries)
    while error := error_of(answer := (yield call)):
        yield backoff.pause_after(error, answer)
    return answer
