"""Small square copies of pictures, which are the input to recognition."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image

from restora.errors import InputError
from restora.limits import Limits
from restora.media.image.colour.tone import for_method
from restora.media.image.files import image_size, read_image
from restora.media.image.picture import Picture
from restora.media.upload import Upload

GALLERY_SIDE = 96
OVERSAMPLING = 8  # A copy this many times as large as a thumbnail gives nearly the same one as the original.

Square = tuple[float, float, float]  # The x and y of its centre, and its side, in the picture's pixels.


def largest_square(picture: Picture, center: tuple[float, float] | None = None) -> Square:
    """The largest square that fits around `center`, or around the middle by default."""
    height, width, _ = picture.pixels.shape
    x, y = center or ((width - 1) / 2, (height - 1) / 2)
    return x, y, 2 * min(x + 0.5, y + 0.5, width - 0.5 - x, height - 0.5 - y)


def thumbnail(picture: Picture, side: int, square: Square | None = None) -> np.ndarray:
    """Resize `square` to (side, side, 3) uint8. Transparent pixels become black."""
    x, y, extent = square or largest_square(picture)
    left, top = max(x + 0.5 - extent / 2, 0), max(y + 0.5 - extent / 2, 0)
    height, width, channels = picture.pixels.shape
    box = left, top, min(left + extent, width), min(top + extent, height)
    planes = []
    for channel in range(channels):
        plane = picture.pixels[..., channel] * np.float32(255 / picture.white)
        if picture.alpha is not None:
            plane *= picture.alpha[..., 0] / np.float32(picture.white)
        planes.append(np.asarray(Image.fromarray(plane).resize((side, side), Image.Resampling.BILINEAR, box)))
    return np.dstack(planes * (3 // channels)).round().astype(np.uint8)


def read_thumbnail(path: Path, field: str, limits: Limits, side: int) -> np.ndarray:
    """The `thumbnail` of a file's largest square. A large picture is reduced while it is decoded."""
    short, long = sorted(image_size(path, field, limits))
    max_side = long * side * OVERSAMPLING // short
    return thumbnail(for_method(read_image(path, field, limits, max_side=max_side))[0], side)


def labels_of(uploads: Sequence[Upload]) -> list[str]:
    """The labels of a gallery's references."""
    # A Windows path splits at both kinds of slash.
    labels = [PureWindowsPath(upload.name).stem for upload in uploads]
    if "" in labels:
        raise InputError(
            f"images[{labels.index('')}]", "it has no file name, and that is its label. Give it one."
        )
    return labels


def thumbnails_of(
    uploads: Sequence[Upload],
    limits: Limits,
    turn: Callable[[Path, str], AbstractContextManager[object]] = lambda path, field: nullcontext(),
) -> Iterator[np.ndarray]:
    """The thumbnails of a gallery's references. Each file is decoded inside its `turn`."""
    for index, upload in enumerate(uploads):
        field = f'images[{index}] "{upload.name}"'
        with turn(upload.path, field):
            small = read_thumbnail(upload.path, field, limits, GALLERY_SIDE)
        yield small


def gallery_of(uploads: Sequence[Upload], limits: Limits) -> tuple[list[str], np.ndarray]:
    return labels_of(uploads), np.array(list(thumbnails_of(uploads, limits)))
