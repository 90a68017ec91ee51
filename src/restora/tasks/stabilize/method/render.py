"""Applying warps to frames' planes. Each device samples with the library that is fastest there."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from restora.compute.pixels import download, upload, upload_all
from restora.compute.tiling import strips
from restora.tasks.stabilize.method.mesh import LUMA, Mesh, Sampling, map_factors

STRIP_ROWS = 256  # A strip's map stays in the cache.
CPU = torch.device("cpu")

Planes = list[np.ndarray]  # Luma, any two chroma planes, and any alpha.
Shapes = list[tuple[int, int]]  # A shape that is smaller than its plane leaves out the last rows or columns.


@dataclass(frozen=True)
class SourceFrame:
    planes: Planes
    warp: np.ndarray  # From `as_stored`.


def as_stored(warp: np.ndarray, mesh: Mesh, quarter_turns: int) -> np.ndarray:
    """Convert an upright warp to the stored frame's orientation, with the frame's edges at ±1."""
    warp = warp / mesh.half
    for _ in range(quarter_turns % 4):
        warp = np.rot90(warp, -1)[..., ::-1] * [-1, 1]
    return warp


def samplings(count: int, chroma: Sampling) -> list[Sampling]:
    """Those of a frame's planes."""
    return [LUMA, chroma, chroma, LUMA][:count]


def render(planes: Planes, warp: np.ndarray, shapes: Shapes, chroma: Sampling = LUMA) -> Planes:
    """Warp one frame's planes. `warp` comes from `as_stored`."""
    return render_batch([SourceFrame(planes, warp)], shapes, chroma, CPU)[0]


def render_batch(
    frames: Sequence[SourceFrame], shapes: Shapes, chroma: Sampling, device: torch.device
) -> list[Planes]:
    """The warped planes of each frame. A GPU takes them all at once."""
    results = [list(frame.planes) for frame in frames]
    warps = np.array([frame.warp for frame in frames])
    layout = samplings(len(shapes), chroma)
    for sampling in dict.fromkeys(layout):
        group = [plane for plane, own in enumerate(layout) if own == sampling]
        alike = [[frame.planes[plane] for plane in group] for frame in frames]
        down, across = map_factors(warps, shapes[group[0]], frames[0].planes[0].shape, sampling)
        cubic = sampling == LUMA  # Subsampled chroma has too little detail to gain from cubic sampling.
        if device.type == "cpu":
            warped = [_by_opencv(x, down, own, cubic) for x, own in zip(alike, across, strict=True)]
        else:
            warped = _by_torch(alike, down, across, cubic, device)
        for result, planes in zip(results, warped, strict=True):
            for plane, pixels in zip(group, planes, strict=True):
                result[plane] = pixels
    return results


def _by_torch(
    frames: list[Planes], down: np.ndarray, across: np.ndarray, cubic: bool, device: torch.device
) -> list[Planes]:
    stacked = upload_all([plane for planes in frames for plane in planes], device)
    source = stacked.unflatten(0, (len(frames), -1))
    x, y = (2 * upload(across, device) + 1).unbind(1)
    rows = torch.stack([x / source.shape[3], y / source.shape[2]], 3).sub_(1)
    grid = (upload(down, device).expand(len(rows), -1, -1) @ rows.flatten(2)).unflatten(2, (-1, 2))
    warped = F.grid_sample(source.float(), grid, "bicubic" if cubic else "bilinear", "border", False)
    pixels = warped.round_().clamp_(0, torch.iinfo(source.dtype).max).to(source.dtype)
    return [list(planes) for planes in download(pixels)]


def _by_opencv(planes: Planes, down: np.ndarray, across: np.ndarray, cubic: bool) -> Planes:
    results = [np.empty((len(down), across.shape[2]), plane.dtype) for plane in planes]
    how = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    for rows in strips(len(down), STRIP_ROWS):
        x, y = down[rows] @ across
        for plane, result in zip(planes, results, strict=True):
            cv2.remap(plane, x, y, how, result[rows], cv2.BORDER_REPLICATE)
    return results
