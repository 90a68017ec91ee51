"""Moving a plane with next to no loss of detail: it is doubled, and then sampled bicubically.

That keeps more than OpenCV's Lanczos, in less time.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.restore.tiling import TILE_SHARE

STRIP_ROWS, GPU_STRIP_ROWS = 128, 2048
_TAPS = np.sinc(np.arange(-6, 6) + 0.5) * np.kaiser(12, 3.5)
HALFWAY = (_TAPS / _TAPS.sum()).astype(np.float32)  # Interpolates midway between two pixels.
BEFORE = len(HALFWAY) // 2 - 1


def warped(plane: np.ndarray, matrix: np.ndarray | None, device: torch.device) -> Tensor:
    """`matrix`, (2, 3), leads from the result's pixels to those of `plane`, (H, W) float32."""
    source = torch.from_numpy(plane).to(device)
    if matrix is None:
        return source
    (height, width), moved = plane.shape, torch.empty_like(source)
    rows, warp = (
        (STRIP_ROWS, _by_opencv)
        if device.type == "cpu"
        else (int(GPU_STRIP_ROWS * TILE_SHARE.get()), _by_torch)
    )
    for top in range(0, height, rows):
        strip = moved[top : top + rows]
        sources = matrix[1] @ np.array([[0, width] * 2, [top] * 2 + [top + len(strip)] * 2, [1] * 4])
        first = int(np.clip(sources.min() - len(HALFWAY), 0, height - 1))
        part = source[first : max(int(sources.max()) + len(HALFWAY), first + 1)]
        warp(part, 2 * np.column_stack([matrix[:, :2], matrix @ [0, top, 1] - [0, first]]), strip)
    return moved


def _by_opencv(part: Tensor, matrix: np.ndarray, strip: Tensor) -> None:
    plane, (height, width) = part.numpy(), part.shape
    wide = cv2.merge([plane, cv2.filter2D(plane, -1, HALFWAY[None], anchor=(BEFORE, 0))]).reshape(height, -1)
    doubled = np.hstack([wide, cv2.filter2D(wide, -1, HALFWAY[:, None], anchor=(0, BEFORE))]).reshape(
        -1, 2 * width
    )
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    cv2.warpAffine(doubled, matrix, (width, len(strip)), strip.numpy(), flags, cv2.BORDER_REFLECT)


def _by_torch(part: Tensor, matrix: np.ndarray, strip: Tensor) -> None:
    for _ in range(2):  # Each round doubles the rows' length, and then turns the picture over.
        padded = F.pad(
            part[:, None], [BEFORE, BEFORE + 1], mode="reflect" if part.shape[1] > BEFORE + 1 else "replicate"
        )
        between = F.conv1d(padded, part.new_tensor(HALFWAY)[None, None])[:, 0]
        part = torch.stack([part, between], 2).flatten(1).T
    y, x = (torch.arange(side, device=part.device) for side in strip.shape)
    at = [
        (2 * (by_x * x + (by_y * y[:, None] + shift)) + 1) / side - 1
        for (by_x, by_y, shift), side in zip(matrix.tolist(), part.shape[::-1], strict=True)
    ]
    strip.copy_(
        F.grid_sample(part[None, None], torch.stack(at, 2)[None], "bicubic", "reflection", False)[0, 0]
    )
