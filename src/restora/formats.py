"""The formats and sizes in which results are written."""

from typing import Literal

ImageFormat = Literal["png", "jpeg", "webp", "tiff", "avif"]


def fitted_size(width: int, height: int, max_side: int | None) -> tuple[int, int]:
    """The size of a picture whose longer side may be at most `max_side`. A picture is never enlarged."""
    if not max_side or max_side >= max(width, height):
        return width, height
    scale = max_side / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)
