"""A caller's motion, which is in the input's coordinates, for a photo that `max_side` has reduced."""

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.media.image.picture import Picture


def reduced_field(field: Tensor, photo: Picture) -> Tensor:
    """Displacements, (H, W, 2) at the input's size, at the photo's size and in its pixels."""
    if not photo.reduced_from:
        return field
    smaller = F.adaptive_avg_pool2d(field.permute(2, 0, 1), photo.size[::-1]).permute(1, 2, 0)
    return (smaller * (torch.tensor(photo.size) / torch.tensor(photo.input_size))).contiguous()


def reduced_kernel(kernel: Tensor, scale: float) -> Tensor:
    """A kernel, (h, w), shrunk about its origin. Each weight is shared among the four pixels nearest to it."""
    if scale == 1:
        return kernel

    def shares(side: int) -> Tensor:
        radius = int(side // 2 * scale) + 1
        places = (torch.arange(side) - side // 2) * scale
        return (1 - (torch.arange(-radius, radius + 1)[:, None] - places).abs()).clamp(min=0)

    return shares(kernel.shape[0]) @ kernel @ shares(kernel.shape[1]).T
