"""Previews of pictures that a browser may be unable to show."""

import math
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from restora.limits import Limits
from restora.media.image.files import image_size, read_image, write_image
from restora.media.image.metadata.tags import Metadata

# The photos of 48- and 50-megapixel phones stay whole, and the API's memory stays bounded.
MAX_PIXELS = 50_400_000


def preview_jpeg(path: Path, field: str, limits: Limits, max_side: int) -> bytes:
    """The picture as an upright JPEG with no metadata but its colour profile. A large one is reduced."""
    short, long = sorted(image_size(path, field, limits))
    max_side = min(max_side, math.isqrt(MAX_PIXELS * long // short))
    picture = replace(read_image(path, field, limits, max_side=max_side), metadata=Metadata())
    with TemporaryDirectory() as folder:
        write_image(picture, target := Path(folder, "preview"), "jpeg")
        return target.read_bytes()
