"""Errors that a caller can act on. Callers match on `code`, so the wording is free to improve."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

# Every code that a problem document or a failed job may have.
ERROR_CODES = (
    "bad_request",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "not_acceptable",
    "request_timeout",
    "conflict",
    "no_result",
    "output_exists",
    "gone",
    "precondition_failed",
    "limit_exceeded",
    "unsupported_media_type",
    "requested_range_not_satisfiable",
    "invalid_input",
    "rate_limited",
    "too_busy",
    "internal_error",
    "setup_error",
    "worker_lost",
    "storage_refused",
    "unavailable",
    "disk_full",
)


class RestoraError(Exception):
    code = "internal_error"
    status = 500
    retryable = False
    field: str | None = None  # The field, file or header at fault, if there is one.


class FieldError(RestoraError):
    """An error about one field, or about several that conflict. The message starts with their names.

    A place may lie within a field, as `motion.shift` and `images[2]` do.
    """

    def __init__(self, places: str | Sequence[str], cause: str) -> None:
        self.places, self.cause = (places,) if isinstance(places, str) else tuple(places), cause
        self.field = re.split(r"[.\[]", self.places[0])[0]
        super().__init__(f"{', '.join(self.places)}: {cause}")

    def at(self, places: Sequence[str]) -> Self:
        """The same error, about other places."""
        moved = type(self).__new__(type(self))
        FieldError.__init__(moved, places, self.cause)
        return moved


class InputError(FieldError):
    """Something is wrong with what was sent."""

    code = "invalid_input"
    status = 422


class ConflictingFieldsError(InputError):
    def __init__(self, fields: Sequence[str]) -> None:
        super().__init__(fields, "these exclude each other. Send only one.")


class LimitError(InputError):
    code = "limit_exceeded"
    status = 413

    def __init__(self, field: str, what: str, value: float, limit: int, setting: str) -> None:
        super().__init__(field, f"{what} is {_show(value)}; the limit is {limit:,} (set by {setting}).")


class NotFoundError(FieldError):
    code = "not_found"
    status = 404


class ForbiddenError(FieldError):
    code = "forbidden"
    status = 403


class ConflictError(FieldError):
    """The request does not suit the present state of an upload."""

    code = "conflict"
    status = 409


class GoneError(RestoraError):
    code = "gone"
    status = 410


class ExistsError(FieldError):
    code = "output_exists"
    status = 409

    def __init__(self, url: str) -> None:
        super().__init__("output_url", f"{url} exists. Name another, or send overwrite=true.")


class NoResultError(RestoraError):
    code = "no_result"
    status = 409


class UnavailableError(RestoraError):
    code = "unavailable"
    status = 503
    retryable = True


class DiskFullError(UnavailableError):
    code = "disk_full"
    status = 507

    def __init__(self) -> None:
        super().__init__("The service's disk is full. Try again later.")


class StorageError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("The object storage does not answer. Try again shortly.")


class DeviceLostError(UnavailableError):
    """A fatal CUDA error. Only a new process can use the GPU again."""

    def __init__(self, device: str, cause: str) -> None:
        super().__init__(f"The GPU {device} failed ({cause}). Only a new process can use it again.")


class RefusedError(RestoraError):
    code = "storage_refused"
    status = 502

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"The storage refused {url} ({cause}). Check the bucket, and the service's rights.")


class BusyError(UnavailableError):
    code = "too_busy"
    status = 429


class SetupError(RestoraError):
    """The operator must change a setting or the installation."""

    code = "setup_error"


@contextmanager
def needing_extra(name: str, otherwise: str = "") -> Iterator[None]:
    """Turn a failed import into a `SetupError` that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"In Restora's folder, run: pip install '.[{name}]'"
        raise SetupError(
            f"This needs the [{name}] extra, as {error.name} is missing. {advice}\n{otherwise}".strip()
        ) from error


def _show(value: float) -> str:
    return f"{math.ceil(value):,}" if value < 1e15 else f"{value:.3g}"
