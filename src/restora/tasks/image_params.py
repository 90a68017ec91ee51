"""The fields of the tasks that return an image."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from restora.formats import ImageFormat
from restora.tasks.params import KeepLocation, MaxSide, Params, keyword


def format_word(value: Any) -> Any:
    word = keyword(value)
    return {"jpg": "jpeg", "tif": "tiff"}.get(word, word) if isinstance(word, str) else word


class ImageParams(Params):
    """The fields of every task that returns an image."""

    format: Annotated[ImageFormat | None, BeforeValidator(format_word)] = Field(
        None, description="The result's format, by default the input's: png, jpeg, webp, tiff or avif."
    )
    quality: int | None = Field(
        None,
        ge=1,
        le=100,
        description="For JPEG and WebP results, by default 95, and for AVIF, by default 85.",
    )
    max_side: MaxSide = None
    keep_location: KeepLocation = False
