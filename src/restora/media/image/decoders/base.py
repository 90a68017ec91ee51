"""What every decoder provides, and the part that those built on libvips share."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from restora.media.image.metadata.reading import FINDERS, Found, read_metadata
from restora.media.image.picture import USUAL_RESOLUTION
from restora.media.image.resizing import resize, to_array

Size = tuple[int, int]

pyvips.operation_block_set("VipsForeignLoad", True)
for _loader in ("Jpeg", "Png", "Webp", "Tiff", "Heif", "Nsgif"):  # The only ones that may run.
    pyvips.operation_block_set(f"VipsForeignLoad{_loader}", False)
pyvips.cache_set_max(0)  # No file is read twice, so a cache would only hold memory.


class UnreadableError(Exception):
    """The file is whole, but of a kind that cannot be read. The message is for the caller."""


class Decoder(ABC):
    size: Size  # Upright.
    pixel_bytes: int  # What one pixel takes while it is decoded, with all its channels.
    orientation = 1  # The EXIF orientation of the stored pixels.
    pages = 1
    lossless = False
    resolution = USUAL_RESOLUTION
    profile: bytes | None = None  # It is known after `decode`.

    def __init__(self, source: Path | bytes, data: memoryview, format: str, page: int | None) -> None:
        self.source, self.data, self.format, self.page = source, data, format, page or 0
        self.notes: list[str] = []  # Each is a sentence without its subject, which is the file.
        self.read_header()

    @abstractmethod
    def read_header(self) -> None: ...

    @abstractmethod
    def decode(self, size: Size) -> np.ndarray:
        """Upright pixels of this size, (H, W, 1 to 4) as uint8 or uint16. A second or fourth channel is alpha."""

    def tags(self) -> Found:
        return FINDERS[self.format](self.data) if self.format in FINDERS else iter(())

    def exif(self) -> bytes | None:
        return read_metadata(block for block in self.tags() if block[0] == "exif")[0].exif


class VipsDecoder(Decoder):
    def load(self, **options: Any) -> Any:
        source = self.source
        opened = (
            pyvips.Source.new_from_file(str(source))
            if isinstance(source, Path)
            else pyvips.Source.new_from_memory(source)
        )
        loader = f"{'heif' if self.format == 'avif' else self.format}load_source"
        return pyvips.Operation.call(loader, opened, access="sequential", fail_on="error", **options)

    def read_header(self) -> None:
        self.open()

    def open(self, **options: Any) -> None:
        image = self.image = self.load(**options)
        if image.format not in ("uchar", "ushort"):
            raise UnreadableError(
                f"its samples are of type {image.format}. Send 8 or 16 unsigned bits a sample."
            )
        self.pixel_bytes = image.bands * (1 if image.format == "uchar" else 2)
        self.pages, self.profile = self.get("n-pages") or 1, self.get("icc-profile-data")
        self.turn(self.get("orientation"))

    def turn(self, orientation: int | None) -> None:
        """Set the orientation that `decode` undoes."""
        image = self.image
        self.orientation = self.pending_turn = orientation if orientation and 0 < orientation <= 8 else 1
        self.size = swapped((image.width, image.height), self.orientation)
        self.resolution = (image.yres, image.xres) if self.orientation > 4 else (image.xres, image.yres)

    def get(self, name: str) -> Any:
        return self.image.get(name) if self.image.get_typeof(name) else None

    def decode(self, size: Size) -> np.ndarray:
        return upright_pixels(self.colours_and_alpha(self.image), size, self.pending_turn)

    def colours_and_alpha(self, image: Any) -> Any:
        """The image as grey or RGB."""
        if image.interpretation in ("srgb", "rgb16", "b-w", "grey16"):
            return image
        self.notes.append(f"was converted from {image.interpretation.upper()} to sRGB.")
        profile, self.profile = self.profile, None
        if image.interpretation != "cmyk" or profile:
            return image.colourspace("srgb")
        # Without a profile, CMYK is converted by the naive formula.
        white = 255 if image.format == "uchar" else 65535
        rgb = ((white - image[:3]) * (white - image[3]) / white + 0.5).cast(image.format)
        return rgb.bandjoin(image[4:]) if image.bands > 4 else rgb


def swapped(size: Size, orientation: int) -> Size:
    """An upright size as it is stored, or the reverse."""
    return (size[1], size[0]) if orientation > 4 else size


def upright_pixels(image: Any, size: Size, orientation: int = 1) -> np.ndarray:
    image = resize(image, *swapped(size, orientation), has_alpha=image.bands in (2, 4))
    if orientation != 1:
        image = image.copy_memory().copy()  # Turning reads out of order, which a decoder cannot do.
        image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
        image = image.autorot()
    return to_array(image)


def unpremultiplied(image: Any) -> Any:
    return (image.unpremultiply(max_alpha=255 if image.format == "uchar" else 65535) + 0.5).cast(image.format)


def widened(image: Any) -> Any:
    """Television's narrow range, from 16 to 235 at 8 bits, stretched to the full one."""
    white, step = (255, 1) if image.format == "uchar" else (65535, 256)
    return ((image - 16 * step) * (white / (219 * step)) + 0.5).cast(image.format)
