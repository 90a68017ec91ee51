"""The application, and running it under uvicorn."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from socket import socket

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from redis import RedisError

from restora import __version__
from restora.service.backend import Backend
from restora.service.settings import Settings
from restora_api.cors import CrossOriginMiddleware
from restora_api.docs_routes import add_docs
from restora_api.file_routes import file_routes
from restora_api.gallery_routes import gallery_routes
from restora_api.guard import AccessMiddleware, check_bind
from restora_api.job_routes import job_routes
from restora_api.openapi import describe_tasks
from restora_api.page_routes import add_page
from restora_api.problems import PROBLEM_RESPONSES, handle_errors
from restora_api.shares import Shares
from restora_api.status_routes import status_routes
from restora_api.task_routes import task_routes
from restora_api.tus import TusMiddleware
from restora_api.upload_routes import upload_routes
from restora_api.usage_routes import usage_routes
from restora_api.waiting import JobWaiters
from restora_api.webhooks import WebhookSender

log = logging.getLogger(__name__)

SHUTDOWN_GRACE_S = 10
BACKGROUND_INTERVAL_S = 0.5


def create_app(backend: Backend, waiters: JobWaiters) -> FastAPI:
    shares, webhooks = Shares(backend.settings), WebhookSender(backend)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        loops = [
            waiters.listen(),
            _repeat(webhooks.start_due),
            _repeat(partial(run_in_threadpool, backend.sweep)),
        ]
        tasks = list(map(asyncio.create_task, loops))
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        webhooks.stop()

    app = FastAPI(
        title="Restora",
        summary="Repairs what cameras get wrong.",
        version=__version__,
        lifespan=lifespan,
        responses=PROBLEM_RESPONSES,
        docs_url=None,
        redoc_url=None,
        # `AccessMiddleware` checks the key; this only gives /docs its Authorize button.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if backend.settings.api_keys else [],
    )
    app.include_router(task_routes(backend, shares, waiters))
    app.include_router(job_routes(backend, shares, waiters))
    app.include_router(file_routes(backend, shares))
    app.include_router(usage_routes(backend, shares))
    app.include_router(upload_routes(backend, shares))
    app.include_router(gallery_routes(backend, shares))
    app.include_router(status_routes(backend))
    add_page(app, backend, shares)
    add_docs(app)
    app.add_middleware(AccessMiddleware, settings=backend.settings)
    app.add_middleware(TusMiddleware)
    app.add_middleware(CrossOriginMiddleware, settings=backend.settings)  # The last is the outermost.
    handle_errors(app)
    describe_tasks(app)
    return app


def serve(settings: Settings) -> None:
    check_bind(settings)
    backend = Backend(settings)
    backend.storage.check_access()
    waiters = JobWaiters(backend.jobs, settings)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket] | None = None) -> None:
            waiters.closing = True
            await super().shutdown(sockets)

    config = uvicorn.Config(
        create_app(backend, waiters),
        host=settings.host,
        port=settings.port,
        log_config=None,
        headers=[("X-Content-Type-Options", "nosniff")],
        timeout_graceful_shutdown=SHUTDOWN_GRACE_S,
    )
    Server(config).run()


async def _repeat(action: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await action()
        except RedisError:
            pass  # `JobWaiters` logs an outage.
        except Exception:
            log.exception("A chore failed")
        await asyncio.sleep(BACKGROUND_INTERVAL_S)
