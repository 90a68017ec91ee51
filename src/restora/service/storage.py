"""Where jobs' files live: a folder that the API and the workers share, or a bucket."""

import fcntl
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from restora.errors import DiskFullError, GoneError, RefusedError, SetupError, StorageError
from restora.model_store import MANIFEST, ModelStore
from restora.saving import locked
from restora.service.s3 import S3, Address, Object
from restora.service.settings import Settings
from restora.service.syncing import sync_all

MODELS = "models"


class Storage:
    """Files by key, in a folder. Keys consist of the service's ids and names, never of a caller's text.

    Write a file at its `path`, and then call `commit_file` or `commit_folder` to make it durable.
    """

    def __init__(self, root: Path) -> None:
        self.root = private_folder(root)

    def path(self, key: str) -> Path:
        return self.root / key

    def find(self, key: str) -> Path | Object | None:
        """The file, to be read in place, or None if it does not exist."""
        return self.path(key) if self.path(key).is_file() else None

    def fetch(self, key: str) -> Path:
        """A local path to the file, which is valid until its folder is released."""
        if not self.path(key).is_file():
            raise GoneError("One of the job's files is no longer in the service's storage.")
        return self.path(key)

    def release(self, folder: str) -> None:
        """Drop this machine's copies of the folder's files. Folder storage has no copies to drop."""

    def commit_file(self, written: Path, key: str) -> None:
        """Move a file from elsewhere under `root` to `key`, atomically and durably."""
        self.path(key).parent.mkdir(exist_ok=True)
        sync_all([written])  # Otherwise a power cut could leave the name on half a file.
        written.replace(self.path(key))
        sync_all(self._folders_above(key))

    def commit_folder(self, folder: str, within: str | None = None) -> None:
        """Make a folder's files and their names durable, so that they survive a power cut.

        `within` is a folder above it whose own name is durable already.
        """
        path = self.path(folder)
        sync_all([*path.iterdir(), path, *self._folders_above(folder, within)])

    def _folders_above(self, key: str, within: str | None = None) -> list[Path]:
        return [self.root / x for x in Path(key).parents if within is None or x.is_relative_to(within)]

    def copy(self, key: str, new_key: str) -> None:
        """Copy a file. The copy is durable only once its folder is committed."""
        try:
            self.path(new_key).hardlink_to(self.fetch(key))
        except OSError:  # Some file systems have no links.
            shutil.copyfile(self.path(key), self.path(new_key))

    def remove(self, folder: str) -> None:
        shutil.rmtree(self.path(folder), ignore_errors=True)

    def names_in(self, folder: str) -> Iterator[str]:
        """The names of the files and folders that lie directly in a folder."""
        with suppress(FileNotFoundError), os.scandir(self.path(folder)) as entries:
            yield from (entry.name for entry in entries)

    def check_access(self) -> None:
        """Raise `SetupError` if the storage cannot be reached, so that wrong settings fail at start-up."""

    def check_free_space(self, needed: int) -> None:
        if shutil.disk_usage(self.root).free < needed:
            raise DiskFullError

    def own_models(self) -> ModelStore:
        """The store of the models that users have trained. To read a model's file, use `store_with`."""
        return ModelStore(self.path(MODELS))

    def store_with(self, name: str) -> ModelStore:
        self.fetch(f"{MODELS}/{(store := self.own_models()).entry(name).file}")
        return store

    @contextmanager
    def changing_models(self) -> Iterator[ModelStore]:
        yield self.own_models()


class BucketStorage(Storage):
    """Files in a bucket. `root` is this process's scratch folder, for files in transit."""

    def __init__(self, s3: S3, prefix: Address, scratch: Path) -> None:
        self.s3, self.prefix = s3, prefix
        with locked(private_folder(scratch)):
            for folder in scratch.iterdir():
                with suppress(OSError), locked(folder, wait=False):
                    shutil.rmtree(folder)  # No process holds its lock, so its owner has died.
            super().__init__(Path(tempfile.mkdtemp(dir=scratch)))
            fcntl.flock(os.open(self.root, os.O_RDONLY), fcntl.LOCK_EX)

    def find(self, key: str) -> Object | None:
        return self.s3.find(self.prefix / key)

    def fetch(self, key: str) -> Path:
        if not self.path(key).is_file():
            self._download(key)
        return super().fetch(key)

    def release(self, folder: str) -> None:
        super().remove(folder)

    def commit_file(self, written: Path, key: str) -> None:
        self.s3.put(written, self.prefix / key)
        written.unlink()

    def commit_folder(self, folder: str, within: str | None = None) -> None:
        for path in filter(Path.is_file, self.path(folder).iterdir()):
            self.s3.put(path, self.prefix / folder / path.name)

    def copy(self, key: str, new_key: str) -> None:
        self.s3.copy(self.prefix / key, self.prefix / new_key)

    def remove(self, folder: str) -> None:
        self.release(folder)
        self.s3.remove(self.prefix / folder)

    def names_in(self, folder: str) -> Iterator[str]:
        return self.s3.names_in(self.prefix / folder)

    def check_access(self) -> None:
        try:
            self.s3.check_access(self.prefix / "")
        except (GoneError, RefusedError, StorageError) as error:
            cause = "there is no such bucket." if isinstance(error, GoneError) else error
            raise SetupError(f"RESTORA_STORAGE_URL: {cause}") from error

    def own_models(self) -> ModelStore:
        self._download(f"{MODELS}/{MANIFEST}")
        return super().own_models()

    @contextmanager
    def changing_models(self) -> Iterator[ModelStore]:
        store = self.own_models()
        before = {entry.file for entry in store.entries_if_any()}
        yield store
        after = {entry.file for entry in store.entries()}
        for name in (*(after - before), MANIFEST):
            self.s3.put(store.folder / name, self.prefix / MODELS / name)
        for name in before - after:
            self.s3.delete(self.prefix / MODELS / name)

    def _download(self, key: str) -> None:
        if found := self.find(key):
            partial = private_folder(self.path(key).parent) / f"{uuid.uuid4().hex}.partial"
            with partial.open("wb") as file:
                file.writelines(found.chunks())
            partial.replace(self.path(key))


def open_storage(settings: Settings, s3: S3) -> Storage:
    url = settings.storage_url or str(settings.data_dir / "files")
    parts = urlsplit(url)
    if not parts.scheme:
        return Storage(durable_folder(Path(url).expanduser().absolute()))
    if parts.scheme == "file" and parts.netloc in ("", "localhost"):
        return Storage(durable_folder(Path(unquote(parts.path))))
    if parts.scheme == "s3" and parts.netloc:
        return BucketStorage(s3, Address.of(url), private_folder(settings.data_dir) / "scratch")
    raise SetupError("RESTORA_STORAGE_URL must be /path, file:///path or s3://bucket/prefix.")


def private_folder(path: Path) -> Path:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"The folder {path} cannot be made: {error.strerror}.") from error
    return path


def durable_folder(path: Path) -> Path:
    """A `private_folder` whose name, if it is new, survives a power cut."""
    made = [folder for folder in (path, *path.parents) if not os.path.exists(folder)]  # noqa: PTH110
    private_folder(path)
    if made:
        with suppress(PermissionError):  # A folder may be writable and yet not readable.
            sync_all([folder.parent for folder in made])
    return path
