"""Finds a task's inputs in a folder by extension. A file's format is still detected from its content."""

import re
from contextlib import suppress
from pathlib import Path

RAW_EXTENSIONS = {
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf", ".rw2", ".rwl"),
    *(".pef", ".srw", ".mrw", ".erf", ".3fr", ".iiq", ".dcr", ".kdc", ".mef", ".mos", ".x3f"),
}
IMAGE_EXTENSIONS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".gif", ".bmp"),
    *(".heic", ".heif", ".hif", ".avif", *RAW_EXTENSIONS),
}
VIDEO_EXTENSIONS = {".mp4", ".mov", ".m4v", ".webm", ".mkv", ".avi", ".mts", ".m2ts", ".3gp"}
TS_PACKET_BYTES = 188


def files_in(folder: Path, kind: str) -> list[Path]:
    """The images or videos among the `visible_files`."""
    return [path for path in visible_files(folder) if is_of_kind(path, kind)]


def visible_files(folder: Path) -> list[Path]:
    """The files at any depth, except hidden ones, in natural order (2 before 10)."""
    found = (
        path
        for path in folder.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts) and path.is_file()
    )
    return sorted(found, key=lambda path: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(path)))


def is_of_kind(path: Path, kind: str) -> bool:
    extension = path.suffix.lower()
    if kind == "video" and extension == ".ts":  # TypeScript has this extension too.
        with suppress(OSError), path.open("rb") as file:
            return file.read(3 * TS_PACKET_BYTES)[::TS_PACKET_BYTES] == b"GGG"
    return extension in (VIDEO_EXTENSIONS if kind == "video" else IMAGE_EXTENSIONS)
