"""Finds the inputs among command-line paths, and a place for the result of each."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from restora.cli.planned_job import IMAGE_FORMATS, PlannedJob
from restora.tasks.extensions import RAW_EXTENSIONS, is_of_kind, is_video, visible_files
from restora.tasks.task import Task


def plan_files(task: Task, paths: list[Path], target: Path | None, kinds: Sequence[str]) -> list[PlannedJob]:
    items, participle = [], task.participle
    for path in dict.fromkeys(paths):
        if not path.is_dir():
            beside = path.parent / f"{path.stem}.{participle}" if participle else None
            items.append(_job_for(task, path, target / path.stem if target else beside))
            continue
        if target:
            top: Path | None = target / path.resolve().name if len(paths) > 1 else target
        else:
            top = _sibling_folder(path, participle) if participle else None
        for file in _inputs_in(path, kinds, top):
            items.append(_job_for(task, file, top and top / file.relative_to(path).with_suffix("")))
    return items


def _job_for(task: Task, file: Path, base: Path | None) -> PlannedJob:
    return PlannedJob(task.for_kind(is_video(file)) if task.video else task, file, (file,), base)


def plan_stacks(task: Task, paths: list[Path], target: Path | None, kinds: Sequence[str]) -> list[PlannedJob]:
    """The files named are one stack, and so are the images in each folder."""
    items, files = [], [path for path in paths if not path.is_dir()]
    participle = task.participle or task.name
    if files:
        base = target / files[0].stem if target else files[0].parent / f"{files[0].stem}.{participle}"
        earlier = {Path(f"{base}{extension}") for extension in IMAGE_FORMATS} if not target else set()
        items.append(PlannedJob(task, files[0], tuple(file for file in files if file not in earlier), base))
    for folder in filter(Path.is_dir, paths):
        stacks = defaultdict(list)
        for file in _inputs_in(folder, kinds, target):
            stacks[file.parent].append(file)
        for stack, frames in stacks.items():
            if stack == folder:
                named = _with_real_name(folder)
                base = target / named.name if target else named.parent / f"{named.name}.{participle}"
            else:
                base = (target or _sibling_folder(folder, participle)) / stack.relative_to(folder)
            items.append(PlannedJob(task, stack, _without_raw_twins(frames), base))
    return items


def _without_raw_twins(frames: list[Path]) -> tuple[Path, ...]:
    """A camera that saves RAW and JPEG gives each frame twice, in two sizes."""
    developed = {frame.stem for frame in frames if frame.suffix.lower() not in RAW_EXTENSIONS}
    return tuple(x for x in frames if x.suffix.lower() not in RAW_EXTENSIONS or x.stem not in developed)


def _inputs_in(folder: Path, kinds: Sequence[str], results: Path | None) -> list[Path]:
    found = [file for file in visible_files(folder) if any(is_of_kind(file, kind) for kind in kinds)]
    if results and folder.resolve() in results.resolve().parents:
        return [file for file in found if not file.resolve().is_relative_to(results.resolve())]
    return found


def _with_real_name(folder: Path) -> Path:
    return folder.resolve() if folder.name in ("", "..") else folder


def _sibling_folder(folder: Path, participle: str) -> Path:
    return Path(f"{_with_real_name(folder)}-{participle}")
