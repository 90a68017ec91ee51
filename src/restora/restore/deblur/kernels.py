"""Paths, drawn as kernels."""

from torch import Tensor


def rasterise(offsets: Tensor, weights: Tensor, height: int, width: int) -> Tensor:
    """Kernels, (N, height, width), that average ``sharp(p + offset)`` over paths (N, S, 2).

    The origin is pixel (0, 0) and the kernel wraps round, as the FFT wants it.
    """
    corner = (-offsets).floor()
    fx, fy = (-offsets - corner).unbind(-1)
    x, y = corner.long().unbind(-1)
    kernels = offsets.new_zeros(len(offsets), height * width)
    for row, share_y in ((y, 1 - fy), (y + 1, fy)):
        for column, share_x in ((x, 1 - fx), (x + 1, fx)):
            kernels.scatter_add_(1, row % height * width + column % width, weights * share_x * share_y)
    return kernels.view(-1, height, width)
