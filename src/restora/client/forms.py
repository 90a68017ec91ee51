"""Python values as the parts of a multipart form."""

import io
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from restora.errors import InputError
from restora.job import Job
from restora.tasks.registry import TASKS

LocalSource = str | os.PathLike[str] | bytes | BinaryIO  # A path, a file's bytes, or an open file.
# Also "s3://bucket/key", an upload's path, or a job whose result is meant.
Source = LocalSource | Job
Json = Sequence[float] | Sequence[str | Mapping[str, Any]] | Mapping[str, Any] | float | bool | None
Value = Source | Sequence[Source] | Json

REFERENCE = re.compile(r"s3://.*|(https?://.+)?/v1/(uploads/[^/]+|jobs/[^/]+/result)", re.DOTALL)


@dataclass(frozen=True)
class FilePart:
    name: str
    file: BinaryIO
    size: int


# A field's name, and its text or file.
Part = tuple[str, str | FilePart]


class _ReportingReader:
    """A file as httpx reads it, which reports how far it has been read."""

    def __init__(self, file: BinaryIO, on_read: Callable[[int], None]) -> None:
        self.file, self.on_read, self.seek, self.tell = file, on_read, file.seek, file.tell

    def read(self, size: int = -1) -> bytes:
        chunk = self.file.read(size)
        self.on_read(self.file.tell())
        return chunk


def parts_of(fields: Mapping[str, Value], stack: ExitStack) -> list[Part]:
    """Encode `fields` as parts. Files are opened on `stack`, and are not read."""
    parts: list[Part] = []
    files = [file for task in TASKS.values() for variant in task.variants for file in variant.files]
    file_fields, url_lists = {x.name for x in files}, {f"{x.name}_url" for x in files if x.repeated}
    for name, value in fields.items():
        if value is None:
            continue
        if name not in file_fields and not isinstance(value, os.PathLike | bytes):
            for text in value if name in url_lists and isinstance(value, list | tuple) else [value]:
                parts.append((name, text if isinstance(text, str) else json.dumps(text, default=_to_builtin)))
            continue
        for source in value if isinstance(value, list | tuple) else [value]:
            if isinstance(source, Job):
                parts.append((f"{name}_url", f"/v1/jobs/{source.id}/result"))
            elif isinstance(source, str) and REFERENCE.fullmatch(source):
                parts.append((f"{name}_url", source))
            else:
                parts.append((name, open_part(name, source, stack)))
    return parts


def open_part(field: str, source: Any, stack: ExitStack) -> FilePart:
    file: BinaryIO
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        name, file = os.fsencode(path.name).decode(errors="replace"), stack.enter_context(path.open("rb"))
    elif isinstance(source, bytes):
        name, file = field, io.BytesIO(source)
    elif hasattr(source, "seekable") and source.seekable() and not isinstance(source, io.TextIOBase):
        name, file = Path(str(getattr(source, "name", field))).name, source
    else:
        raise InputError(
            field, "send a path, a file's bytes, a binary file that can seek, a job, or s3://bucket/key."
        )
    file.seek(0, os.SEEK_END)
    return FilePart(name, file, file.tell())


def for_httpx(name: str, value: str | FilePart, on_read: Callable[[int], None]) -> tuple[str, Any]:
    if isinstance(value, str):
        return name, (None, value)
    return name, (value.name, _ReportingReader(value.file, on_read))


def _to_builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
