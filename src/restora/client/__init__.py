"""Clients for a running service. They need no torch."""

import asyncio
import os
import ssl
import time
from collections.abc import Callable, Coroutine
from contextlib import aclosing, closing
from functools import cache, partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from restora import __version__
from restora.client.calls import Answer, ApiError, Call, Flow, JobFailedError
from restora.client.operations import Operations
from restora.errors import SetupError

__all__ = ["ApiError", "AsyncClient", "Client", "JobFailedError"]

P = ParamSpec("P")
T = TypeVar("T")
Resume = Callable[[], Call | float]  # It runs a flow up to its next step.

DEFAULT_URL = "http://127.0.0.1:8000"
RETRIES = 8  # The back-off pauses add up to about a minute, which outlasts a restart of the service.
TIMEOUT = httpx.Timeout(300, connect=10, pool=None)  # After a large upload, the service has to store it.


def _blocking(
    operation: Callable[Concatenate[Operations, P], Flow[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(operation, ("__name__", "__doc__"))
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        flow = operation(self._operations, *args, **kwargs)
        resume: Resume = partial(flow.send, None)
        while True:
            try:
                step = resume()
            except StopIteration as end:
                return end.value
            try:
                if isinstance(step, Call):
                    resume = partial(flow.send, self._send(step))
                else:
                    time.sleep(step)
                    resume = partial(flow.send, None)
            except BaseException as error:  # The flow may need to make calls while it cleans up.
                resume = partial(flow.throw, error)

    return method


def _awaitable(
    operation: Callable[Concatenate[Operations, P], Flow[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(operation, ("__name__", "__doc__"))
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        flow = operation(self._operations, *args, **kwargs)
        resume: Resume = partial(flow.send, None)
        while True:
            try:
                step = resume()
            except StopIteration as end:
                return end.value
            try:
                resume = partial(
                    flow.send, await (self._send(step) if isinstance(step, Call) else asyncio.sleep(step))
                )
            except (Exception, asyncio.CancelledError, KeyboardInterrupt) as error:
                resume = partial(flow.throw, error)

    return method


class Client:
    """`url` and `key` default to RESTORA_URL and RESTORA_API_KEY. Other `options` go to `httpx.Client`."""

    def __init__(
        self, url: str | None = None, key: str | None = None, *, retries: int = RETRIES, **options: Any
    ) -> None:
        self.http, self._operations = httpx.Client(**_options(url, key, options)), Operations(retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.http.close()

    def _send(self, call: Call) -> Answer:
        try:
            with closing(self.http.send(call.request(self.http), stream=True)) as response:
                if sink := call.sink_for(response):
                    sink.writelines(response.iter_bytes())
                else:
                    response.read()
                return response
        except httpx.TransportError as error:
            return error

    submit = _blocking(Operations.submit)
    run = _blocking(Operations.run)
    wait = _blocking(Operations.wait)
    rerun = _blocking(Operations.rerun)
    job = _blocking(Operations.job)
    jobs = _blocking(Operations.jobs)
    cancel = _blocking(Operations.cancel)
    cancel_all = _blocking(Operations.cancel_all)
    delete = _blocking(Operations.delete)
    read = _blocking(Operations.read)
    download = _blocking(Operations.download)
    media_type = _blocking(Operations.media_type)
    link = _blocking(Operations.link)
    put_gallery = _blocking(Operations.put_gallery)
    add_references = _blocking(Operations.add_references)
    remove_references = _blocking(Operations.remove_references)
    gallery_labels = _blocking(Operations.gallery_labels)
    delete_gallery = _blocking(Operations.delete_gallery)
    upload = _blocking(Operations.upload)
    delete_upload = _blocking(Operations.delete_upload)
    usage = _blocking(Operations.usage)


class AsyncClient:
    """The same as `Client`, but its methods are coroutines."""

    def __init__(
        self, url: str | None = None, key: str | None = None, *, retries: int = RETRIES, **options: Any
    ) -> None:
        self.http, self._operations = httpx.AsyncClient(**_options(url, key, options)), Operations(retries)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self.http.aclose()

    async def _send(self, call: Call) -> Answer:
        try:
            async with aclosing(await self.http.send(call.request(self.http), stream=True)) as response:
                if sink := call.sink_for(response):
                    async for chunk in response.aiter_bytes():
                        sink.write(chunk)
                else:
                    await response.aread()
                return response
        except httpx.TransportError as error:
            return error

    submit = _awaitable(Operations.submit)
    run = _awaitable(Operations.run)
    wait = _awaitable(Operations.wait)
    rerun = _awaitable(Operations.rerun)
    job = _awaitable(Operations.job)
    jobs = _awaitable(Operations.jobs)
    cancel = _awaitable(Operations.cancel)
    cancel_all = _awaitable(Operations.cancel_all)
    delete = _awaitable(Operations.delete)
    read = _awaitable(Operations.read)
    download = _awaitable(Operations.download)
    media_type = _awaitable(Operations.media_type)
    link = _awaitable(Operations.link)
    put_gallery = _awaitable(Operations.put_gallery)
    add_references = _awaitable(Operations.add_references)
    remove_references = _awaitable(Operations.remove_references)
    gallery_labels = _awaitable(Operations.gallery_labels)
    delete_gallery = _awaitable(Operations.delete_gallery)
    upload = _awaitable(Operations.upload)
    delete_upload = _awaitable(Operations.delete_upload)
    usage = _awaitable(Operations.usage)


def _options(url: str | None, key: str | None, given: dict[str, Any]) -> dict[str, Any]:
    url = url or os.environ.get("RESTORA_URL") or DEFAULT_URL
    key = (key or os.environ.get("RESTORA_API_KEY", "")).strip()
    if not url.lower().startswith(("http://", "https://")):
        raise SetupError(f"The service's URL must start with http:// or https://, as {DEFAULT_URL} does.")
    # httpx would raise too, but its message would reveal the key.
    if not (key.isascii() and key.isprintable()):
        raise SetupError("The key has a character that cannot be sent. Copy it again.")
    headers = {"User-Agent": f"restora/{__version__}"} | ({"Authorization": f"Bearer {key}"} if key else {})
    defaults: dict[str, Any] = {"base_url": url, "timeout": TIMEOUT}
    # httpx changes the context for a certificate or HTTP/2, and needs none with another's transport.
    if given.keys().isdisjoint(("verify", "cert", "http2", "transport")):
        authorities = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        defaults["verify"] = _tls_context(given.get("trust_env", True), authorities)
    return defaults | given | {"headers": headers | dict(given.get("headers", {}))}


@cache
def _tls_context(trust_env: bool, authorities: tuple[str | None, ...]) -> ssl.SSLContext:
    """Clients share a context, because loading the certificates is slow. Other `authorities` give a new one."""
    return httpx.create_ssl_context(trust_env=trust_env)
