"""What a photo shows of a spin that came with it: how far out it reaches, and whether its centre and angle fit."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.method.spin.angle import AngleFit, fit_angle
from restora.tasks.deblur.method.spin.background import has_detail_beyond, moving_radius
from restora.tasks.deblur.method.spin.bands import moving_share, offsets_from, unspin
from restora.tasks.deblur.method.spin.edges import Edges, shrunk

# Another centre is taken if it is this many of the reduced copy's pixels away, and lowers the misfit this much.
MIN_MOVE_PX, BETTER_FIT = 1.5, 0.9
TRIAL_ROUNDS = 6
# On generated shots, the right spin of a whole photo left a misfit of up to 0.11, and one that never happened
# left 0.29 or more. A still background that shows through a part adds to the misfit.
MAX_MISFIT, MAX_MISFIT_OF_A_PART = 0.2, 0.3


@dataclass(frozen=True)
class Spin:
    """A `Motion` that turns everything within `radius` of its centre, and nothing beyond."""

    motion: RigidMotion
    radius: float
    background_has_detail: bool
    angle: AngleFit

    def is_contradicted_by(self, misfit: float) -> bool:
        limit = MAX_MISFIT if self.radius == math.inf else MAX_MISFIT_OF_A_PART
        return self.angle.too_sharp or misfit > limit

    @torch.inference_mode()
    def confined(self, photo: Tensor, result: Tensor) -> Tensor:
        """`result`, (3, H, W), with the still background of `photo`."""
        x, y = offsets_from(self.motion.center, photo)
        return result.lerp_(photo, 1 - moving_share(torch.hypot(x, y[:, None]), self.radius))

    def paths(self, points: Tensor) -> tuple[Tensor, Tensor]:
        offsets, weights = self.motion.paths(points)
        x, y = points[:, 0] - self.motion.center[0], points[:, 1] - self.motion.center[1]
        return offsets * (torch.hypot(x, y) < self.radius)[:, None, None], weights


@torch.inference_mode()
def plan_spin(image: Tensor, motion: RigidMotion, gamma: float, refine: bool) -> Spin:
    """`motion` has no shift. With `refine`, its centre and angle are corrected where `image` clearly shows others."""
    edges = Edges(image)
    if refine and edges.are_enough:
        motion = _centred(image, edges, motion, gamma)
    radius = moving_radius(edges, motion)
    fit = fit_angle(image, motion, gamma, radius) if refine else AngleFit()
    has_detail = radius < math.inf and has_detail_beyond(edges, motion, radius)
    return Spin(replace(motion, rotation=fit.factor * motion.rotation), radius, has_detail, fit)


def _centred(image: Tensor, edges: Edges, motion: RigidMotion, gamma: float) -> RigidMotion:
    shrink = edges.shrink
    moved = replace(motion, center=Edges(image, only_fine=True).center_near(motion.center))
    if not MIN_MOVE_PX * shrink < math.dist(moved.center, motion.center) < max(image.shape) / 2:
        return motion
    radius = moving_radius(edges, moved)
    is_near = math.dist(moved.center, motion.center) < radius / 4
    if is_near and radius < math.inf == moving_radius(edges, motion):  # A part's rim shows its centre.
        return moved
    small = F.avg_pool2d(image, shrink)
    given, found = (
        unspin(
            small, replace(x, center=shrunk(x.center, shrink)), gamma, radius / shrink, TRIAL_ROUNDS
        ).misfit
        for x in (motion, moved)
    )
    return moved if found < BETTER_FIT * given else motion
