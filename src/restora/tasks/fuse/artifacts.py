"""The files for retouching: the maps of the result's size, and the aligned frames."""

from pathlib import Path

import cv2
import numpy as np
import torch

from restora.compute.pixels import download, quantized
from restora.heartbeat import heartbeat
from restora.tasks.fuse.method.placed import PlacedFrames

# The maps are smooth, so run-length coding packs them well, and several times as fast as a photo's settings do.
QUICK_PNG = [
    *(cv2.IMWRITE_PNG_COMPRESSION, 1),
    *(cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE),
    *(cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP),
]
MAX_CLASSIC_TIFF_BYTES = 4_000_000_000


def write_map(values: np.ndarray, path: Path) -> None:
    """(H, W) of uint8 or uint16, as a grey PNG."""
    heartbeat()
    path.write_bytes(cv2.imencode(".png", values, QUICK_PNG)[1].data)


def write_aligned(frames: PlacedFrames, profile: bytes | None, path: Path) -> None:
    """One page a frame. What a frame does not cover is transparent, and so is a frame that was left out."""
    import tifffile  # A bare GPU machine lacks it.

    stack = frames.stack
    shape = (*stack.shape, stack.colours + 1)
    size = len(frames) * int(np.prod(shape)) * stack.dtype.itemsize
    with tifffile.TiffWriter(path, bigtiff=size > MAX_CLASSIC_TIFF_BYTES) as tiff:
        for index, placement in enumerate(frames.placements):
            heartbeat()
            tiff.write(
                np.zeros(shape, stack.dtype) if placement.left_out else _with_alpha(frames, index),
                photometric="rgb" if stack.colours == 3 else "minisblack",
                planarconfig="contig",
                extrasamples=["unassalpha"],
                compression="zlib",
                compressionargs={"level": 1},
                predictor=True,
                iccprofile=profile,
                metadata=None,
            )


@torch.inference_mode()
def _with_alpha(frames: PlacedFrames, index: int) -> np.ndarray:
    planes, coverage = frames.planes(index)
    if not frames.stack.has_alpha:
        planes = torch.cat([planes, torch.ones_like(planes[:1])])
    if coverage is not None:
        planes[-1] *= coverage.sign()
    return download(quantized(planes, frames.stack.dtype))
