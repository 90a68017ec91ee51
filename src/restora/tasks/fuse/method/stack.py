"""The preparations for blending: placing a whole stack, and warming up the model."""

import io
from collections.abc import Callable, Sequence
from typing import IO

import cv2
import numpy as np
import torch

from restora.compute.models import Model
from restora.compute.parallel import MAX_PARALLEL, MAX_PARALLEL_LIGHT
from restora.compute.pixels import to_planes
from restora.tasks.fuse.method.blend import blend
from restora.tasks.fuse.method.placed import PlacedFrames
from restora.tasks.fuse.method.placement import Placement, place
from restora.tasks.fuse.method.survey import survey


def place_stack(
    frames: Sequence[np.ndarray],
    spool: IO[bytes],
    device: torch.device,
    align: bool,
    match_exposure: bool,
    auto_framing: bool,
    progress: Callable[[float], None],
) -> PlacedFrames:
    """Survey the frames, and find each one's position and gain.

    Each frame is (H, W, 1 to 4), uint8 or uint16. `spool` is an empty file, which is not needed afterwards.
    """
    # The survey runs on the host, where it would keep a GPU waiting.
    pool_size = MAX_PARALLEL if device.type == "cpu" else MAX_PARALLEL_LIGHT
    stack = survey(frames, spool, lambda done: progress(done / 2), pool_size)
    placements = place(
        stack, align, match_exposure, lambda done: progress((1 + done) / 2), device, auto_framing
    )
    return PlacedFrames(frames, placements, stack, device)


def warm_up(model: Model) -> None:
    """Run the network once, and turn it to half precision where that is as good."""
    sharp = np.random.default_rng(0).integers(60, 200, (64, 64, 3), np.uint8)
    soft = cv2.GaussianBlur(sharp, (0, 0), 1.5)
    pair = [np.vstack([top[:32], bottom[32:]]) for top, bottom in ((sharp, soft), (soft, sharp))]
    stack = survey(pair, io.BytesIO(), lambda share: None)
    frames = PlacedFrames(pair, [Placement(None, np.ones((3, 2)), 0)] * 2, stack, model.device)

    def trial() -> torch.Tensor:
        return to_planes(blend(model.network, frames, lambda share: None).pixels)

    model.try_half_precision(model.network, trial)
