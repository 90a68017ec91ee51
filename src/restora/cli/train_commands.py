"""`restora train`: a command for each kind of model that users can train."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from restora.cli.options import DataDir
from restora.errors import needing_extra
from restora.startup import loading_for_good

train = typer.Typer(help="Train a model of your own.", no_args_is_help=True)


@train.command()
def classify(
    folder: Annotated[
        Path,
        typer.Argument(exists=True, file_okay=False, help="Holds a folder of sharp images for each class."),
    ],
    name: Annotated[str | None, typer.Option(help="The model's name.", show_default="the folder's")] = None,
    minutes: Annotated[float, typer.Option(min=0.01, help="Processor time to train for.")] = 2.0,
    replace: Annotated[
        bool, typer.Option("--replace", metavar="", help="Replace a model of that name.")
    ] = False,
    data_dir: DataDir = None,
) -> None:
    """Train a classifier of your own classes. The service then serves it by name."""
    with needing_extra("worker"), loading_for_good():
        from restora.cli.own_classifier import train_classifier
        from restora.service.settings import load_settings
    logging.getLogger("restora.train").setLevel(logging.WARNING)
    train_classifier(
        load_settings(data_dir=data_dir), folder, name or folder.resolve().name, minutes, replace
    )
