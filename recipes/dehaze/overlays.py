"""What is added to a picture after it is taken. Its pure black must not pass for proof of clear air."""

import string

import cv2
import numpy as np

from recipes.dehaze.haze import Pair
from recipes.dehaze.scenes import SIDE


def with_overlay(pair: Pair, rng: np.random.Generator) -> Pair:
    """The pair with bars, a frame or a caption, which dehazing must leave as they are."""
    cover = np.zeros((SIDE, SIDE), np.uint8)
    if rng.random() < 0.5:
        depth = int(np.exp(rng.uniform(0.7, 4.1)))
        for lines in ([cover], [cover.T], [cover, cover.T])[rng.integers(3)]:
            lines[:depth] = lines[-depth:] = 255
    else:
        text = "".join(rng.choice(list(string.ascii_uppercase + string.digits), rng.integers(5, 20)))
        x, y = int(rng.integers(SIDE // 2)), int(rng.choice([14, SIDE - 24]) + rng.integers(20))
        cv2.putText(
            cover, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 0.7), (255,), 2, cv2.LINE_AA
        )
    share, ink = cover / np.float32(255), np.float32(rng.random() < 0.25)
    hazy, clear = (x + share[..., None] * (ink - x) for x in (pair.hazy, pair.clear))
    return Pair(hazy, clear, np.maximum(pair.transmission, share), pair.airlight)
