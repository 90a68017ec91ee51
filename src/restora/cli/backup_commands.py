"""`restora backup` and `restora restore`."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zipfile import BadZipFile, ZipFile

import typer

from restora.cli.options import DataDir
from restora.errors import GoneError, RefusedError, SetupError, UnavailableError, needing_extra
from restora.logs import printable
from restora.saving import saving
from restora.startup import loading_for_good

if TYPE_CHECKING:
    from restora.service.backend import Backend


def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The ZIP file to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", metavar="", help="Replace that file.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Save the service's jobs, galleries, uploads, own models and usage. The service may be running."""
    with _backend(data_dir, must_exist=True) as backend, saving(file, overwrite) as partial:
        from restora.service.backup.writing import BackupWriter

        partial.touch(0o600)  # It holds every owner's files.
        with partial.open("wb") as opened:
            contents = (writer := BackupWriter(backend, opened)).write()
            opened.flush()
            os.fsync(opened.fileno())
    print(printable(f"Saved {file} ({contents})."))
    if writer.damaged:
        print(
            f"Records that were damaged in the service, as the warnings say: {writer.damaged}.",
            file=sys.stderr,
        )
        raise typer.Exit(1)


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A file from `restora backup`.")],
    data_dir: DataDir = None,
) -> None:
    """Restore a backup into a service that is empty."""
    try:
        with _backend(data_dir) as backend, ZipFile(file) as opened:
            from restora.service.backup.restoring import Restorer

            contents = Restorer(backend, opened).restore()
    except (BadZipFile, EOFError) as error:
        raise SetupError(
            f"{file} is damaged, or is not a backup ({error}). No record was restored."
        ) from error
    print(f"Restored the backup of {contents.created_at:%Y-%m-%d %H:%M} UTC ({contents}).")


@contextmanager
def _backend(data_dir: Path | None, must_exist: bool = False) -> Iterator["Backend"]:
    with needing_extra("api"), loading_for_good():
        from redis import RedisError

        from restora.cli.broker import broker_of
        from restora.service.backend import Backend
        from restora.service.settings import load_settings
    settings = load_settings(data_dir=data_dir)
    if must_exist and not settings.redis_url and not (settings.data_dir / "broker").is_dir():
        raise SetupError(
            f"No service has run in {settings.data_dir}. Pass --data-dir, or set RESTORA_REDIS_URL."
        )
    try:
        with ExitStack() as stack:
            url = settings.redis_url or stack.enter_context(broker_of(settings.data_dir))
            backend = Backend(settings.model_copy(update={"redis_url": url}))
            backend.storage.check_access()
            yield backend
    except RedisError as error:
        raise UnavailableError(f"Redis does not answer: {error}") from error
    except (OSError, RefusedError, GoneError) as error:
        raise SetupError(str(error)) from error
