"""Previews of pictures that a browser may be unable to show."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from restora.limits import Limits
from restora.media.image.files import read_image, write_image
from restora.media.image.metadata.tags import Metadata


def preview_jpeg(path: Path, field: str, limits: Limits, max_side: int | None = None) -> bytes:
    """The picture as an upright JPEG with no metadata but its colour profile."""
    picture = replace(read_image(path, field, limits, max_side=max_side), metadata=Metadata())
    with TemporaryDirectory() as folder:
        write_image(picture, target := Path(folder, "preview"), "jpeg")
        return target.read_bytes()
