"""Whether the service is up, and what it serves."""

from fastapi import APIRouter

from restora.errors import UnavailableError
from restora.model_store import ModelStore
from restora.service import presence
from restora.service.backend import Backend
from restora_api.views import Health, Models, ModelView


def status_routes(backend: Backend) -> APIRouter:
    router = APIRouter(tags=["service"])
    entries = ModelStore(backend.settings.model_dir).entries()

    @router.get("/healthz", operation_id="health")
    async def health() -> Health:
        """200 while the API process runs."""
        return Health(status="alive")

    @router.get("/readyz", operation_id="readiness")
    def readiness() -> Health:
        """200 while a warmed-up worker is alive, else 503."""
        if not presence.alive(backend.redis):
            raise UnavailableError("No worker is ready. Jobs are accepted, and wait for one.")
        return Health(status="ready")

    @router.get("/v1/models", operation_id="models")
    def models() -> Models:
        """The model store, and where each model is loaded."""
        held = [model for worker in presence.alive(backend.redis) for model in worker.models]
        views = [
            ModelView(
                **entry.model_dump(),
                devices=[m.device for m in held if (m.name, m.version) == (entry.name, entry.version)],
            )
            for entry in entries
        ]
        return Models(models=views)

    return router
