"""Lets the pages of other sites call the API."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from restora.service.settings import Settings
from restora_api import results, tus

EXPOSED_HEADERS = (
    "Location",
    "Retry-After",
    *results.RESPONSE_HEADERS,
    *tus.RESPONSE_HEADERS,
)


def allowed_origins(settings: Settings) -> list[str]:
    """The listed origins. `*` counts only if there are keys, since any site could otherwise use the service."""
    listed = [origin.lower().removesuffix("/") for origin in settings.cors_origins]
    return [origin for origin in listed if settings.api_keys or origin != "*"]


class CrossOriginMiddleware:
    """Applies CORS to the /v1 routes."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, origins = app, allowed_origins(settings)
        self.for_api = (
            CORSMiddleware(
                app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=EXPOSED_HEADERS
            )
            if origins
            else app
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self.for_api if scope.get("path", "").startswith("/v1/") else self.app)(scope, receive, send)
