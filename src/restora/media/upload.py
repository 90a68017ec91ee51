"""A file that a caller sent."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Upload:
    path: Path
    name: str  # The caller's own, and perhaps empty. It is for messages, never for paths.
