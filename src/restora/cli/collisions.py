"""Keeps results from replacing an input or each other."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from restora.cli.planned_job import PlannedJob
from restora.errors import SetupError


def disambiguate(items: list[PlannedJob]) -> list[PlannedJob]:
    """Add the input's extension where results would collide: next to a.jpg, a.heic gives a.heic.jpg."""
    counts = Counter(_casefolded(path) for item in items for path in item.candidates)
    return [
        replace(item, base=Path(f"{item.base}{item.name.suffix}"))
        if item.extensions != (item.name.suffix,)
        and any(counts[_casefolded(path)] > 1 for path in item.candidates)
        else item
        for item in items
    ]


def check_conflicts(items: list[PlannedJob], others: list[Path]) -> list[PlannedJob]:
    inputs = {_inode(path) for path in (*others, *(path for item in items for path in item.inputs))} - {None}
    checked, owners = [], dict[str, PlannedJob]()
    for item in items:
        conflict = None
        for path in item.candidates:
            if _inode(path) in inputs:
                raise SetupError(
                    f"The result of {item.name} would replace the input {path}. Pass another -o."
                )
            if (owner := owners.setdefault(_casefolded(path), item)) is not item:
                conflict = f"Its result would be {path}, as that of {owner.name} is. Run it with another -o."
        checked.append(replace(item, conflict=conflict))
    return checked


def _casefolded(path: Path) -> str:
    return str(path.resolve()).casefold()  # Some file systems ignore case.


def _inode(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None
