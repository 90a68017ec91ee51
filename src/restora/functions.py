"""The tasks as plain functions, for scripts and notebooks. Their options are those of the API.

An image is a path, a Pillow image, or an array (H, W) or (H, W, 1 to 4) in RGB order: uint8, uint16, or
floats from 0 to 1. An array comes back in its shape and type. What a job would warn of is a `UserWarning`.

With `output`, the input may also be a video's path. The result is then written to that file, which is replaced
only with `overwrite=True`, and the function returns the job's `output` together with its `metrics`.
"""

import os
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, overload

import numpy as np
from PIL import Image as Pillow

from restora.arguments import files_and_values
from restora.engine.outcome import Outcome
from restora.errors import InputError
from restora.local import LocalRunner
from restora.media.image.colour.icc import is_hdr
from restora.media.image.colour.tone import for_display
from restora.media.image.picture import Picture
from restora.saving import saving
from restora.service.settings import load_settings
from restora.tasks.extensions import is_video
from restora.tasks.image_params import format_word
from restora.tasks.parsing import format_for
from restora.tasks.registry import TASKS
from restora.tasks.task import Task

FilePath = str | os.PathLike[str]
Image = np.ndarray | Pillow.Image | FilePath


@overload
def deblur(image: Image, **options: Any) -> np.ndarray: ...
@overload
def deblur(image: FilePath, output: FilePath, **options: Any) -> dict[str, Any]: ...
def deblur(image: Image, output: FilePath | None = None, **options: Any) -> np.ndarray | dict[str, Any]:
    """Remove blur. Give `gyro` or, for a photo, `motion` (a dict), `kernel` or `motion_field` (arrays), or nothing."""
    return _to_file("deblur", image, output, options) if output else _restored("deblur", [image], options)


@overload
def dehaze(image: Image, **options: Any) -> np.ndarray: ...
@overload
def dehaze(image: FilePath, output: FilePath, **options: Any) -> dict[str, Any]: ...
def dehaze(image: Image, output: FilePath | None = None, **options: Any) -> np.ndarray | dict[str, Any]:
    """Remove haze, by `strength` from 0 to 1."""
    return _to_file("dehaze", image, output, options) if output else _restored("dehaze", [image], options)


@overload
def enhance(image: Image, **options: Any) -> np.ndarray: ...
@overload
def enhance(image: FilePath, output: FilePath, **options: Any) -> dict[str, Any]: ...
def enhance(image: Image, output: FilePath | None = None, **options: Any) -> np.ndarray | dict[str, Any]:
    """Run `steps`, which are tasks' names or dicts of a `task` and its options. By default, repair what is wrong."""
    return _to_file("enhance", image, output, options) if output else _restored("enhance", [image], options)


def analyze(image: Image, **options: Any) -> dict[str, Any]:
    """Scores for `blur`, `haze` and `shake`, and the `steps` that are advised. `image` may be a video's path."""
    if not (task := _variant("analyze", image)).takes_video:
        return _in_memory("analyze", [image], options, stacklevel=3)[1]
    with TemporaryDirectory(prefix="restora-") as folder:
        return _run(task, image, options, Path(folder), stacklevel=3).output


def fuse(images: Sequence[Image] | np.ndarray, **options: Any) -> np.ndarray:
    """Merge a focus stack. With `framing="first"`, the first image sets the framing."""
    return _restored("fuse", [images] if isinstance(images, str | os.PathLike) else list(images), options)


def classify(image: Image, **options: Any) -> list[tuple[str, float]]:
    """Labels and scores, best first. Give a `model`'s name, or as `gallery` a folder of references."""
    _, output = _in_memory("classify", [image], options, stacklevel=3)
    return [(item["label"], item["score"]) for item in output["predictions"]]


def stabilize(
    video: FilePath, output: FilePath, *, overwrite: bool = False, **options: Any
) -> dict[str, float]:
    """Write a steady MP4 or MOV to `output`, and return its metrics."""
    output_and_metrics = _to_file("stabilize", video, output, options | {"overwrite": overwrite})
    return dict(output_and_metrics["metrics"])


def _to_file(name: str, source: Image, output: FilePath, options: dict[str, Any]) -> dict[str, Any]:
    """Write the result to `output`, and return what a job's `output` would hold, with its `metrics`."""
    target, task = Path(output).expanduser(), _variant(name, source)
    overwrite = options.pop("overwrite", False)
    if format := format_for(task, target.name, "output", format_word(options.get("format"))):
        options["format"] = format
    with (
        saving(target, overwrite) as partial,
        TemporaryDirectory(prefix=".restora-", dir=target.parent) as folder,
    ):
        outcome = _run(task, source, options, Path(folder), stacklevel=4)
        outcome.result.path.replace(partial)
    return outcome.output | {"metrics": outcome.metrics}


def _run(task: Task, source: Image, options: dict[str, Any], folder: Path, stacklevel: int) -> Outcome:
    outcome = _runner().run(task, *files_and_values(task, [source], options), folder, with_charts=False)
    for note in outcome.warnings:
        warnings.warn(note, stacklevel=stacklevel)
    return outcome


def _variant(name: str, source: Image) -> Task:
    return TASKS[name].for_kind(isinstance(source, str | os.PathLike) and is_video(Path(source).expanduser()))


def _restored(name: str, images: list[Image], options: dict[str, Any]) -> np.ndarray:
    if images and _variant(name, images[0]).takes_video:
        raise InputError("output", f'a video is written to a file. Name one, as in {name}(video, "out.mp4").')
    for unused in options.keys() & {"format", "quality", "keep_location", "reference"}:
        raise InputError(unused, "it is for files, and this function returns an array.")
    picture = _in_memory(name, images, options, stacklevel=4)[0]
    if is_hdr(picture.profile):
        warnings.warn("The result was tone-mapped: an array cannot say that it is HDR.", stacklevel=3)
        picture = for_display(picture)
    pixels = picture.with_alpha
    like = images[0]
    if pixels.shape[2] == 1 and not (isinstance(like, np.ndarray) and like.ndim == 3):
        pixels = pixels[..., 0]
    if isinstance(like, np.ndarray) and like.dtype.kind == "f":
        return (pixels / np.iinfo(pixels.dtype).max).astype(like.dtype)
    return np.array(pixels)


@cache
def _runner() -> LocalRunner:
    return LocalRunner(load_settings())


def _in_memory(
    name: str, sources: list[Image], options: dict[str, Any], stacklevel: int
) -> tuple[Picture, dict[str, Any]]:
    """Run a task on arrays, and return its picture and output. Warnings point `stacklevel` frames up."""
    task, runner = TASKS[name], _runner()
    picture, (report,) = runner.engine.run_in_memory(
        [runner.request(task, *files_and_values(task, sources, options))]
    )
    for note in (*picture.notes, *report.warnings):
        warnings.warn(note, stacklevel=stacklevel)
    return picture, report.output
