"""What the page asks for when it opens."""

import hashlib
from typing import Any

from fastapi import APIRouter, Request

from restora.service.backend import Backend
from restora.tasks.extensions import VIDEO_EXTENSIONS
from restora.tasks.registry import TASKS
from restora_api.workbench.forms import describe_task


def setup_routes(backend: Backend) -> APIRouter:
    router = APIRouter()

    @router.get("/setup")
    def setup(request: Request) -> dict[str, Any]:
        return {
            # The browser keeps each owner's files apart under this name.
            "owner": hashlib.sha256(request.state.owner.encode()).hexdigest()[:12],
            "needs_key": bool(backend.settings.api_keys),
            "tasks": {name: describe_task(task) for name, task in TASKS.items()},
            "video_extensions": sorted({*VIDEO_EXTENSIONS, ".ts"}),
        }

    return router
