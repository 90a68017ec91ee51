"""A command for each of `TASKS`, with an option for each of its fields."""

import inspect
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from restora.errors import InputError, SetupError
from restora.logs import printable
from restora.tasks.params import SERVICE_FIELDS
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
        from restora.cli.runners import InProcessRunner, ServiceRunner

        given = {name: value for name, value in fields.items() if value is not None}
        files = {file.name: [given.pop(file.name)] for file in task.files if file.name in given}
        values = {name: _json_text(name, x) if name in task.json_fields else x for name, x in given.items()}
        try:
            params = (task.parse if url else task.parse_local)(values, [task.files[0].name, *files])
            if "metadata" in values and not url:
                raise InputError("metadata", "it is for jobs on a service. Pass --url too.")
            if task.needs_one and not {*values, *files} & set(task.one_of):
                usual, *others = task.one_of
                advice = f"pass it, as --{usual} {task.example[usual]}, or pass --{' or --'.join(others)}."
                raise InputError(usual, advice)
            format, codec = getattr(params, "format", None), getattr(params, "codec", None)
            items = plan(task, inputs, output, format, [path for (path,) in files.values()], codec)
        except InputError as error:
            options = (place if place == "-o" else f"--{place.replace('_', '-')}" for place in error.places)
            raise SetupError(f"{', '.join(options)}: {error.cause}") from error
        _tell_of(passed_over(inputs, items))
        batch = Batch(task, files, values, overwrite, artifacts, as_json)
        if not batch.run(
            items, ServiceRunner(url, key) if url else InProcessRunner(device, artifacts), jobs if url else 1
        ):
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


def _tell_of(unused: list[Path]) -> None:
    if unused:
        more = f", and {len(unused) - MAX_NAMED:,} more" if len(unused) > MAX_NAMED else ""
        print(printable(f"Passed over {', '.join(map(str, unused[:MAX_NAMED]))}{more}."), file=sys.stderr)


def _fields(task: Task) -> dict[str, Any]:
    """An option for each of the task's fields. Values stay text, and the task validates them like a form's."""
    panel, found = f"How to {task.name}", dict[str, Any]()
    for name, field in reversed(task.params.model_fields.items()):
        if name in SERVICE_FIELDS and name != "metadata":
            continue
        text = str(field.description).replace("[", r"\[")
        if name == task.gallery_field:
            text += " In this process, a folder of references."
        shown = False if field.default is None else str(field.default).lower()
        if field.annotation is bool:
            found[name] = Annotated[bool | None, _option(text, panel=panel, show_default=shown)]
        else:
            kind = "JSON|FILE" if name in task.json_fields else "VALUE"
            found[name] = Annotated[str | None, _option(text, panel=panel, takes=kind, show_default=shown)]
    for file in task.files[1:]:
        found[file.name] = Annotated[
            Path | None, _option(file.description, takes="FILE", panel=panel, exists=True, dir_okay=False)
        ]
    return found


def _json_text(name: str, value: str) -> str | bytes:
    """The option's own text, or that of the file that it names."""
    if value.lstrip().startswith(("{", "[")):
        return value
    try:
        return Path(value.removeprefix("@")).expanduser().read_bytes()
    except OSError as error:
        raise SetupError(f"--{name} must be JSON, or a file of it: {error.strerror}.") from error
