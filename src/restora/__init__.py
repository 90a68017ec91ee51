"""Restora repairs what cameras get wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from restora.client import ApiError, AsyncClient, Client, JobFailedError
    from restora.errors import RestoraError
    from restora.functions import analyze, classify, deblur, dehaze, enhance, fuse, stabilize
    from restora.job import Job

__version__ = "0.8.0"
__all__ = [
    "ApiError",
    "AsyncClient",
    "Client",
    "Job",
    "JobFailedError",
    "RestoraError",
    "analyze",
    "classify",
    "deblur",
    "dehaze",
    "enhance",
    "fuse",
    "stabilize",
]


def __getattr__(name: str) -> Any:
    """Each name is imported at its first use: the functions need torch, which the client does without."""
    if name not in __all__:
        raise AttributeError(f"module 'restora' has no attribute {name!r}")
    if name.islower():
        from restora.errors import needing_extra
        from restora.startup import collector_paused

        with needing_extra("worker"), collector_paused():
            return getattr(import_module("restora.functions"), name)
    module = {"Job": "job", "RestoraError": "errors"}.get(name, "client")
    return getattr(import_module(f"restora.{module}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
