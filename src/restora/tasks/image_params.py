"""The fields of the tasks that return an image."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from restora.formats import ImageFormat
from restora.tasks.params import KeepLocation, Params, keyword


def format_word(value: Any) -> Any:
    word = keyword(value)
    return {"jpg": "jpeg", "tif": "tiff"}.get(word, word) if isinstance(word, str) else word


class ImageParams(Params):
    """The fields of every task that returns an image."""

    format: Annotated[ImageFormat | None, BeforeValidator(format_word)] = Field(
        None, description="The result's: png, jpeg, webp or tiff. By default, that of the input."
    )
    quality: int | None = Field(None, ge=1, le=100, description="For JPEG and WebP results. By default, 95.")
    keep_location: KeepLocation = False
