"""Equal windows on an image that wraps round."""

import torch
from torch import Tensor

CACHE_PIXELS = 40_000  # A CPU is about twice as fast on pieces that stay in its cache.


class Patches:
    """A grid of windows of `size` on (1, C, H, W) images of `shape`, handled in `groups`."""

    def __init__(self, tops: Tensor, lefts: Tensor, size: tuple[int, int], shape: tuple[int, int]) -> None:
        rows = (tops[:, None] + torch.arange(size[0], device=tops.device)) % shape[0]
        columns = (lefts[:, None] + torch.arange(size[1], device=tops.device)) % shape[1]
        self.index = (rows[:, None, :, None] * shape[1] + columns[None, :, None, :]).flatten(0, 1)
        self.size, count = size, len(self.index)
        step = max(CACHE_PIXELS // (size[0] * size[1]), 1) if tops.device.type == "cpu" else count
        self.groups = [slice(start, start + step) for start in range(0, count, step)]

    def cut(self, image: Tensor, group: slice) -> Tensor:
        """The group's windows, (N, C, h, w)."""
        planes, index = image[0].flatten(1), self.index[group]
        return (
            planes.expand(len(index), -1, -1)
            .gather(2, _per_plane(index, len(planes)))
            .unflatten(2, self.size)
        )

    def add_to(self, image: Tensor, patches: Tensor, group: slice) -> None:
        """The adjoint of `cut`: add windows into a contiguous `image`."""
        planes = image[0].flatten(1)
        planes.scatter_add_(
            1, self.index[group].view(1, -1).expand(len(planes), -1), patches.transpose(0, 1).flatten(1)
        )


def _per_plane(index: Tensor, planes: int) -> Tensor:
    return index.flatten(1)[:, None].expand(-1, planes, -1)
