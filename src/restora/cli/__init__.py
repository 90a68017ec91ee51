"""The `restora` command. Each subcommand imports its own part, so the bare package can show help."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from restora.cli.backup_commands import backup, restore
from restora.cli.options import DataDir
from restora.cli.task_commands import add_task_command
from restora.cli.train_commands import train
from restora.errors import SetupError, UnavailableError, needing_extra
from restora.logs import printable, set_up_logs
from restora.model_store import ModelStore
from restora.startup import loading_for_good
from restora.tasks.registry import TASKS, companion_models

if TYPE_CHECKING:
    from restora.service.settings import Settings

SETUP_EXIT, UNAVAILABLE_EXIT = 2, 3

cli = typer.Typer(
    help="Restora repairs what cameras get wrong.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)
cli.add_typer(train, name="train", rich_help_panel="Models")

Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, typer.Option(help="The port to listen on.", show_default="8000")]


@cli.command(rich_help_panel="Service")
def serve(host: Host = None, port: Port = None, data_dir: DataDir = None) -> None:
    """Run the API, workers and, unless RESTORA_REDIS_URL is set, a broker."""
    with needing_extra("all"):
        with loading_for_good():
            from restora.cli.supervisor import supervise

        supervise(_settings(host=host, port=port, data_dir=data_dir))


@cli.command(rich_help_panel="Service")
def api(host: Host = None, port: Port = None, data_dir: DataDir = None) -> None:
    """Run the API alone, on RESTORA_REDIS_URL and RESTORA_STORAGE_URL."""
    with needing_extra("api"), loading_for_good():
        from restora_api import server
    server.serve(_settings(host=host, port=port, data_dir=data_dir))


@cli.command(rich_help_panel="Service")
def worker(
    tasks: Annotated[
        str | None, typer.Option(help="The tasks to take, with commas between.", show_default="all")
    ] = None,
    queues: Annotated[
        str, typer.Option(help="Which jobs to take: quick, long or express, with commas between.")
    ] = "quick,long",
    device: Annotated[
        str | None, typer.Option(help="auto, cpu, cuda or cuda:N.", show_default="auto")
    ] = None,
    threads: Annotated[
        int | None, typer.Option(help="Threads to compute on.", show_default="the cores")
    ] = None,
    data_dir: DataDir = None,
    pulse_fd: Annotated[int | None, typer.Option(hidden=True)] = None,  # For `serve`, which listens to it.
) -> None:
    """Run one worker alone, on RESTORA_REDIS_URL and RESTORA_STORAGE_URL."""
    tasks = ",".join(TASKS) if tasks is None else tasks
    names, sizes = ([name.strip().lower() for name in text.split(",")] for text in (tasks, queues))
    with loading_for_good():
        with needing_extra("worker"):
            from restora_worker.worker import Worker
        ready = Worker(_settings(device=device, threads=threads, data_dir=data_dir), names, sizes, pulse_fd)
    ready.serve()


for command in (backup, restore):
    cli.command(rich_help_panel="Service")(command)


@cli.command(rich_help_panel="Models")
def models(
    model_dir: Annotated[
        Path | None, typer.Option(envvar="RESTORA_MODEL_DIR", help="Another model store.")
    ] = None,
) -> None:
    """List the model store, and check each file's digest."""
    store = ModelStore(model_dir)
    for entry in store.entries_with(companion_models()):
        store.for_companion(entry.name).read(entry)
        print(printable(f"{entry.name}  version {entry.version}  {entry.parameters:,} parameters  digest ok"))


def main() -> None:
    atexit.register(gc.freeze)  # The system frees the memory sooner than a last search for cycles does.
    # Idle OpenMP threads must not spin for long, since other threads and workers need their cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    set_up_logs()
    service_commands, cli.registered_commands = cli.registered_commands, []
    for task in TASKS.values():
        add_task_command(cli, task)
    cli.registered_commands += service_commands  # The help lists the tasks first.
    try:
        cli()
    except (SetupError, UnavailableError) as error:
        print("restora:", *map(printable, str(error).split("\n")), file=sys.stderr)
        sys.exit(SETUP_EXIT if isinstance(error, SetupError) else UNAVAILABLE_EXIT)


def _settings(**flags: object) -> "Settings":
    from restora.service.settings import load_settings

    settings = load_settings(**flags)
    set_up_logs(settings.log_format == "json")
    return settings
