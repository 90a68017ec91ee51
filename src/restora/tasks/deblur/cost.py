"""The work of deblurring, which grows with the blur's length as well as with the pixels."""

import math
from collections.abc import Collection
from typing import Any

from restora.errors import InputError
from restora.limits import Limits
from restora.tasks.cost import Cost, Extent

USUAL_BLUR_PX = 40  # It stands in for a length that only a file's content, or the photo, can tell.
TILED_BLUR_PX = Limits().max_blur_px  # A spin with a longer blur is undone along rings.
RINGS_MEGAPIXEL_S = 1.5
SEARCH_S = 2.0  # Estimating the blur, or fitting a gyro log.
# A strip is refused if its margins would make it this many times as large, and this many pixels larger still.
MAX_GROWTH, FREE_PIXELS = 10, 2_000_000


class DeblurCost(Cost):
    """`megapixel_s` is for a megapixel of padded tiles. The sizes here follow `method/frame.py` on a CPU."""

    def frame_work_s(self, params: Any, files: Collection[str], frame: Extent, scale: float) -> float:
        blur_px: float = USUAL_BLUR_PX
        if params.motion and params.motion.needs_rings(
            frame.width / scale, frame.height / scale, TILED_BLUR_PX
        ):
            return RINGS_MEGAPIXEL_S * (frame.width**2 + frame.height**2) / 2e6
        if params.motion:
            blur_px = scale * params.motion.longest_px(frame.width / scale, frame.height / scale)
        is_given = params.motion or "kernel" in files or "motion_field" in files
        rounds = min(max(blur_px / 36, 1), 2)  # A long blur gets up to twice as many.
        megapixels = _padded(frame.width, blur_px) * _padded(frame.height, blur_px) / 1e6
        return self.megapixel_s * megapixels * rounds + (0 if is_given else SEARCH_S)


def check_not_too_thin(width: int, height: int, blur_px: float) -> None:
    """Refuse a long strip in which nearly all of the work would be on the unseen scene around it."""
    if (width + blur_px + 12) * (height + blur_px + 12) > MAX_GROWTH * width * height + FREE_PIXELS:
        raise InputError(
            "image",
            f"it is {width:,} wide and {height:,} high, which is too thin for a blur of up to "
            f"{blur_px:.0f} pixels.",
        )


def _padded(side: int, blur_px: float) -> float:
    """The sum of the tiles' sides along one side of the photo, with their overlaps and margins."""
    tiles = math.ceil(side / min(max(12 * blur_px, 680), 1024))
    return side + tiles * (blur_px + 12) + (tiles - 1) * (24 + 1.2 * blur_px)
