"""Matching a spun frame against sharp references.

The frame may have rotated about any point near a reference's middle, so each reference is indexed at a grid of
centres. Invariant descriptors shortlist a few references, which are then rotated and blurred to fit the frame.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.heartbeat import heartbeat
from restora.tasks.classify.method.centre import find_centre
from restora.tasks.classify.method.polar import harmonics, ring_grid, spin_factors

RADIUS = 0.39  # The radius of the disc that is compared, as a share of the side.
# The indexed centres lie up to `OFFSET` from the middle and `OFFSET_STEP` apart, as shares of the side.
OFFSET, OFFSET_STEP = 0.14, 0.03
SCALES = (0.9, 1.0, 1.1)
COARSE_RINGS, COARSE_ORDERS = 8, 5
FINE_RINGS, FINE_ORDERS = 14, 16
SHORTLIST = 24
BLURS = torch.deg2rad(
    torch.cat([torch.arange(0.0, 60, 4), torch.arange(60.0, 120, 6), torch.arange(120.0, 361, 20)])
)
TURNS = 120
OPPONENT = torch.tensor([[1 / 3, 1 / 3, 1 / 3], [0.7, 0, -0.7], [-0.5, 1, -0.5]])


@dataclass(frozen=True)
class Match:
    index: int
    similarity: float  # The share of the frame's variance that the reference explains.
    center: tuple[float, float]  # The spin's centre, from the frame's middle, as a share of its side.
    blur: float  # Radians.


class GalleryIndex:
    @torch.inference_mode()
    def __init__(self, references: Tensor) -> None:
        """`references` is (N, side, side, 3) uint8."""
        self.references = references
        steps = torch.arange(-5, 6, device=references.device) * OFFSET_STEP
        grid = torch.cartesian_prod(steps, steps)
        self.centres = grid[grid.norm(dim=1) <= OFFSET]
        parts = []
        for batch in references.split(32):
            heartbeat()
            centres = self.centres.expand(len(batch), -1, -1)
            parts.append(
                _descriptors(_planes(batch), centres, torch.ones_like(centres[..., 0])).flatten(1, 2)
            )
        self.descriptors = torch.cat(parts, 1)  # (orders, N * centres, 3 * rings)

    @torch.inference_mode()
    def match(self, frame: Tensor, center: tuple[float, float] | None) -> list[Match]:
        """The best references for `frame`, (side, side, 3) uint8, best first."""
        image = _planes(frame[None].to(self.references.device))
        if center is None:  # Long straight edges can mislead the estimate, so the middle is tried too.
            frame_centres = image.new_tensor([[1], [0.5], [0]]) * find_centre(image[0, :1]) / len(frame)
        else:
            frame_centres = image.new_tensor([center])
        frame_centres, scales = (
            frame_centres.repeat_interleave(len(SCALES), 0),
            image.new_tensor(SCALES * len(frame_centres)),
        )
        ours = _descriptors(image, frame_centres[None], scales[None])[:, 0]
        products = self.descriptors @ ours.conj().transpose(1, 2)
        scores = products[0].real + products[1:].real.square().addcmul_(
            products[1:].imag, products[1:].imag
        ).sqrt_().sum(0)
        scores[:, : len(SCALES)] += 0.15  # The first centre is the likeliest.
        best, where = scores.view(len(self.references), -1).max(1)
        chosen = best.topk(min(SHORTLIST, len(best))).indices

        # A pose is the reference's centre and scale, and the frame's centre. Coordinate descent refines it.
        spot, view = where[chosen] // len(scales), where[chosen] % len(scales)
        poses = torch.cat([self.centres[spot], 1 / scales[view, None], frame_centres[view]], 1)
        moves = image.new_tensor([1, 1, 3, 1, 1]).diag()[: 5 if center is None else 3]
        moves = torch.cat([0 * moves[:1], moves, -moves])
        for step, keep in ((0.015, 12), (0.015, 8), (0.01, 5), (0.01, 5), (0.006, 5), (0.004, 5)):
            tried = poses[:, None] + step * moves
            candidates = _rings(
                _planes(self.references[chosen]), tried[..., :2], tried[..., 2], FINE_RINGS, FINE_ORDERS
            )
            observed = _rings(
                image,
                tried[..., 3:].reshape(1, -1, 2),
                torch.ones_like(tried[..., 2]).view(1, -1),
                FINE_RINGS,
                FINE_ORDERS,
            )
            fits, blurs = (x.view(len(chosen), -1) for x in _fit(observed[0], candidates.flatten(0, 1)))
            fits, move = fits.max(1)
            kept = fits.topk(min(keep, len(fits))).indices
            chosen, poses, fits, blurs = (
                chosen[kept],
                tried[kept, move[kept]],
                fits[kept],
                blurs[kept, move[kept]],
            )
        rows = zip(chosen.tolist(), fits.tolist(), poses.tolist(), blurs.tolist(), strict=True)
        return [Match(index, fit, (pose[3], pose[4]), blur) for index, fit, pose, blur in rows]


def _planes(pixels: Tensor) -> Tensor:
    return (pixels.float() @ OPPONENT.to(pixels.device).T / 255).permute(0, 3, 1, 2)


def _rings(images: Tensor, centres: Tensor, scales: Tensor, rings: int, orders: int) -> Tensor:
    """Return ring harmonics, (B, K, 3 * rings, orders), about `centres`, (B, K, 2).

    Each ring is weighted by its area, and each channel's mean is subtracted.
    """
    for _ in range(images.shape[2] * 2 // (5 * rings) - 1):  # No detail may fall between the rings.
        images = F.avg_pool2d(F.pad(images, [1] * 4, mode="replicate"), 3, 1)
    radii = (torch.arange(rings, device=images.device) + 0.7) * (RADIUS / rings)
    points = 2 * (
        centres[:, :, None, None] + scales[..., None, None, None] * ring_grid(radii, 4 * orders + 4)
    )
    spectrum = harmonics(images, points.flatten(1, 2), orders).unflatten(2, (-1, rings)).transpose(1, 2)
    shares = radii / radii.sum()
    spectrum[..., 0] -= (spectrum[..., 0] * shares).sum(3, keepdim=True)
    spectrum[..., 0] /= math.sqrt(2)  # Every other harmonic also stands for its negative frequency.
    return (spectrum * shares.sqrt()[:, None]).flatten(2, 3)


def _descriptors(images: Tensor, centres: Tensor, scales: Tensor) -> Tensor:
    """Return descriptors, (orders, B, K, 3 * rings), that are invariant to blur and exposure.

    Each order is normalized to about unit length.
    """
    spectrum = _rings(images, centres, scales, COARSE_RINGS, COARSE_ORDERS).permute(3, 0, 1, 2)
    power = torch.view_as_real(spectrum).square().sum((3, 4))
    return spectrum * torch.rsqrt(power + 0.01 * power.mean(0) + 1e-7)[..., None]


def _fit(observed: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """Return the share of the variance of `observed` that each candidate explains, and the blur that fits best.

    Both inputs are (N, values, orders). All rotations and all of `BLURS` are tried.
    """
    orders = torch.arange(observed.shape[2], device=observed.device)
    # Broad shading is much the same in many pictures, so higher harmonics get more weight.
    weights = (1 + orders.clamp(max=6) / 2).float()
    factors = spin_factors(orders, BLURS.to(observed.device)[:, None])
    cross = torch.view_as_real((observed * candidates.conj()).sum(1)) * weights[:, None]
    ours, power = (torch.view_as_real(x).square().sum((1, 3)) * weights for x in (observed, candidates))
    turns = torch.outer(orders, torch.arange(TURNS, device=observed.device) * (2 * math.pi / TURNS))
    agreement = (
        (cross[:, None, :, 0] * factors) @ turns.cos() + (cross[:, None, :, 1] * factors) @ turns.sin()
    ).amax(2)
    fits, best = (
        agreement.clamp(min=0).square() / (power @ factors.square().T * ours.sum(1, keepdim=True) + 1e-12)
    ).max(1)
    return fits, BLURS.to(observed.device)[best]
