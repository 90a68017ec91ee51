"""Who may call, and how much they may send: settled before a byte of the upload is read."""

import hashlib
import ipaddress

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from restora.errors import SetupError
from restora.service.settings import Settings
from restora_api.problems import problem

LOCAL_OWNER = "local"


def check_bind(settings: Settings) -> None:
    if not settings.api_keys and not _is_loopback(settings.host):
        raise SetupError(f"Set RESTORA_API_KEYS before listening on {settings.host}: others could reach it.")


class Guard:
    """Sets `request.state.owner`, which is all that a job's record keeps of a key."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings
        self.owners = {_owner(key.get_secret_value().encode()) for key in settings.api_keys}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        refusal = self._check_key(scope, headers) if self.owners else self._check_local(scope, headers)
        if refusal:
            return await refusal(scope, receive, send)
        declared, received = int(headers.get("content-length", 0)), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            self._check_size(declared)
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        await self.app(scope, receive_within_limit, send)

    def _check_size(self, size: int) -> None:
        self.settings.enforce("max_upload_bytes", size, "request", "the size in bytes")

    def _check_key(self, scope: Scope, headers: Headers) -> Response | None:
        if not scope["path"].startswith("/v1/"):
            return None
        scheme, _, key = headers.get("authorization", "").partition(" ")
        owner = _owner(key.strip().encode("latin-1"))  # Comparing digests leaks nothing through timing.
        if scheme.lower() != "bearer" or owner not in self.owners:
            detail = "Authorization: the key is missing or wrong. Send `Authorization: Bearer KEY`."
            return problem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})
        scope.setdefault("state", {})["owner"] = owner
        return None

    def _check_local(self, scope: Scope, headers: Headers) -> Response | None:
        """With no key, any web page that the user visits could otherwise post to this port."""
        host = headers.get("host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not _is_loopback(name):
            return problem(403, "forbidden", "Host: only localhost is served until RESTORA_API_KEYS is set.")
        if headers.get("origin") not in (None, f"http://{host}"):
            return problem(403, "forbidden", "Origin: other sites are refused until RESTORA_API_KEYS is set.")
        scope.setdefault("state", {})["owner"] = LOCAL_OWNER
        return None


def _owner(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
