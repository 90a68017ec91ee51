"""Where jobs' files live: a folder that the API and the workers share."""

import os
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

from restora.errors import DiskFullError, SetupError
from restora.model_store import ModelStore
from restora.service.settings import Settings


class Storage:
    """Files by key. Keys are made of our own ids and names, never of a caller's text."""

    def __init__(self, settings: Settings) -> None:
        self.root = _folder(settings.storage_url) if settings.storage_url else settings.data_dir / "files"
        private_folder(self.root)

    def path(self, key: str) -> Path:
        return self.root / key

    def settle(self, folder: str) -> None:
        """Return only once a folder's files, and their names, would outlive a power cut."""
        for path in (
            *self.path(folder).iterdir(),
            *map(self.path, map(str, (folder, *Path(folder).parents))),
        ):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def check_room(self, needed: int) -> None:
        if shutil.disk_usage(self.root).free < needed:
            raise DiskFullError

    def own_models(self) -> ModelStore:
        """Those that users have trained."""
        return ModelStore(self.path("models"))

    def remove(self, prefix: str) -> None:
        shutil.rmtree(self.path(prefix), ignore_errors=True)


def private_folder(path: Path) -> Path:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"The folder {path} cannot be made: {error.strerror}.") from error
    return path


def _folder(url: str) -> Path:
    parts = urlsplit(url)
    if not parts.scheme:
        return Path(url).expanduser().absolute()
    if parts.scheme != "file" or parts.netloc not in ("", "localhost"):
        raise SetupError("RESTORA_STORAGE_URL must name a folder, as /path or file:///path.")
    return Path(unquote(parts.path))
