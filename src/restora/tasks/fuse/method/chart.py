"""The decision map as a picture."""

import cv2
import numpy as np

from restora.tasks.fuse.method.softmax import Fused

LONG_SIDE = 1024
LEGEND = 28


def draw_decision(fused: Fused, count: int) -> np.ndarray:
    """(h, w, 3) uint8: a colour a frame, fading to grey where frames are averaged, above a legend."""
    height, width = (-(-side // 2) for side in fused.pixels.shape[:2])
    scale = LONG_SIDE / max(height, width)
    size = max(round(width * scale), 256), max(round(height * scale), 1)
    decision, share = (
        cv2.resize(x[:height, :width], size, interpolation=cv2.INTER_NEAREST_EXACT)
        for x in (fused.decision, fused.share)
    )
    palette = cv2.applyColorMap(np.linspace(25, 230, count).astype(np.uint8), cv2.COLORMAP_TURBO).reshape(
        count, 3
    )[:, ::-1]
    even = 1 / count
    sure = np.sqrt(np.clip((share / 255 - even) / (1 - even), 0, 1))[..., None]
    legend = np.tile(palette[np.arange(size[0]) * count // size[0]], (LEGEND, 1, 1))
    for index in range(0, count, -(-count * 50 // size[0])):
        at = index * size[0] // count + 4, LEGEND - 9
        for colour, thickness in (((0, 0, 0), 3), ((255, 255, 255), 1)):
            cv2.putText(legend, str(index), at, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, thickness, cv2.LINE_AA)
    picture = (128 + sure * (palette[decision.astype(int)] - 128.0)).astype(np.uint8)
    return np.vstack([picture, np.zeros((2, size[0], 3), np.uint8), legend])
