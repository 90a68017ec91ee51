"""A photo's edges, and how they lie about the centre of a spin. A spin leaves only those that run along its rings."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.tasks.deblur.method.spin.bands import offsets_from
from restora.tasks.deblur.method.spin.centre import find_centre

WORKING_SIDE, MIN_SIDE, BORDER = 320, 24, 2
FAINT = 0.006  # A slope below this, for each pixel, counts for little.
SEARCH_SIDE = 96
# The angles by which an edge may miss its ring and still count, in the rounds that make a centre exact.
TOLERANCES = (0.15,) * 4 + (0.08,) * 4


class Edges:
    """The edges of `image`, (3, H, W), on a copy that is `shrink` times smaller."""

    def __init__(self, image: Tensor, only_fine: bool = False) -> None:
        """Broad edges survive a spin at any angle, so `only_fine` ones show its centre better."""
        self.shrink = shrink = math.ceil(max(image.shape[1:]) / WORKING_SIDE)
        self.are_enough = min(image.shape[1:]) >= MIN_SIDE * shrink
        if not self.are_enough:
            return
        small = F.avg_pool2d(image, shrink) if shrink > 1 else image
        if only_fine:
            small = 3 * (small - F.avg_pool2d(small, 5, 1, 2, count_include_pad=False))
        self._small = smooth = small
        for axis in (1, 2):
            before, middle, after = (smooth.narrow(axis, x, smooth.shape[axis] - 2) for x in range(3))
            smooth = (before + after).add_(middle, alpha=2)
        dx, dy = smooth[:, 1:-1, 2:] - smooth[:, 1:-1, :-2], smooth[:, 2:, 1:-1] - smooth[:, :-2, 1:-1]
        products = torch.stack([(dx * dx).sum(0), (dx * dy).sum(0), (dy * dy).sum(0)])
        # The structure tensor. Its trace is the edge's strength, which levels off at 1.
        self._xx, self._xy, self._yy = products / (products[0] + products[2] + 3 * (32 * FAINT) ** 2)
        self.strengths = self._xx + self._yy

    def about(self, center: tuple[float, float]) -> tuple[Tensor, Tensor]:
        """Each edge's distance from `center` in the copy's pixels, and its strength along its ring."""
        x, y = self._offsets(center)
        squares = (x * x + y * y).clamp_(min=0.25)
        along = (self._xx * (x * x)).addcmul_(self._xy, x * y, value=2).addcmul_(self._yy, y * y)
        return squares.sqrt(), along.div_(squares)

    def center_near(self, center: tuple[float, float]) -> tuple[float, float]:
        """The centre of the rings that the most edges run along."""
        (x, y), (_, height, width) = map(round, shrunk(center, self.shrink)), self._small.shape
        if 2 * (reach := min(x, y, width - x, height - y)) < MIN_SIDE:
            return center
        square = self._small[:, y - reach : y + reach, x - reach : x + reach].mean(0)[None, None]
        square = F.interpolate(square, (SEARCH_SIDE, SEARCH_SIDE), mode="bilinear", antialias=True)
        found = (complex(x, y) + 2 * reach * complex(find_centre(square[0, 0]))) * self.shrink
        return self.exact_center((found.real - 0.5, found.imag - 0.5))

    def exact_center(self, center: tuple[float, float]) -> tuple[float, float]:
        """Improve a centre that is nearly right, by reweighted least squares."""
        for tolerance in TOLERANCES:
            (dx, dy), (distances, along) = self._offsets(center), self.about(center)
            missed = 1 - along / (self.strengths + 1e-9)
            weights = 1 / ((distances.square() + 100) * (1 + missed / tolerance**2).square())
            xx, xy, yy = self._xx * weights, self._xy * weights, self._yy * weights
            sums = torch.stack([yy, xy, xx, yy * dx - xy * dy, xx * dy - xy * dx]).sum((1, 2))
            a, b, c, right, down = sums.tolist()
            if (determinant := a * c - b * b) <= 1e-12:
                break
            scale = self.shrink / determinant
            center = center[0] + scale * (c * right + b * down), center[1] + scale * (b * right + a * down)
        return center

    def _offsets(self, center: tuple[float, float]) -> tuple[Tensor, Tensor]:
        x, y = offsets_from(shrunk(center, self.shrink), self._small)
        return x[BORDER:-BORDER], y[BORDER:-BORDER, None]


def shrunk(point: tuple[float, float], shrink: int) -> tuple[float, float]:
    """Where a point lies in a copy that is `shrink` times smaller."""
    return (point[0] + 0.5) / shrink - 0.5, (point[1] + 0.5) / shrink - 0.5
