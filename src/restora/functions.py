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
from PIL import ImageOps

from restora.errors import InputError
from restora.local import LocalRunner
from restora.media.image.colour.icc import is_hdr
from restora.media.image.colour.tone import for_display
from restora.media.image.picture import Picture
from restora.media.upload import Upload
from restora.saving import saving
from restora.service.settings import load_settings
from restora.tasks.extensions import is_video
from restora.tasks.image_params import format_word
from restora.tasks.params import SERVICE_FIELDS
from restora.tasks.registry import TASKS
from restora.tasks.task import FileField, Task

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


def fuse(images: Sequence[Image] | np.ndarray, **options: Any) -> np.ndarray:
    """Merge a focus stack. The first image sets the framing."""
    return _restored("fuse", [images] if isinstance(images, str | os.PathLike) else list(images), options)


def classify(image: Image, **options: Any) -> list[tuple[str, float]]:
    """Labels and scores, best first. Give a `model`'s name, or as `gallery` a folder of references."""
    _, output = _in_memory("classify", [image], options, stacklevel=3)
    return [(item["label"], item["score"]) for item in output["predictions"]]


def stabilize(
    video: FilePath, output: FilePath, *, overwrite: bool = False, **options: Any
) -> dict[str, float]:
    """Write a steady MP4 or MOV to `output`, and return its metrics."""
    metrics: dict[str, float] = _to_file("stabilize", video, output, options | {"overwrite": overwrite})[
        "metrics"
    ]
    return metrics


def _to_file(name: str, source: Image, output: FilePath, options: dict[str, Any]) -> dict[str, Any]:
    """Write the result to `output`, and return what a job's `output` would hold, with its `metrics`."""
    target, task = Path(output).expanduser(), _variant(name, source)
    overwrite = options.pop("overwrite", False)
    if format := task.format_for(target.name, "output", format_word(options.get("format"))):
        options["format"] = format
    with (
        saving(target, overwrite) as partial,
        TemporaryDirectory(prefix=".restora-", dir=target.parent) as folder,
    ):
        outcome = _runner().run(task, *_arguments(task, [source], options), Path(folder), with_charts=False)
        for note in outcome.warnings:
            warnings.warn(note, stacklevel=3)
        outcome.result.path.replace(partial)
    return outcome.output | {"metrics": outcome.metrics}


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
        [runner.request(task, *_arguments(task, sources, options))]
    )
    for note in (*picture.notes, *report.warnings):
        warnings.warn(note, stacklevel=stacklevel)
    return picture, report.output


def _arguments(
    task: Task, sources: list[Any], options: dict[str, Any]
) -> tuple[dict[str, list[Path | Upload]], dict[str, Any]]:
    """Split a call's arguments into its files and its other fields."""
    for unused in options.keys() & SERVICE_FIELDS:
        raise InputError(unused, "it is for jobs on a service. Use `restora.Client`.")
    if not sources:
        raise InputError(task.files[0].name, "there are none.")
    given = {task.files[0].name: sources} | {
        x.name: [options[x.name]] for x in task.files if options.get(x.name) is not None
    }
    for name, value in options.items():
        if name not in task.field_names and value is not None:
            raise InputError(name[:60], task.why_not_taken(name))
    files = {name: [_file(source, task.file(name)) for source in group] for name, group in given.items()}
    values = {name: value for name, value in options.items() if name not in given and value is not None}
    for name, value in values.items():
        if isinstance(value, os.PathLike) and name != task.gallery_field:
            values[name] = Path(value).expanduser().read_bytes()
    return files, values


def _file(source: Any, field: FileField) -> Path | Upload:
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser()
    if field.kind in ("video", "gyro", "times"):
        raise InputError(field.name, "it must be the path of a file.")
    return Upload(Path(), "", decoded=np.asarray(source) if field.kind == "flow" else _picture(source, field))


def _picture(source: Any, field: FileField) -> Picture:
    if isinstance(source, Pillow.Image):
        source = ImageOps.exif_transpose(source)
        if source.mode not in ("L", "LA", "RGB", "RGBA", "I;16", "I", "F"):
            source = source.convert("RGBA" if source.has_transparency_data else "RGB")
    array = np.asarray(source)
    if field.name == "mask" and array.dtype == bool:
        array = array * np.uint8(255)
    pixels = _pixels(array / array.max() if field.kind == "kernel" and array.any() else array, field.name)
    colours = 3 if pixels.shape[2] > 2 else 1
    alpha = np.ascontiguousarray(pixels[..., colours:]) if pixels.shape[2] > colours else None
    return Picture(np.ascontiguousarray(pixels[..., :colours]), alpha=alpha)


def _pixels(array: np.ndarray, field: str) -> np.ndarray:
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > 4:
        raise InputError(
            field, f"its shape is {array.shape}. It must be (H, W), or (H, W, C) with 1 to 4 channels."
        )
    if array.dtype.kind == "f":
        if not (array.min() >= -1e-3 and array.max() <= 1 + 1e-3):
            raise InputError(
                field, f"its values run from {array.min():g} to {array.max():g}. Floats must lie from 0 to 1."
            )
        array = (array.astype(np.float32).clip(0, 1) * 65535).round().astype(np.uint16)
    elif array.dtype not in (np.uint8, np.uint16):
        raise InputError(field, f"its type is {array.dtype}. It must be uint8, uint16 or a float.")
    return np.atleast_3d(array)
