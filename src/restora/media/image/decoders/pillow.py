"""What libvips cannot open: BMP, and an animated AVIF that has no still picture."""

import io

import numpy as np
from PIL import AvifImagePlugin, BmpImagePlugin, ExifTags

from restora.media.image.decoders.base import Decoder, Size, swapped, upright_pixels
from restora.media.image.resizing import from_array


class PillowDecoder(Decoder):
    pixel_bytes = 4

    def read_header(self) -> None:
        # `Image.open` would apply Pillow's own pixel limit, in place of the operator's.
        kind = BmpImagePlugin.BmpImageFile if self.format == "bmp" else AvifImagePlugin.AvifImageFile
        self.image = kind(io.BytesIO(self.data))
        self.orientation = self.image.getexif().get(ExifTags.Base.Orientation, 1)
        self.size = swapped(self.image.size, self.orientation)
        self.pages, self.lossless = getattr(self.image, "n_frames", 1), self.format == "bmp"
        if min(dpi := self.image.info.get("dpi", (0, 0))) > 0:
            self.resolution = dpi[0] / 25.4, dpi[1] / 25.4

    def decode(self, size: Size) -> np.ndarray:
        image, self.profile = self.image, self.image.info.get("icc_profile")
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
        return upright_pixels(
            from_array(np.atleast_3d(np.asarray(image.convert(mode)))), size, self.orientation
        )
