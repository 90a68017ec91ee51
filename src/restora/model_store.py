"""The folder of TorchScript files and its manifest. It needs only Python's standard library."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

from restora.errors import InputError, SetupError
from restora.saving import locked, saving
from restora.typed_json import from_json

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Recipe:
    command: str
    seed: int
    steps: int
    processor_minutes: float  # Training time on a CPU, summed over threads and loader processes.
    torch_version: str
    gpu_minutes: float = 0.0  # Training time on a GPU, by the wall clock.


@dataclass(frozen=True)
class Interface:
    """How a network must be called. Serving reads this from the manifest, not from the network's source."""

    version: int = 1  # Raised when the network's inputs or outputs change their meaning.
    stride: int = 1  # The sides of its input must be multiples of this.
    halo: int = 0  # The pixels, or frames, on each side of a piece that affect the piece's result.
    input_side: int = 0  # The side of its square input, or 0 if it takes any size.
    stages: int = 1  # How many times a solver calls it.
    precision: Literal["float32", "bfloat16"] = "float32"  # The lowest precision that it may compute in.
    recordable: bool = False  # Whether a CUDA graph can record it.


INTERFACE_VERSION = 2  # The latest that this release can serve.
# The manifests of 0.2.0 and earlier have no interfaces. These are those of their models, by name.
EARLIER_INTERFACES = {
    "deblur": Interface(stride=8, stages=4, precision="bfloat16"),
    "dehaze": Interface(input_side=256),
    "fuse": Interface(stride=32, halo=128, precision="bfloat16"),
    "stabilize": Interface(halo=96),
}


@dataclass(frozen=True)
class ModelEntry:
    name: str
    task: str
    version: str
    file: str
    sha256: str
    parameters: int
    recipe: Recipe
    data: list[str]
    interface: Interface = Interface()  # Earlier releases ignore it, so the format is still 1.


@dataclass(frozen=True)
class Manifest:
    format_version: Literal[1] = 1
    models: list[ModelEntry] = field(default_factory=list)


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
            stored = json.loads(path.read_bytes())
            entries = from_json(Manifest, stored).models
        except (OSError, ValueError) as error:
            raise SetupError(f"The model manifest {path} cannot be read: {error}") from error
        return [
            entry
            if "interface" in fields
            else replace(entry, interface=EARLIER_INTERFACES.get(entry.name, Interface()))
            for entry, fields in zip(entries, stored.get("models", []), strict=True)
        ]

    def entries_if_any(self) -> list[ModelEntry]:
        return self.entries() if (self.folder / MANIFEST).exists() else []

    def entry(self, name: str) -> ModelEntry:
        for entry in self.entries():
            if entry.name == name:
                return entry
        raise SetupError(f"The model store {self.folder} has no model named {name}.")

    def for_companion(self, name: str) -> "ModelStore":
        """This store if it lists `name`, else the bundled one: a user's folder may predate a companion."""
        return self if any(entry.name == name for entry in self.entries()) else ModelStore()

    def entries_with(self, companions: Sequence[str]) -> list[ModelEntry]:
        """This store's entries, and those of the `companions` that come from the bundled store."""
        found = [*self.entries(), *(self.for_companion(name).entry(name) for name in companions)]
        return list({entry.name: entry for entry in found}.values())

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
        """Store a model, in place of any other of its name.

        Wherever this is interrupted, every file that the manifest names matches its digest.
        """
        if hashlib.sha256(content).hexdigest() != entry.sha256:
            raise ValueError(f"The content of the model {entry.name} does not match its digest.")
        from_json(ModelEntry, json.loads(json.dumps(asdict(entry))))  # A bad field would spoil the manifest.
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):  # Otherwise a writer could drop the entry that another has just added.
            known = self.entries_if_any()
            others = [other for other in known if other.name != entry.name]
            if any(other.file == entry.file for other in others):
                raise ValueError(f"The file {entry.file} belongs to another model.")
            steps = [entry]
            if any(other.file == entry.file for other in known):
                # The manifest names a temporary copy while the file of the old version is overwritten.
                steps.insert(0, replace(entry, file=f"{entry.sha256}.pt"))
            for step in steps:
                self._write(step.file, content)
                self._write(MANIFEST, _manifest_of([step, *others]))
            for file in {old.file for old in (*known, *steps)} - {kept.file for kept in (entry, *others)}:
                (self.folder / file).unlink(missing_ok=True)

    def _write(self, name: str, content: bytes) -> None:
        with saving(self.folder / name, overwrite=True) as partial, partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


class OwnModels(Protocol):
    """The place where the models that users have trained are kept."""

    def own_models(self) -> ModelStore:
        """A store whose manifest is current, though its files may lie elsewhere."""

    def store_with(self, name: str) -> ModelStore:
        """The same store, with this model's file fetched."""


def find_own_model(
    storage: OwnModels, task: str, name: str, field: str, bundled: Sequence[str]
) -> ModelEntry:
    """The user's model of this name. If there is none, the error lists theirs and the `bundled` ones."""
    own = {entry.name: entry for entry in storage.own_models().entries_if_any() if entry.task == task}
    if name not in own:
        raise InputError(field, f"there is none named {name}. The models are: {', '.join([*bundled, *own])}.")
    return own[name]


def _manifest_of(entries: Sequence[ModelEntry]) -> bytes:
    manifest = Manifest(models=sorted(entries, key=lambda entry: entry.name))
    # A recipe without GPU time is written as earlier releases wrote it.
    fields = asdict(manifest, dict_factory=lambda items: dict(x for x in items if x != ("gpu_minutes", 0)))
    return (json.dumps(fields, indent=2, ensure_ascii=False) + "\n").encode()
