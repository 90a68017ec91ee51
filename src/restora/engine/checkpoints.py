"""Files that a long job saves as it goes, so that a later attempt can resume."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

from restora.media.upload import Readable

# This is part of each checkpoint's name. Raise it when their meaning changes, so that older ones are ignored.
FORMAT = 4


class Checkpoints(Protocol):
    def find(self, name: str) -> Readable | None: ...

    def writing(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Open a checkpoint for writing. `find` sees it only after the block has ended without an error."""


class FolderCheckpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, name: str) -> Readable | None:
        return self.folder / name if (self.folder / name).exists() else None

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        with (partial := self.folder / f"{name}.partial").open("wb") as file:
            yield file
        partial.replace(self.folder / name)


def checkpointed(
    checkpoints: Checkpoints | None, name: str, compute: Callable[[], Mapping[str, Any]]
) -> dict[str, np.ndarray]:
    """Return the arrays that `compute` gives, loading them from a checkpoint if an earlier attempt saved one."""
    name = f"{FORMAT}-{name}.npz"
    if checkpoints and (found := checkpoints.find(name)):
        with found.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return dict(stored)
    arrays = {key: np.asarray(value) for key, value in compute().items()}
    if checkpoints:
        with checkpoints.writing(name) as file:
            np.savez(file, allow_pickle=False, **arrays)
    return arrays
