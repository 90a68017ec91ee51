"""The application, and running it under uvicorn."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from socket import socket

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from restora import __version__
from restora.service.backend import Backend
from restora.service.settings import Settings
from restora_api.guard import Guard, check_bind
from restora_api.job_routes import job_routes
from restora_api.problems import DOCUMENTED, handle_errors
from restora_api.status_routes import status_routes
from restora_api.waiting import Waiting

SHUTDOWN_GRACE_S = 10


def create_app(backend: Backend, waiting: Waiting) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        listener = asyncio.create_task(waiting.listen())
        yield
        listener.cancel()
        await asyncio.wait([listener])

    app = FastAPI(
        title="Restora",
        summary="Repairs what cameras get wrong.",
        version=__version__,
        lifespan=lifespan,
        responses=DOCUMENTED,
        redoc_url=None,
        # `Guard` checks the key; this only gives /docs its Authorize button.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if backend.settings.api_keys else [],
    )
    app.include_router(job_routes(backend, waiting))
    app.include_router(status_routes(backend))
    app.add_middleware(Guard, settings=backend.settings)
    handle_errors(app)
    return app


def serve(settings: Settings) -> None:
    check_bind(settings)
    backend = Backend(settings)
    waiting = Waiting(backend.jobs, settings.required_redis_url())

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket] | None = None) -> None:
            waiting.closing = True
            await super().shutdown(sockets)

    config = uvicorn.Config(
        create_app(backend, waiting),
        host=settings.host,
        port=settings.port,
        log_config=None,
        headers=[("X-Content-Type-Options", "nosniff")],
        timeout_graceful_shutdown=SHUTDOWN_GRACE_S,
    )
    Server(config).run()
