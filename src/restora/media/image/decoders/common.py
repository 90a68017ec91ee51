"""JPEG, PNG, WebP, TIFF and GIF, through libvips."""

from contextlib import suppress
from typing import Any

import numpy as np
from PIL.ExifTags import Base as Tag

from restora.media.image.colour.curves import ADOBE_RGB_GAMMA, ADOBE_RGB_PRIMARIES
from restora.media.image.colour.icc import profile_for_gamma
from restora.media.image.colour.tags import is_narrow_range, png_colour_chunks, png_profile
from restora.media.image.containers import MALFORMED, jpeg, png, webp
from restora.media.image.containers.tiff import Tiff
from restora.media.image.decoders.base import Size, UnreadableError, VipsDecoder, widened
from restora.media.image.metadata.exif import orientation_in, says_adobe_rgb
from restora.media.image.metadata.reading import Found, in_tiff

LOSSY_FRAME_HEADERS = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
ALPHA_SAMPLES = (1, 2)  # TIFF's associated and unassociated alpha. libvips divides by the first kind.
MAX_CHANNELS = 64


class JpegDecoder(VipsDecoder):
    def read_header(self) -> None:
        for segment in jpeg.Jpeg(self.data, header_only=True).segments:
            if segment.marker in jpeg.FRAME_HEADERS:
                if (bits := segment.payload[0]) != 8:
                    raise UnreadableError(
                        f"this is a {bits}-bit JPEG, and only 8-bit ones can be read. Send PNG or TIFF."
                    )
                if segment.marker not in LOSSY_FRAME_HEADERS:
                    raise UnreadableError(
                        "this is a lossless or hierarchical JPEG, which cannot be read. Send PNG or TIFF."
                    )
        self.open()

    def decode(self, size: Size) -> np.ndarray:
        # The decoder can skip detail by itself. It leaves a factor of 2 to the better filter that follows.
        factor = min(self.size[0] / size[0], self.size[1] / size[1])
        if shrink := next((shrink for shrink in (8, 4, 2) if factor >= 2 * shrink), None):
            self.image = self.load(shrink=shrink)
        if not self.profile and self.image.bands == 3 and says_adobe_rgb(self.exif()):
            self.profile = profile_for_gamma(
                ADOBE_RGB_GAMMA, ADOBE_RGB_PRIMARIES, False, "Adobe RGB primaries"
            )
        return super().decode(size)


class PngDecoder(VipsDecoder):
    def read_header(self) -> None:
        self.open()
        # libvips does not see the tags that follow the pixels.
        self.turn(orientation_in(self.exif()))
        for chunk in png.chunks(self.data):
            if chunk.kind in (b"acTL", b"IDAT"):
                self.pages = int.from_bytes(chunk.payload[:4]) if chunk.kind == b"acTL" else 1
                break

    def colours_and_alpha(self, image: Any) -> Any:
        chunks, colours = png_colour_chunks(self.data), 3 if image.bands > 2 else 1
        self.profile = png_profile(chunks, self.profile, colours == 1, self.notes)
        if not is_narrow_range(chunks):
            return image
        full = widened(image[:colours])
        return full.bandjoin(image[colours:]) if image.bands > colours else full


class WebpDecoder(VipsDecoder):
    def read_header(self) -> None:
        self.open()
        self.lossless = webp.is_lossless(self.data)


class GifDecoder(VipsDecoder):
    lossless = True


class TiffDecoder(VipsDecoder):
    def read_header(self) -> None:
        self.open(page=self.page)

    def decode(self, size: Size) -> np.ndarray:
        if self.image.bands > MAX_CHANNELS:
            raise UnreadableError(
                f"it has {self.image.bands} channels, and at most {MAX_CHANNELS} can be read. Send grey or RGB."
            )
        return super().decode(size)

    def colours_and_alpha(self, image: Any) -> Any:
        """Of the extra channels, only one that the file calls alpha is kept. Others are masks or other bands."""
        kinds = []
        with suppress(*MALFORMED):
            kinds = Tiff(self.data).page(self.page).values(Tag.ExtraSamples)
        colours = {"cmyk": 4, "b-w": 1, "grey16": 1}.get(image.interpretation, 3 if image.bands > 2 else 1)
        if extra := image.bands - colours:
            kinds = kinds[:extra] or [2]  # Writers that leave the tag out mean alpha.
            alpha = [image[colours + index] for index, kind in enumerate(kinds) if kind in ALPHA_SAMPLES][:1]
            if extra > len(alpha):
                self.notes.append(
                    f"has {image.bands} channels; those that are neither colour nor alpha were left out."
                )
                image = image[:colours].bandjoin(alpha) if alpha else image[:colours]
        return super().colours_and_alpha(image)

    def tags(self) -> Found:
        return in_tiff(self.data, self.page)
