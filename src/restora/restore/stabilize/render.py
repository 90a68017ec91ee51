"""Applying a warp to a frame's planes."""

from functools import partial

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from restora.restore.stabilize.mesh import Mesh, map_factors

STRIP_ROWS = 256  # A strip's map stays in the cache.
CPU = torch.device("cpu")


def as_stored(warp: np.ndarray, mesh: Mesh, quarter_turns: int) -> np.ndarray:
    """A warp with the frame's edges at ±1, for a picture that is shown turned anticlockwise."""
    warp = warp / mesh.half
    for _ in range(quarter_turns % 4):
        warp = np.rot90(warp, -1)[..., ::-1] * [-1, 1]
    return warp


def render(
    planes: list[np.ndarray], warp: np.ndarray, shapes: list[tuple[int, int]], device: torch.device = CPU
) -> list[np.ndarray]:
    """Luma, and any chroma planes. `warp` is `as_stored`.

    A shape that is smaller than its plane leaves out the last rows or columns.
    """
    results = []
    # Chroma has too little detail to gain from cubic sampling.
    for part, cubic in ((slice(1), True), (slice(1, None), False)):
        if alike := planes[part]:
            down, across = map_factors(warp, shapes[part][0], alike[0].shape)
            warper = _by_opencv if device.type == "cpu" else partial(_by_torch, device=device)
            results += warper(alike, down, across, cubic)
    return results


def _by_torch(
    planes: list[np.ndarray], down: np.ndarray, across: np.ndarray, cubic: bool, device: torch.device
) -> list[np.ndarray]:
    source = torch.from_numpy(np.stack(planes)).to(device)
    at = torch.from_numpy(down).to(device) @ torch.from_numpy(across).to(device)
    grid = (2 * at.permute(1, 2, 0) + 1) / at.new_tensor(planes[0].shape[::-1]) - 1
    warped = F.grid_sample(
        source[None].float(), grid[None], "bicubic" if cubic else "bilinear", "border", False
    )
    return list(warped[0].round_().clamp_(0, np.iinfo(planes[0].dtype).max).to(source.dtype).cpu().numpy())


def _by_opencv(
    planes: list[np.ndarray], down: np.ndarray, across: np.ndarray, cubic: bool
) -> list[np.ndarray]:
    results = [np.empty((len(down), across.shape[2]), plane.dtype) for plane in planes]
    how = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    for top in range(0, len(down), STRIP_ROWS):
        x, y = down[top : top + STRIP_ROWS] @ across
        for plane, result in zip(planes, results, strict=True):
            cv2.remap(plane, x, y, how, result[top : top + STRIP_ROWS], cv2.BORDER_REPLICATE)
    return results
