"""One job of a command, and the extensions that its result may have."""

from dataclasses import dataclass
from pathlib import Path

from restora.tasks.task import Task

IMAGE_FORMATS = {
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".png": "png",
    ".webp": "webp",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".avif": "avif",
}
FORMATS = IMAGE_FORMATS | {".mp4": "mp4", ".mov": "mov"}
EXTENSION_OF = {
    "jpeg": ".jpg",
    "png": ".png",
    "webp": ".webp",
    "tiff": ".tif",
    "avif": ".avif",
    "mp4": ".mp4",
    "mov": ".mov",
    "quicktime": ".mov",
    "json": ".json",
}


@dataclass(frozen=True)
class PlannedJob:
    task: Task  # The variant for this kind of input.
    name: Path  # The file, or a stack's folder or first file.
    inputs: tuple[Path, ...]
    base: Path | None  # The result's path without its extension, or None if the result is only printed.
    extensions: tuple[str, ...] = ()  # There are two if the content decides, as it does for a HEIC input.
    conflict: str | None = None  # Why the result cannot be saved.

    @property
    def candidates(self) -> list[Path]:
        """The paths that the result may be saved at."""
        return [Path(f"{self.base}{extension}") for extension in self.extensions if self.base]

    @property
    def format(self) -> str | None:
        """The format to ask for, so that the result's content is what its extension says."""
        return FORMATS.get(self.extensions[0].lower()) if len(self.extensions) == 1 else None

    def path_for(self, media_type: str) -> Path:
        extension = self.extensions[0] if len(self.extensions) == 1 else extension_of(media_type)
        return Path(f"{self.base}{extension}")


def extension_of(media_type: str) -> str:
    """A service of a later release may return a type that is not listed."""
    return EXTENSION_OF.get(media_type.partition("/")[2], ".bin")


def extensions_for(task: Task, source: Path, format: str | None, codec: str | None) -> tuple[str, ...]:
    suffix, format = source.suffix.lower(), format if format in task.formats else None
    if task.returns == "video":
        if format or codec:
            return (EXTENSION_OF[format or ("mov" if codec == "prores" else "mp4")],)
        return (".mp4", ".mov") if suffix in (".mov", ".mkv") else (".mp4",)  # Those two may hold ProRes.
    if task.returns != "image":
        return (".json",)
    own = IMAGE_FORMATS.get(suffix)
    if own and (format == own or (not format and own != "avif")):  # AVIF is written only on request.
        return (source.suffix,)
    return (EXTENSION_OF[format],) if format else (".jpg", ".png")
