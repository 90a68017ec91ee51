"""A multipart form, streamed to the folder where its files are to stay."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

from fastapi import HTTPException
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from restora.errors import InputError
from restora.media.upload import Upload
from restora.service.held_inputs import HELD_URL
from restora.tasks.params import MAX_URL

MAX_TEXT_BYTES = 1 << 20
MAX_TEXT_FIELDS = 50
MAX_HEADER_BYTES = 8192
MAX_NAME = 255
# A browser gives this file name to a part that a script made, as Swagger UI does for JSON.
UNNAMED_BLOB = "blob"

# It raises if a field has too many files. A field without one takes a single file.
CountCheck = Callable[[int], None]


class Form:
    """An incremental multipart parser that writes files into `folder`.

    Blank fields are skipped, because HTML forms send unset fields that way. Pass `digests=True` to use
    `files_digest`.
    """

    def __init__(
        self,
        content_type: str,
        folder: Path,
        file_fields: Mapping[str, CountCheck | None],
        digests: bool = False,
    ) -> None:
        kind, options = parse_options_header(content_type)
        if kind.lower() != b"multipart/form-data" or not 0 < len(options.get(b"boundary", b"")) <= 200:
            raise HTTPException(
                415, "Content-Type: send multipart/form-data with a boundary, as curl's -F does."
            )
        self.folder, self.file_fields, self.complete = folder, file_fields, False
        self.values: dict[str, str | bytes] = {}
        self.uploads: dict[str, list[Upload]] = {}
        self.urls: dict[str, list[str]] = {}  # Keyed by the file field that the URLs replace.
        self._hashing = digests
        self._digests: dict[str, list[str]] = {}
        self._file: BinaryIO | None = None
        self._parser = MultipartParser(
            options[b"boundary"],
            {
                "on_part_begin": self._begin,
                "on_header_field": self._header,
                "on_header_value": self._header,
                "on_header_end": lambda: self._header(b"\n", 0, 1),
                "on_headers_finished": self._open,
                "on_part_data": self._append,
                "on_part_end": self._end,
                "on_end": lambda: setattr(self, "complete", True),
            },
        )

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise HTTPException(400, f"The body is not a valid multipart form: {error}.") from error

    def close(self) -> None:
        if self._file:
            self._file.close()

    @property
    def files_digest(self) -> str:
        """A SHA-256 digest of the files' contents and URLs, by field and in order."""
        return hashlib.sha256(repr(sorted(self._digests.items())).encode()).hexdigest()

    def _begin(self) -> None:
        self._headers, self._text, self._file, self._digest = b"", bytearray(), None, hashlib.sha256()

    def _header(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end]
        if len(self._headers) > MAX_HEADER_BYTES:
            raise HTTPException(400, "A part of the form has headers that are too long.")

    def _open(self) -> None:
        lines = (
            line for line in self._headers.split(b"\n") if line.lower().startswith(b"content-disposition")
        )
        _, options = parse_options_header(next(lines, b"")[len("content-disposition") :])
        if b"name" not in options:
            raise HTTPException(400, "A part of the form has no name.")
        self._name, self._is_file = options[b"name"].decode(errors="replace"), b"filename" in options
        self._filename = options.get(b"filename", b"").decode(errors="replace")[-MAX_NAME:]
        if self._is_file and self._name in self.file_fields:
            self._path = self.folder / f"{self._name}.{len(self.uploads.get(self._name, []))}"
            self._file = self._path.open("wb")

    def _append(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(data[start:end])
            if self._hashing:
                self._digest.update(data[start:end])
            return
        self._text += data[start:end]
        if len(self._text) > MAX_TEXT_BYTES:
            known = ", ".join(self.file_fields)
            raise InputError(
                self._name[:60], f"only {known} may be files of more than {MAX_TEXT_BYTES:,} bytes."
            )

    def _end(self) -> None:
        name, size = self._name, self._file.tell() if self._file else len(self._text)
        self.close()
        if not size and self._filename in ("", UNNAMED_BLOB):
            return
        is_url_field = name.endswith("_url") and name.removesuffix("_url") in self.file_fields
        field = name.removesuffix("_url") if is_url_field else name
        check_count = self.file_fields.get(field)
        if name in self.values or (
            field in (self.urls if is_url_field else self.uploads) and not check_count
        ):
            raise InputError(
                name[:60],
                "this field was sent twice. Send it once." if not check_count else "each must be a file.",
            )
        if self._file:
            self.uploads.setdefault(name, []).append(Upload(self._path, self._filename))
            self._digests.setdefault(name, []).append(self._digest.hexdigest())
            if check_count:
                check_count(len(self.uploads[name]))
        elif is_url_field:
            if len(self._text) > MAX_URL:
                raise InputError(name, f"a reference may have only {MAX_URL:,} bytes.")
            self.urls.setdefault(field, []).append(url := self._text.decode(errors="replace"))
            # With its digest, an upload counts as the file itself, so a repeat may upload the file again.
            if (held := HELD_URL.fullmatch(url.strip())) and held["sha256"]:
                self._digests.setdefault(field, []).append(held["sha256"])
            else:
                self._digests.setdefault(name, []).append(url)
            if check_count:
                check_count(len(self.urls[field]))
        elif len(self.values) < MAX_TEXT_FIELDS:
            self.values[name] = bytes(self._text) if self._is_file else self._text.decode(errors="replace")
        else:
            raise InputError(name[:60], f"a form may have only {MAX_TEXT_FIELDS} fields.")
