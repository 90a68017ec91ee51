"""A request's mask, as it lies on a clip's frames."""

import cv2
import numpy as np

from restora.engine.clip import Clip
from restora.errors import InputError
from restora.media.image.mask import weights_of
from restora.media.image.picture import Picture


def stored_mask(mask: Picture, clip: Clip) -> np.ndarray:
    """The upright `mask` as a luma plane is stored, from 0 to 1."""
    if (size := mask.pixels.shape[1::-1]) != clip.source_size:
        raise InputError(
            "mask",
            "it is {} by {} pixels, but the upright video is {} by {}.".format(*size, *clip.source_size),
        )
    reduced = cv2.resize(weights_of(mask) / np.float32(255), clip.working_size, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(np.rot90(reduced, -clip.turns))
