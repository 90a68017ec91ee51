"""Whether the service is up, and what it serves."""

from dataclasses import asdict
from itertools import product
from typing import get_args

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from restora.errors import UnavailableError
from restora.service import presence
from restora.service.backend import Backend
from restora.service.record import Size
from restora.tasks.registry import TASKS
from restora_api.metrics import ServiceCollector
from restora_api.views import Health, Models, ModelView, Readiness, WebhookSecret
from restora_api.webhooks import webhook_secret_for


def status_routes(backend: Backend) -> APIRouter:
    router = APIRouter(tags=["service"])

    @router.get("/healthz", operation_id="health")
    async def health() -> Health:
        """200 while the API process runs."""
        return Health(status="alive")

    @router.get("/readyz", operation_id="readiness")
    def readiness() -> Readiness:
        """200 while a warmed-up worker is alive, else 503. It names the queues that no worker serves."""
        if not presence.alive(backend.redis):
            raise UnavailableError("No worker is ready. Jobs are accepted, and wait for one.")
        unserved = set(product(TASKS, get_args(Size))) - presence.served(backend.redis)
        return Readiness(status="ready", unserved=sorted(".".join(queue) for queue in unserved))

    @router.get("/metrics", operation_id="metrics", response_class=PlainTextResponse)
    def metrics() -> PlainTextResponse:
        """The whole service's queues, times and failures, for Prometheus. It needs a key, if keys are set."""
        return PlainTextResponse(
            generate_latest(ServiceCollector(backend.redis)), media_type="text/plain; version=0.0.4"
        )

    @router.get("/v1/models", operation_id="models")
    def models() -> Models:
        """The model store, and where each model is loaded."""
        held = [model for worker in presence.alive(backend.redis) for model in worker.models]
        views = [
            ModelView(
                **asdict(entry),
                devices=[m.device for m in held if (m.name, m.version) == (entry.name, entry.version)],
            )
            for entry in backend.models()
        ]
        return Models(models=views)

    @router.get("/v1/webhook-secret", operation_id="webhook_secret")
    def webhook_secret(request: Request) -> WebhookSecret:
        """The key with which the caller's webhooks are signed."""
        return WebhookSecret(secret=webhook_secret_for(backend.redis, request.state.owner))

    return router
