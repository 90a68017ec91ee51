"""Turns command-line paths into jobs whose results overwrite neither an input nor each other."""

import os
from dataclasses import replace
from pathlib import Path

from restora.cli.collisions import check_conflicts, disambiguate
from restora.cli.inputs import plan_files, plan_stacks
from restora.cli.planned_job import IMAGE_FORMATS, PlannedJob, extensions_for
from restora.errors import SetupError
from restora.tasks.extensions import visible_files
from restora.tasks.parsing import format_for
from restora.tasks.task import Task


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
        replace(item, extensions=extensions_for(item.task, item.inputs[0], format, codec))
        for item in (plan_stacks if task.files[0].repeated else plan_files)(task, paths, target, kinds)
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
        if not format_for(task, target.name, "-o", format) and task.returns == "image":
            raise SetupError(
                f"-o: end a file's name in one of {', '.join(IMAGE_FORMATS)}, and a folder's in a slash."
            )
        items = [replace(items[0], base=target.with_suffix(""), extensions=(target.suffix,))]
    elif not target:  # A pattern such as *.jpg may match the results of an earlier run, so those are skipped.
        results = {path.resolve() for item in items for path in item.candidates}
        items = [item for item in items if item.name.resolve() not in results]
    return check_conflicts(disambiguate(items), others)


def passed_over(paths: list[Path], items: list[PlannedJob]) -> list[Path]:
    """The files in the searched folders that are neither an input nor a result."""
    used = {path.resolve() for item in items for path in (*item.inputs, *item.candidates)}
    folders = filter(Path.is_dir, dict.fromkeys(paths))
    return [file for folder in folders for file in visible_files(folder) if file.resolve() not in used]
