"""Resizing a photo, (C, H, W), on any device."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F


def resized(image: Tensor, size: Sequence[int]) -> Tensor:
    """`image` at the height and width `size`. Values may overshoot a little."""
    if tuple(size) == image.shape[1:]:
        return image
    return F.interpolate(image[None], tuple(size), mode="bicubic", antialias=True)[0]


def reduced(photo: Tensor, scale: float) -> Tensor:
    size = [max(round(side * scale), 1) for side in photo.shape[1:]]
    return photo if scale == 1 else resized(photo, size).clamp(0, 1)
