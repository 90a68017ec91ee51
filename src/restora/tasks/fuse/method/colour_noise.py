"""Averaging the finest colour over the whole stack, where it is only noise.

Most detail is in brightness. So even where a single frame is sharp, all frames are often equally blank in colour.
"""

import torch
from torch import Tensor

from restora.tasks.fuse.method.cues import chroma_of
from restora.tasks.fuse.method.pyramid import expanded, reduced

MIN_FRAMES = 3  # The mean of two frames is too little quieter to be worth the colour detail that it loses.


def colour_correction(fused: Tensor, mean_chroma: Tensor, shares: Tensor) -> Tensor:
    """The change, (B, 3, H, W), that moves the two finest bands of `fused`'s colour towards the stack's mean.

    Args:
        mean_chroma: The mean over the frames of `chroma_of`.
        shares: (B, 2, H / 4, W / 4), how far to move each of the two bands.
    """
    difference = mean_chroma - chroma_of(fused)
    half = reduced(difference)
    finest, second = expanded(shares).split(1, 1)
    change = (difference - expanded(half)) * expanded(finest)
    change += expanded((half - expanded(reduced(half))) * second)
    green = change.sum(1, keepdim=True) / -3  # This keeps the brightness.
    return torch.cat([change[:, :1] + green, green, change[:, 1:] + green], 1)
