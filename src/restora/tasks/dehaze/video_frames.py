"""Between a video frame's planes and the small, upright RGB picture that is dehazed in its place.

The change to that picture is carried to the full frame as a local gain and offset, as in He and Sun's "Fast
Guided Filter" (2015). That costs a fraction of dehazing every pixel, and needs no conversion at full size.
"""

from functools import cache
from typing import Any

import cv2
import numpy as np
import torch

from restora.engine.frames import VideoFrame
from restora.media.image.colour.curves import HDR_CURVES, USUAL_GAMMA
from restora.media.video.colour import VideoColour
from restora.tasks.dehaze.bars import between_bars
from restora.tasks.dehaze.method.frame import HazePlan, plan_for, resize

REDUCED_PIXELS = 36_000  # 1080p is reduced eight times.
# Luma's shares of red and blue, by the matrix's code in ITU-T H.273.
BT709, BT601, BT2020 = (0.2126, 0.0722), (0.299, 0.114), (0.2627, 0.0593)
LUMA_SHARES = {1: BT709, 4: (0.3, 0.11), 5: BT601, 6: BT601, 7: (0.212, 0.087), 9: BT2020, 10: BT2020}
NOISE = 0.5 / 255  # Detail that is fainter than this in the reduced picture is not amplified. Set by hand.
MAX_GAIN = 6.0
NO_FLICKER = np.zeros(3)
LAMP_RATIO = 1.15  # What is this many times as bright as most of an HDR frame is a lamp or a glint, not haze.


class ReducedFrame:
    def __init__(self, frame: VideoFrame, flicker: np.ndarray = NO_FLICKER) -> None:
        """`flicker`, a share of white for each plane, is taken out of the picture and of the changed frame."""
        self.frame, colour = frame, frame.colour
        self.flicker = np.float32(colour.white) * flicker.astype(np.float32)
        height, width = frame.planes[0].shape
        factor = max(round((height * width / REDUCED_PIXELS) ** 0.5), 1)
        size = max(height // factor, 1), max(width // factor, 1)
        self.planes = [_reduced(plane, *size) for plane in frame.planes[:3]]
        self.to_rgb = _rgb_matrix(colour, is_hd=min(height, width) > 576)
        steady = [plane - level for plane, level in zip(self.planes, self.flicker, strict=True)]
        rgb = cv2.transform(cv2.merge(steady), 65535 * self.to_rgb)
        self.stored = np.ascontiguousarray(np.rot90(_to_uint16(rgb), frame.turns))
        self.hdr_curve = _hdr_curve(colour.transfer) if colour.transfer in HDR_CURVES else None

    def own_white(self) -> float:
        """The level of `hdr_curve` that an ordinary picture of this frame would show as white."""
        if self.hdr_curve is None:
            return 1.0
        most, brightest = np.percentile(self.hdr_curve[self.stored.max(2)], [80, 98])
        return float(max(min(brightest, LAMP_RATIO * most), 1))

    def picture(self, white: float) -> np.ndarray:
        """(h, w, 3) uint16, upright. HDR is dimmed until `white` is white.

        To compress its highlights instead would bend the law by which haze adds light.
        """
        if self.hdr_curve is None:
            return self.stored
        return _to_uint16(self.hdr_curve[self.stored] * (65535 / white))

    def changed_to(self, picture: np.ndarray, white: float) -> list[np.ndarray]:
        """The frame's planes, changed as `self.picture(white)` was."""
        # Only the difference is converted back, so that highlights and values outside RGB's range are kept.
        difference = np.subtract(picture, self.picture(white), dtype=np.float32)
        if self.hdr_curve is not None:
            shown = self.hdr_curve[self.stored] + difference * (white / 65535)
            difference = np.subtract(np.searchsorted(self.hdr_curve, shown), self.stored, dtype=np.float32)
        difference = np.ascontiguousarray(np.rot90(difference, -self.frame.turns))
        changes = cv2.split(cv2.transform(difference, np.linalg.inv(65535 * self.to_rgb[:, :3])))
        slope = self._slope(changes[0])
        planes, top = list(self.frame.planes), 2**self.frame.colour.bits - 1
        for index, (small, change) in enumerate(zip(self.planes, changes, strict=True)):
            plane, size = planes[index], planes[index].shape[::-1]
            gain = cv2.resize(slope + 1, size)
            offset = cv2.resize(change - slope * small - self.flicker[index], size)
            cv2.multiply(gain, plane, gain, dtype=cv2.CV_32F)
            result = cv2.add(gain, offset, dtype=cv2.CV_8U if plane.dtype == np.uint8 else cv2.CV_16U)
            planes[index] = result if top == 255 else np.minimum(result, top, out=result)
        return planes

    def _slope(self, change: np.ndarray) -> np.ndarray:
        """How fast the change in luma grows with the luma, around each pixel."""
        colour = self.frame.colour
        luma = self.planes[0] - np.float32(self.planes[0].mean())  # Centring keeps float32 accurate.
        mean, mean_change, square, product = (
            cv2.blur(x, (3, 3)) for x in (luma, change, luma**2, luma * change)
        )
        noise = NOISE * (colour.white - colour.black)
        return ((product - mean * mean_change) / (square - mean**2 + noise**2)).clip(-0.5, MAX_GAIN - 1)


def plan_for_frame(network: Any, frame: VideoFrame, device: torch.device) -> HazePlan:
    """The plan, with its haze score, for one frame as it is shown."""
    reduced = ReducedFrame(between_bars(frame))
    return plan_for(network, reduced.picture(reduced.own_white()), device, mirror=False)


def _reduced(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    # Halving is OpenCV's fastest reduction, and rounds too little to matter before a further one.
    while plane.shape[0] >= 4 * height and plane.shape[1] >= 4 * width:
        plane = cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return resize(plane.astype(np.float32)[..., None], height, width)[..., 0]


def _to_uint16(values: np.ndarray) -> np.ndarray:
    return (values.clip(0, 65535) + 0.5).astype(np.uint16)


@cache
def _rgb_matrix(colour: VideoColour, is_hd: bool) -> np.ndarray:
    """(3, 4): from stored Y, Cb, Cr and 1 to RGB in [0, 1]. An unstated matrix is guessed as players do."""
    red, blue = LUMA_SHARES.get(colour.matrix, BT709 if is_hd else BT601)
    luma = np.array([red, 1 - red - blue, blue])
    to_stored = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    chroma_span = colour.white if colour.full_range else 224 << colour.bits - 8
    matrix = np.linalg.inv(to_stored * [[colour.white - colour.black], [chroma_span], [chroma_span]])
    return np.column_stack([matrix, -matrix @ [colour.black, *[1 << colour.bits - 1] * 2]])


@cache
def _hdr_curve(transfer: int) -> np.ndarray:
    """Each 16-bit value in an ordinary picture's gamma, with diffuse white at 1."""
    return (HDR_CURVES[transfer](np.linspace(0, 1, 65536)) ** (1 / USUAL_GAMMA)).astype(np.float32)
