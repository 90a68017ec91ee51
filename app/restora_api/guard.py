"""Authentication, rate limits and the upload size limit, checked before the body is read."""

import hashlib
import ipaddress
import math
import time

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from restora.errors import LimitError, SetupError
from restora.service.settings import Settings
from restora_api import tus
from restora_api.cors import allowed_origins
from restora_api.problems import problem

LOCAL_OWNER = "local"


def check_bind(settings: Settings) -> None:
    if not settings.api_keys and not _is_loopback(settings.host):
        raise SetupError(f"Set RESTORA_API_KEYS before listening on {settings.host}: others could reach it.")


class AccessMiddleware:
    """Checks each request and sets `request.state.owner`. Job records store that owner, never the key."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings
        self.origins = allowed_origins(settings)
        digests = [_digest(key.get_secret_value().encode()) for key in settings.api_keys]
        self.owners = dict(zip(digests, settings.key_owners or digests, strict=True))
        # A token bucket for each key, stored as the time at which the bucket will be full again.
        self.full_at = dict.fromkeys(digests, 0.0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        refusal = self._check_key(scope, headers) if self.owners else self._check_local_origin(scope, headers)
        if refusal:
            return await refusal(scope, receive, send)
        try:
            self._check_size(int(headers.get("content-length", 0)))
        except LimitError as error:
            refusal = problem(error.status, error.code, str(error), field=error.field)
            return await refusal(scope, receive, send)
        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            self._check_size(received_bytes)
            return message

        await self.app(scope, receive_within_limit, send)

    def _check_size(self, size: int) -> None:
        self.settings.enforce("max_upload_bytes", size, "request", "the size in bytes")

    def _check_key(self, scope: Scope, headers: Headers) -> Response | None:
        if not scope["path"].startswith(("/v1/", "/metrics")):
            return None
        if (scope["method"], scope["path"]) == ("OPTIONS", tus.PATH):
            return None
        scheme, _, key = headers.get("authorization", "").partition(" ")
        digest = _digest(key.strip().encode("latin-1"))  # Comparing digests leaks nothing through timing.
        if scheme.lower() != "bearer" or digest not in self.owners:
            detail = "Authorization: the key is missing or wrong. Send `Authorization: Bearer KEY`."
            return problem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})
        now, rate = time.monotonic(), self.settings.requests_a_minute
        full_at = max(self.full_at[digest], now) + 60 / rate
        if (early_s := full_at - now - 60) > 1e-6:
            detail = f"This key may make {rate:,} requests a minute (RESTORA_REQUESTS_A_MINUTE)."
            return problem(429, "rate_limited", detail, {"Retry-After": str(math.ceil(early_s))})
        self.full_at[digest] = full_at
        scope.setdefault("state", {})["owner"] = self.owners[digest]
        return None

    def _check_local_origin(self, scope: Scope, headers: Headers) -> Response | None:
        """Accept only local requests from known origins. Without keys, any site could otherwise post here."""
        host = headers.get("host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not _is_loopback(name):
            return problem(403, "forbidden", "Host: only localhost is served until RESTORA_API_KEYS is set.")
        if headers.get("origin") not in (None, f"http://{host}", *self.origins):
            return problem(403, "forbidden", "Origin: other sites are refused until RESTORA_API_KEYS is set.")
        scope.setdefault("state", {})["owner"] = LOCAL_OWNER
        return None


def _digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
