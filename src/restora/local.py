"""Runs the engine in this process, for the command line and the Python functions."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from restora.compute.models import pick_device
from restora.compute.runtime import Runtime
from restora.engine.checkpoints import FolderCheckpoints
from restora.engine.context import Gallery, GallerySegment, Progress, ignore_progress
from restora.engine.outcome import Outcome
from restora.engine.request import Destination, StepRequest
from restora.engine.runner import Engine
from restora.engine.threads import set_threads
from restora.errors import InputError
from restora.media.headers import check_headers
from restora.media.image.thumbnail import gallery_of
from restora.media.upload import Upload
from restora.model_store import ModelStore
from restora.service.s3 import S3
from restora.service.settings import Settings
from restora.service.storage import open_storage
from restora.tasks.extensions import files_in
from restora.tasks.parsing import parse_local
from restora.tasks.task import Task

Files = Mapping[str, Sequence[Path | Upload]]


class LocalRunner:
    def __init__(self, settings: Settings) -> None:
        set_threads(settings.threads)
        runtime = Runtime(pick_device(settings.device), ModelStore(settings.model_dir))
        storage = cache(lambda: open_storage(settings, S3(settings)))
        self.settings, self.engine = settings, Engine(runtime, settings, settings.segment_frames, storage)

    def request(self, task: Task, files: Files, values: Mapping[str, Any]) -> StepRequest:
        """Check a request as the service would. Here, a gallery is a folder of references."""
        task = task.for_files(files)
        params = parse_local(task, values, files)
        uploads = {name: [_upload(name, file) for file in group] for name, group in files.items()}
        check_headers(task, params, uploads, self.settings)
        field = task.gallery_field
        gallery = (
            self._gallery(field, Path(values[field]).expanduser()) if field and values.get(field) else None
        )
        return StepRequest(task, params, uploads, gallery)

    def run(
        self,
        task: Task,
        files: Files,
        values: Mapping[str, Any],
        folder: Path,
        progress: Progress = ignore_progress,
        with_charts: bool = True,
    ) -> Outcome:
        """The outcome's files are in `folder`."""
        destination = Destination(folder, FolderCheckpoints(folder), progress, with_charts)
        return self.engine.run([self.request(task, files, values)], destination)

    def _gallery(self, field: str, folder: Path) -> Gallery:
        if not (paths := files_in(folder, "image") if folder.is_dir() else []):
            raise InputError(field, f"with no service, it must be a folder of images, and {folder} is not.")
        self.settings.enforce("max_gallery_images", len(paths), field, "the number of references")
        version = tuple((path.absolute(), path.stat().st_mtime_ns) for path in paths)
        load = cache(partial(gallery_of, [Upload(path, path.name) for path in paths], self.settings))
        return Gallery((GallerySegment(version, load),))


def _upload(field: str, file: Path | Upload) -> Upload:
    if isinstance(file, Upload):
        return file
    if not file.is_file():
        raise InputError(field, f"there is no file {file}.")
    return Upload(file, file.name)
