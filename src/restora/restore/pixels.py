"""Between stored pixels, (H, W, 1 or 3) as uint8 or uint16, and tensors, (3, H, W) in [0, 1]."""

import numpy as np
import torch
from torch import Tensor


def to_planes(pixels: np.ndarray, device: torch.device | None = None) -> Tensor:
    """A grey picture gets three equal channels."""
    planes = torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)).to(device)
    return planes.div_(np.iinfo(pixels.dtype).max).expand(3, -1, -1)


def to_pixels(image: Tensor, like: np.ndarray) -> np.ndarray:
    """`image` in the shape and type of `like`."""
    pixels = np.empty_like(like, order="C")
    for index, plane in enumerate(image if like.shape[2] == 3 else image.mean(0, keepdim=True)):
        pixels[..., index] = plane.clamp(0, 1).mul_(np.iinfo(like.dtype).max).round_().cpu().numpy()
    return pixels
