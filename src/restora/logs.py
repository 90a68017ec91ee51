"""Logging as text or as JSON. JSON records carry the id of the current job."""

import logging
import re
from contextvars import ContextVar

JOB: ContextVar[str | None] = ContextVar("JOB", default=None)
# Control characters, those that reorder or break a line, and the surrogates of names that are not UTF-8.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Replace control characters, so that a user's text cannot send escape sequences to a terminal."""
    return UNPRINTABLE.sub("?", text)


def set_up_logs(as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    if as_json:
        from pythonjsonlogger.json import JsonFormatter

        names = {"levelname": "level", "name": "logger"}
        fields = "%(levelname)s %(name)s %(message)s"
        handler.setFormatter(JsonFormatter(fields, rename_fields=names, timestamp="time"))
        handler.addFilter(_add_job)
    else:
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(as_json)
    for chatty in ("botocore", "celery", "httpx", "pyvips"):
        logging.getLogger(chatty).setLevel(logging.WARNING)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))  # Tracebacks have many lines.


def _add_job(record: logging.LogRecord) -> bool:
    vars(record).pop("color_message", None)  # uvicorn's copy of the message.
    if job := JOB.get():
        vars(record).setdefault("job", job)
    return True
