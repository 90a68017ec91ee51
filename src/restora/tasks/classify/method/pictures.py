"""The pictures of a match: the frame without its spin, and where it differs from its reference."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.compute.pixels import to_pixels, to_planes
from restora.tasks.classify.method.inspection import Inspection
from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.method.spin.background import moving_radius
from restora.tasks.deblur.method.spin.bands import offsets_from, unspin
from restora.tasks.deblur.method.spin.edges import Edges

MIN_BLUR_PX = 1.5
PIXELS_PER_ROUND, MIN_ROUNDS = 20, 4  # A larger picture has longer blurs, which take more rounds to undo.
AMBER, RED = (1.0, 0.75, 0.0), (1.0, 0.0, 0.0)


@torch.inference_mode()
def sharpened(square: np.ndarray, inspection: Inspection) -> np.ndarray:
    """`square`, (side, side, 3) uint8, without its spin. Nothing is taken from the reference, so defects stay."""
    side = len(square)
    if inspection.spin * side / 2 < MIN_BLUR_PX:
        return square
    image = to_planes(square, inspection.difference.device)
    motion = RigidMotion(inspection.spin, _in_pixels(inspection.center, side))
    rounds = max(side // PIXELS_PER_ROUND, MIN_ROUNDS)
    edges = Edges(image)
    radius = moving_radius(edges, motion)
    if radius < math.inf:  # A part's rim shows its centre better than a thumbnail.
        motion = replace(motion, center=edges.exact_center(motion.center))
    return to_pixels(unspin(image, motion, inspection.gamma, radius, rounds).image, square)


@torch.inference_mode()
def draw_difference(square: np.ndarray, inspection: Inspection) -> np.ndarray:
    """`square` in grey: amber where it nearly differs, red where it does, and dim where it was not compared."""
    image, angles = to_planes(square, inspection.difference.device), inspection.difference.shape[1]
    x, y = offsets_from(_in_pixels(inspection.disc_center, len(square)), image)
    reach = torch.hypot(x, y[:, None]) / (inspection.radius * len(square))
    turns = torch.atan2(y[:, None], x) / (2 * math.pi) % 1
    places = 2 * torch.stack([(turns * angles + 1.5) / (angles + 2), reach], 2) - 1
    wrapped = F.pad(inspection.difference[None], [1, 1], mode="circular")[None]
    ratio = F.grid_sample(wrapped, places[None], padding_mode="border", align_corners=False)[0] * (reach <= 1)
    amber, red = constant([AMBER, RED], image.device)[..., None, None]
    grey = (image.mean(0) * (0.5 + 0.4 * (reach <= 1))).expand(3, -1, -1)
    return to_pixels(
        grey.lerp(torch.where(ratio < 1, amber, red), (1.5 * ratio - 0.9).clamp_(0, 0.85)), square
    )


def _in_pixels(place: complex, side: int) -> tuple[float, float]:
    return place.real * side + (side - 1) / 2, place.imag * side + (side - 1) / 2
