"""A command for each of `TASKS`, with an option for each of its fields."""

import inspect
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from restora.cli.fields import fields_by_input
from restora.cli.runners import InProcessRunner
from restora.errors import InputError, SetupError
from restora.logs import printable
from restora.tasks.extensions import is_of_kind
from restora.tasks.image_params import format_word
from restora.tasks.params import SERVICE_FIELDS, keyword
from restora.tasks.task import Task

FAILED_EXIT = 1
DEFAULT_CONCURRENT_JOBS = 4
MAX_NAMED = 20
WHERE_PANEL = "Where it runs"
EXIT_STATUS_HELP = (
    "Exit status: 0, all done or skipped; 1, a file failed; 2, a wrong command or set-up; 3, no service."
)


def _option(description: str, *names: str, takes: str = "", panel: str | None = None, **more: Any) -> Any:
    """A Typer option. `takes` is the placeholder for its value in the help, and is empty for a flag."""
    more.setdefault("show_default", False)
    return typer.Option(*names, help=description, metavar=takes, rich_help_panel=panel, **more)


def add_task_command(cli: typer.Typer, task: Task) -> None:
    def command(
        inputs: Annotated[list[Path], typer.Argument(metavar="INPUT", help="Files, or folders to search.")],
        output: Annotated[
            str | None,
            _option("A file or a folder. By default, beside the input.", "--output", "-o", takes="PATH"),
        ] = None,
        overwrite: Annotated[
            bool, _option("Replace results, instead of skipping them.", "--overwrite")
        ] = False,
        artifacts: Annotated[bool, _option("Save the maps and plots too.", "--artifacts")] = False,
        as_json: Annotated[bool, _option("Print a line of JSON for each input.", "--json")] = False,
        device: Annotated[
            str | None, _option("auto, cpu, cuda or cuda:N.", takes="NAME", panel=WHERE_PANEL)
        ] = None,
        url: Annotated[
            str | None,
            _option(
                "A service. By default, this process.", takes="URL", panel=WHERE_PANEL, envvar="RESTORA_URL"
            ),
        ] = None,
        key: Annotated[
            str | None,
            _option("The service's key.", takes="KEY", panel=WHERE_PANEL, envvar="RESTORA_API_KEY"),
        ] = None,
        jobs: Annotated[
            int,
            _option("Jobs to keep on the service.", takes="N", panel=WHERE_PANEL, min=1, show_default=True),
        ] = DEFAULT_CONCURRENT_JOBS,
        **fields: Any,
    ) -> None:
        from restora.cli.batch import Batch
        from restora.cli.plan import passed_over, plan

        given = {name: value for name, value in fields.items() if value is not None}
        with_videos = given.pop("videos", bool(task.video and task.video.in_folders))
        try:
            format, codec = format_word(given.get("format")), keyword(given.get("codec"))
            others = [value for value in given.values() if isinstance(value, Path)]
            items = plan(task, inputs, output, format, others, codec, with_videos)
            variants = [x for x in task.variants if any(item.task is x for item in items)]
            sent = fields_by_input(variants, given, is_local=not url)
        except InputError as error:
            options = map(_as_option, error.places)
            raise SetupError(f"{', '.join(options)}: {error.cause}") from error
        _tell_of(passed_over(inputs, items), bool(task.video) and not with_videos)
        batch = Batch(sent, overwrite, as_json)
        if url:
            from restora.cli.service_runner import ServiceRunner

            succeeded = batch.run(items, ServiceRunner(url, key, artifacts), jobs)
        else:
            succeeded = batch.run(items, InProcessRunner(device, artifacts), 1)
        if not succeeded:
            raise typer.Exit(FAILED_EXIT)

    *common, _ = inspect.signature(command).parameters.values()
    own = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _fields(task).items()
    ]
    vars(command)["__signature__"] = inspect.Signature([*common, *own])
    command.__annotations__ |= {parameter.name: parameter.annotation for parameter in own}
    examples = "\n\n".join(f"restora {task.name} {line}".replace("[", r"\[") for line in task.commands)
    epilog = f"Examples:\n\n{examples}\n\n{EXIT_STATUS_HELP}" if examples else EXIT_STATUS_HELP
    cli.command(
        task.name, help=f"{task.summary}.", epilog=epilog, rich_help_panel="Tasks", no_args_is_help=True
    )(command)


def _as_option(place: str) -> str:
    """A place within a field's JSON keeps its spelling."""
    name, dot, within = place.partition(".")
    return place if place == "-o" else f"--{name.replace('_', '-')}{dot}{within}"


def _tell_of(unused: list[Path], could_take_videos: bool) -> None:
    if unused:
        more = f", and {len(unused) - MAX_NAMED:,} more" if len(unused) > MAX_NAMED else ""
        has_videos = could_take_videos and any(is_of_kind(path, "video") for path in unused)
        advice = " --videos takes the videos too." if has_videos else ""
        names = ", ".join(map(str, unused[:MAX_NAMED]))
        print(printable(f"Passed over {names}{more}.{advice}"), file=sys.stderr)


def _fields(task: Task) -> dict[str, Any]:
    """An option for each of the task's fields. Values stay text, and the task validates them like a form's."""
    panel, found = f"How to {task.name}", dict[str, Any]()
    if task.video:
        text = "Whether to take the videos in folders too. A video that is named is always taken."
        shown: str | bool = str(task.video.in_folders).lower()
        found["videos"] = Annotated[bool | None, _option(text, panel=panel, show_default=shown)]
    fields = {
        name: x for variant in task.variants for name, x in reversed(variant.params.model_fields.items())
    }
    for name, field in fields.items():
        if name in SERVICE_FIELDS and name != "metadata":
            continue
        text = _help(task, name)
        if name == task.gallery_field:
            text += " In this process, a folder of references."
        shown = False if field.default is None else str(field.default).lower()
        if field.annotation is bool:
            found[name] = Annotated[bool | None, _option(text, panel=panel, show_default=shown)]
        else:
            kind = "JSON|FILE" if any(name in x.json_fields for x in task.variants) else "VALUE"
            found[name] = Annotated[str | None, _option(text, panel=panel, takes=kind, show_default=shown)]
    for name in dict.fromkeys(file.name for variant in task.variants for file in variant.files[1:]):
        found[name] = Annotated[
            Path | None, _option(_help(task, name), takes="FILE", panel=panel, exists=True, dir_okay=False)
        ]
    return found


def _help(task: Task, name: str) -> str:
    return task.description_of(name).replace("[", r"\[")
