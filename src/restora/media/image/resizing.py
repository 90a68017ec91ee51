"""Resizing, with the picture's outer edges kept in place."""

from typing import Any

import numpy as np
import pyvips


def resize(image: Any, width: int, height: int, has_alpha: bool = False) -> Any:
    """A libvips image at this size. It is computed in strips, so the whole of `image` is never in memory."""
    if (image.width, image.height) == (width, height):
        return image
    scale, vscale = width / image.width, height / image.height
    if not has_alpha:
        return image.resize(scale, vscale=vscale)
    white = 255 if image.format == "uchar" else 65535
    # The colours of transparent pixels must not bleed into their neighbours.
    small = image.premultiply(max_alpha=white).resize(scale, vscale=vscale)
    return (small.unpremultiply(max_alpha=white) + 0.5).cast(image.format)


def resize_array(array: np.ndarray, width: int, height: int, has_alpha: bool = False) -> np.ndarray:
    """(H, W, C) as (height, width, C), of the same type."""
    if array.shape[:2] == (height, width):
        return array
    return to_array(resize(from_array(array), width, height, has_alpha))


def from_array(array: np.ndarray) -> Any:
    """(H, W, C) as a libvips image, which shares the array's memory if it can."""
    height, width, bands = array.shape
    format = {"uint8": "uchar", "uint16": "ushort", "float32": "float"}[array.dtype.name]
    return pyvips.Image.new_from_memory(np.ascontiguousarray(array).data, width, height, bands, format)


def to_array(image: Any) -> np.ndarray:
    return image.numpy().reshape(image.height, image.width, image.bands)
