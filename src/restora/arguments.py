"""Turns the arguments of a Python function into a request's files and fields."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image as Pillow
from PIL import ImageOps

from restora.errors import InputError
from restora.media.image.picture import Picture
from restora.media.upload import Upload
from restora.tasks.file_fields import FileField
from restora.tasks.params import SERVICE_FIELDS
from restora.tasks.task import Task


def files_and_values(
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
