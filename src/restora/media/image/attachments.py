"""What a file holds besides its picture and tags: a gain map, a motion photo's video, and other pictures."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from restora.errors import InputError
from restora.formats import fitted_size
from restora.limits import Limits
from restora.media.image.arrays import has_equal_channels, in_eight_bits
from restora.media.image.containers import Bytes, jpeg
from restora.media.image.containers.boxes import boxes, split_at_video
from restora.media.image.containers.heif import Heif
from restora.media.image.decoders import DECODING_ERRORS, open_decoder
from restora.media.image.decoders.base import Decoder, VipsDecoder, swapped, upright_pixels
from restora.media.image.gain_map.reading import AUXILIARY_TYPE, heif_gain_map, is_gain_map, jpeg_gain_map
from restora.media.image.picture import MotionVideo, Picture
from restora.media.image.resizing import from_array

MAX_PICTURES = 64
MOMENT = re.compile(rb"(?:MotionPhoto|MicroVideo)PresentationTimestampUs(?:\s*=\s*[\"']|>)(-?[0-9]{1,18})")
DEPTH_MARKS = (b"GDepth:", b"GImage:")


class Attachments:
    def __init__(self, picture: Picture, decoder: Decoder, limits: Limits) -> None:
        self.picture, self.decoder, self.limits = picture, decoder, limits

    def attached(self) -> Picture:
        """The picture with its gain map and its video. The decoder's notes tell what is left out."""
        try:
            if self.decoder.format == "jpeg":
                self._from_jpeg()
            elif self.decoder.format in ("heic", "avif"):
                self._from_heif()
        except (*DECODING_ERRORS, InputError):
            self.decoder.notes.append("has a gain map that cannot be read, which was left out.")
        return self.picture

    def _from_jpeg(self) -> None:
        before, video, after = split_at_video(jpeg.Jpeg(self.decoder.data).trailer)
        self._add_video(video)
        pictures = list(islice((x for part in (before, after) for x in jpeg.pictures_in(part)), MAX_PICTURES))
        gain_maps = [picture for picture in pictures if is_gain_map(picture)][:1]
        xmp = self.picture.metadata.xmp or b""
        if len(pictures) > len(gain_maps) or any(mark in xmp for mark in DEPTH_MARKS):
            self.decoder.notes.append(
                "has a second picture, such as a preview or a depth map, which was left out."
            )
        for found in gain_maps:
            gain_map = jpeg_gain_map(
                found, self.picture.metadata.exif, self.picture.orientation, self._decode
            )
            self.picture = replace(self.picture, gain_map=gain_map)

    def _from_heif(self) -> None:
        heif = Heif.parse(self.decoder.data)
        for box in boxes(self.decoder.data):
            if box.kind in (b"mpvd", b"sefd") and not self.picture.video:
                self._add_video(split_at_video(box.payload)[1])
        others = [item for item in heif.referring_to(heif.primary, b"auxl").values() if not item.is_alpha]
        if any(AUXILIARY_TYPE not in kind for item in others for kind in item.payloads(b"auxC")):
            self.decoder.notes.append("has a depth map or a matte, which was left out.")
        self.picture = replace(
            self.picture, gain_map=heif_gain_map(heif, self.picture.metadata.exif, self._decode)
        )

    def _add_video(self, video: memoryview) -> None:
        if video:
            moment = MOMENT.search(self.picture.metadata.xmp or b"")
            self.picture = replace(self.picture, video=MotionVideo(video, int(moment[1]) if moment else -1))

    def _decode(self, content: Bytes, orientation: int) -> tuple[np.ndarray, bytes | None]:
        """A gain map's pixels, at no more than the picture's size."""
        decoder = open_decoder(bytes(content), "gain map", self.limits)
        if decoder.format == "jpeg" and isinstance(decoder, VipsDecoder):
            decoder.turn(1)  # The photo's orientation counts, not one in the map's own tags.
        pixels = decoder.decode(fitted_size(*decoder.size, max(self.picture.size)))
        pixels = in_eight_bits(pixels[..., : 3 if pixels.shape[2] > 2 else 1])
        if has_equal_channels(pixels):
            pixels = pixels[..., :1]
        size = swapped((pixels.shape[1], pixels.shape[0]), orientation)
        return upright_pixels(from_array(pixels), size, orientation), decoder.profile
