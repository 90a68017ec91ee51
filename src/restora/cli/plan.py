"""Turns command-line paths into jobs whose results overwrite neither an input nor each other."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from restora.errors import SetupError
from restora.tasks.extensions import RAW_EXTENSIONS, is_of_kind, is_video, visible_files
from restora.tasks.parsing import format_for
from restora.tasks.task import Task

IMAGE_FORMATS = {
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".png": "png",
    ".webp": "webp",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".avif": "avif",
}
FORMATS = IMAGE_FORMATS | {".mp4": "mp4", ".mov": "mov"}
EXTENSION_OF = {
    "jpeg": ".jpg",
    "png": ".png",
    "webp": ".webp",
    "tiff": ".tif",
    "avif": ".avif",
    "mp4": ".mp4",
    "mov": ".mov",
    "quicktime": ".mov",
    "json": ".json",
}


@dataclass(frozen=True)
class PlannedJob:
    task: Task  # The variant for this kind of input.
    name: Path  # The file, or a stack's folder or first file.
    inputs: tuple[Path, ...]
    base: Path | None  # The result's path without its extension, or None if the result is only printed.
    extensions: tuple[str, ...] = ()  # There are two if the content decides, as it does for a HEIC input.
    conflict: str | None = None  # Why the result cannot be saved.

    @property
    def candidates(self) -> list[Path]:
        """The paths that the result may be saved at."""
        return [Path(f"{self.base}{extension}") for extension in self.extensions if self.base]

    @property
    def format(self) -> str | None:
        """The format to ask for, so that the result's content is what its extension says."""
        return FORMATS.get(self.extensions[0].lower()) if len(self.extensions) == 1 else None

    def path_for(self, media_type: str) -> Path:
        extension = (
            self.extensions[0] if len(self.extensions) == 1 else EXTENSION_OF[media_type.partition("/")[2]]
        )
        return Path(f"{self.base}{extension}")


def plan(
    task: Task,
    paths: list[Path],
    output: str | None,
    format: str | None,
    others: list[Path],
    codec: str | None = None,
    with_videos: bool = False,
) -> list[PlannedJob]:
    """Plan one job for each input. `others` are the files named by options, which are protected too.

    A task that takes photos and videos takes a folder's videos only `with_videos`.
    """
    kinds = [variant.files[0].kind for variant in (task.variants if with_videos else [task])]
    # Among several inputs, a missing file fails only its own job.
    if len(paths) == 1 and not paths[0].exists():
        raise SetupError(f"{paths[0]} does not exist.")
    target = Path(output).expanduser() if output else None
    is_file = bool(
        target and target.suffix and not target.is_dir() and not str(output).endswith(("/", os.sep))
    )
    items = [
        replace(item, extensions=_extensions(item.task, item.inputs[0], format, codec))
        for item in (_plan_stacks if task.files[0].repeated else _plan_files)(task, paths, target, kinds)
    ]
    if not items:
        sought = " or ".join("video" if kind == "video" else "image" for kind in kinds)
        advice = " --videos takes videos too." if task.video and not with_videos else ""
        raise SetupError(f"There is no {sought} in {paths[0]}.{advice}")
    if target and is_file and (task.files[0].repeated or not any(map(Path.is_dir, paths))):
        if len(items) > 1:
            raise SetupError(
                f"There are {len(items)} results, so -o must name a folder. End it with a slash."
            )
        task = items[0].task
        format = format if format in task.formats else None
        if task.returns == "image" and not format_for(task, target.name, "-o", format):
            raise SetupError(
                f"-o: end a file's name in one of {', '.join(IMAGE_FORMATS)}, and a folder's in a slash."
            )
        format_for(task, target.name, "-o", format)
        items = [replace(items[0], base=target.with_suffix(""), extensions=(target.suffix,))]
    elif not target:  # A pattern such as *.jpg may match the results of an earlier run, so those are skipped.
        results = {path.resolve() for item in items for path in item.candidates}
        items = [item for item in items if item.name.resolve() not in results]
    return _check_conflicts(_disambiguate(items), others)


def passed_over(paths: list[Path], items: list[PlannedJob]) -> list[Path]:
    """The files in the searched folders that are neither an input nor a result."""
    used = {path.resolve() for item in items for path in (*item.inputs, *item.candidates)}
    folders = filter(Path.is_dir, dict.fromkeys(paths))
    return [file for folder in folders for file in visible_files(folder) if file.resolve() not in used]


def _plan_files(task: Task, paths: list[Path], target: Path | None, kinds: Sequence[str]) -> list[PlannedJob]:
    items, participle = [], task.participle
    for path in dict.fromkeys(paths):
        if not path.is_dir():
            base = (
                target / path.stem
                if target
                else path.parent / f"{path.stem}.{participle}"
                if participle
                else None
            )
            items.append(_job_for(task, path, base))
            continue
        top = (
            target / path.resolve().name
            if target and len(paths) > 1
            else target or _sibling_folder(path, participle)
        )
        for file in _inputs_in(path, kinds, top):
            items.append(_job_for(task, file, top and top / file.relative_to(path).with_suffix("")))
    return items


def _job_for(task: Task, file: Path, base: Path | None) -> PlannedJob:
    return PlannedJob(task.for_kind(is_video(file)) if task.video else task, file, (file,), base)


def _plan_stacks(
    task: Task, paths: list[Path], target: Path | None, kinds: Sequence[str]
) -> list[PlannedJob]:
    """The files named are one stack, and so are the images in each folder."""
    items, files = [], [path for path in paths if not path.is_dir()]
    if files:
        base = (
            target / files[0].stem
            if target
            else files[0].parent / f"{files[0].stem}.{task.participle or task.name}"
        )
        earlier = {Path(f"{base}{extension}") for extension in IMAGE_FORMATS} if not target else set()
        items.append(PlannedJob(task, files[0], tuple(file for file in files if file not in earlier), base))
    for folder in filter(Path.is_dir, paths):
        stacks = defaultdict(list)
        for file in _inputs_in(folder, kinds, target):
            stacks[file.parent].append(file)
        for stack, frames in stacks.items():
            if stack == folder:
                base = (target or _with_real_name(folder).parent) / (
                    _with_real_name(folder).name + f".{task.participle or task.name}" * (not target)
                )
            else:
                base = (
                    target or Path(f"{_with_real_name(folder)}-{task.participle or task.name}")
                ) / stack.relative_to(folder)
            items.append(PlannedJob(task, stack, _without_raw_twins(frames), base))
    return items


def _without_raw_twins(frames: list[Path]) -> tuple[Path, ...]:
    """A camera that saves RAW and JPEG gives each frame twice, in two sizes."""
    developed = {frame.stem for frame in frames if frame.suffix.lower() not in RAW_EXTENSIONS}
    return tuple(x for x in frames if x.suffix.lower() not in RAW_EXTENSIONS or x.stem not in developed)


def _inputs_in(folder: Path, kinds: Sequence[str], results: Path | None) -> list[Path]:
    found = [file for file in visible_files(folder) if any(is_of_kind(file, kind) for kind in kinds)]
    if (
        results
        and results.resolve() != folder.resolve()
        and results.resolve().is_relative_to(folder.resolve())
    ):
        return [file for file in found if not file.resolve().is_relative_to(results.resolve())]
    return found


def _with_real_name(folder: Path) -> Path:
    return folder.resolve() if folder.name in ("", "..") else folder


def _sibling_folder(folder: Path, participle: str | None) -> Path | None:
    return Path(f"{_with_real_name(folder)}-{participle}") if participle else None


def _extensions(task: Task, source: Path, format: str | None, codec: str | None) -> tuple[str, ...]:
    suffix, format = source.suffix.lower(), format if format in task.formats else None
    if task.returns == "video":
        if format or codec:
            return (EXTENSION_OF[format or ("mov" if codec == "prores" else "mp4")],)
        return (".mp4", ".mov") if suffix in (".mov", ".mkv") else (".mp4",)  # Those two may hold ProRes.
    if task.returns != "image":
        return (".json",)
    own = IMAGE_FORMATS.get(suffix)
    if own and (format == own or (not format and own != "avif")):  # AVIF is written only on request.
        return (source.suffix,)
    return (EXTENSION_OF[format],) if format else (".jpg", ".png")


def _disambiguate(items: list[PlannedJob]) -> list[PlannedJob]:
    """Add the input's extension where results would collide: next to a.jpg, a.heic gives a.heic.jpg."""
    counts = Counter(_casefolded(path) for item in items for path in item.candidates)
    return [
        replace(item, base=Path(f"{item.base}{item.name.suffix}"))
        if item.extensions != (item.name.suffix,)
        and any(counts[_casefolded(path)] > 1 for path in item.candidates)
        else item
        for item in items
    ]


def _check_conflicts(items: list[PlannedJob], others: list[Path]) -> list[PlannedJob]:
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
