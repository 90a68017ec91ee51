"""The folder of TorchScript files and its manifest. Reading it needs no torch."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from restora.errors import SetupError

MANIFEST = "manifest.json"


class Recipe(BaseModel):
    command: str
    seed: int
    steps: int
    processor_minutes: float
    torch_version: str


class ModelEntry(BaseModel):
    name: str
    task: str
    version: str
    file: str
    sha256: str
    parameters: int
    recipe: Recipe
    data: list[str]


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    models: list[ModelEntry] = []


def bundled_folder() -> Path:
    """A wheel carries the store inside the package; a checkout has it at the top."""
    package = Path(__file__).parent
    return package / "models" if (package / "models").is_dir() else package.parent.parent / "model_store"


class ModelStore:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or bundled_folder()

    def entries(self) -> list[ModelEntry]:
        path = self.folder / MANIFEST
        try:
            return Manifest.model_validate_json(path.read_bytes()).models
        except (OSError, ValidationError) as error:
            raise SetupError(f"The model manifest {path} cannot be read: {error}") from error

    def entries_if_any(self) -> list[ModelEntry]:
        return self.entries() if (self.folder / MANIFEST).exists() else []

    def entry(self, name: str) -> ModelEntry:
        for entry in self.entries():
            if entry.name == name:
                return entry
        raise SetupError(f"The model store {self.folder} has no model named {name}.")

    def read(self, entry: ModelEntry) -> bytes:
        """The model's file, once its digest is known to match."""
        path = self.folder / entry.file
        try:
            content = path.read_bytes()
        except OSError as error:
            raise SetupError(f"The model file {path} cannot be read: {error.strerror}.") from error
        if hashlib.sha256(content).hexdigest() != entry.sha256:
            raise SetupError(f"The model file {path} does not match its digest. Install Restora again.")
        return content

    def add(self, entry: ModelEntry, content: bytes) -> None:
        """Store a model, in place of any other of its name."""
        self.folder.mkdir(parents=True, exist_ok=True)
        known = self.entries_if_any()
        models = sorted(
            [entry, *(other for other in known if other.name != entry.name)], key=lambda e: e.name
        )
        (self.folder / entry.file).write_bytes(content)
        # A worker may be reading, so the manifest changes in one step.
        partial = self.folder / f"{entry.version}.partial"
        partial.write_text(Manifest(models=models).model_dump_json(indent=2) + "\n")
        partial.replace(self.folder / MANIFEST)
        for file in {other.file for other in known} - {other.file for other in models}:
            (self.folder / file).unlink(missing_ok=True)
