"""Where a frame differs from the reference that it matches."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from restora.compute.parallel import torch_unsplit
from restora.tasks.classify.method.fitting import Fitter, Poses
from restora.tasks.classify.method.matching import FINE, SURE_MISFIT, Ranking, refitted, room
from restora.tasks.classify.method.rings import Resolution, rings_at

RESOLUTION = Resolution(side=96, rings=36, angles=128)
MIN_RADIUS, SHORT_SPIN, NEAR = 0.3, 0.4, 0.05
OFF_MIDDLE = 0.04  # A centre that is farther than this from the reference's middle is doubted.
# It is believed after all if the frame fits well, the distance is below the first share of the side, and the spin
# sweeps that middle along by more than the second.
MAX_BELIEVED, CLEAR_SWEEP = 0.14, 0.05
CLIPPED = 0.97
# The smoothing of the difference, as a share of the disc's radius and in radians.
SPOT, SHORT_ARC = 0.028, 0.04
# A whole part may differ by the sum of: a share of the frame's contrast; its edges, moved by a share of the disc's
# radius; some times the background's texture, where that shows; and a level for noise. These are for a short spot
# and for a long one. `python -m recipes.classify.calibrate` gives the rates of error that they lead to.
TOLERANCES = (0.036, 0.0036, 8.0, 0.029), (0.045, 0.0045, 10.0, 0.018)


@dataclass(frozen=True)
class Inspection:
    center: complex  # Of the spin, as x + iy in shares of the frame's side from its middle.
    disc_center: complex  # The same, of the disc that was compared.
    spin: float
    gamma: float  # The spin blurred the stored values to this power.
    radius: float  # Of that disc.
    difference: Tensor  # (rings, angles), in units of what a whole part may differ by.
    worst: float


@torch.inference_mode()
@torch_unsplit()
def inspect(ranking: Ranking) -> Inspection:
    """Compare a frame with its best reference. A difference counts only if no other pose explains it."""
    first = _compared(ranking, ranking.pose)
    offset = abs(ranking.pose.pivots[0])
    fits_well = first.worst < 1 and ranking.misfits[0] < SURE_MISFIT
    is_shown = first.spin >= SHORT_SPIN and CLEAR_SWEEP / first.spin < offset < MAX_BELIEVED
    if not ranking.frame.centre_is_known and offset > OFF_MIDDLE and not (fits_well and is_shown):
        # A short spin fits nearly as well about any centre, so the fit may have moved its disc away from a defect.
        centred = _about_the_middle(ranking)
        other = _compared(centred, centred.pose)
        fits_as_well = _worst_within(other, first) < max(first.worst, 0.35 * other.worst, 0.8)
        if fits_as_well and (other.worst >= 1 or first.spin < SHORT_SPIN):
            ranking, first = centred, other
    if first.worst < 1:
        return first
    # A coarse fit can misjudge whether light was blurred.
    ranking = replace(ranking, frame=replace(ranking.frame, blurs_light=True))
    second = _compared(ranking, refitted(ranking))
    # A smaller disc may only have left the difference out.
    return second if second.worst < first.worst and second.radius > first.radius - 0.03 else first


def _about_the_middle(ranking: Ranking) -> Ranking:
    middle = complex((ranking.pose.centres - ranking.pose.pivots / ranking.pose.rotations)[0])
    frame, pose = replace(ranking.frame, centre=middle, centre_is_known=True), ranking.pose.about(middle)
    fitter = Fitter(frame, FINE, max(room(pose), MIN_RADIUS))
    fit = fitter.fit(fitter.reduced(ranking.best), pose, 2, may_stop=False)
    return replace(ranking, frame=frame, pose=fit.poses)


def _worst_within(inspection: Inspection, other: Inspection) -> float:
    """The largest difference that `inspection` found well inside the disc of the `other`."""
    points = rings_at(RESOLUTION, RESOLUTION.side, inspection.difference.device).points
    distances = (inspection.radius * points + (inspection.disc_center - other.disc_center)).abs()
    return float((inspection.difference * (distances < 0.9 * other.radius)).max())


def _compared(ranking: Ranking, pose: Poses) -> Inspection:
    radius = max(room(pose), MIN_RADIUS)
    fitter = Fitter(ranking.frame, RESOLUTION, radius)
    rings = fitter.rings
    fit = fitter.fit(fitter.reduced(ranking.best), pose, 1)
    observed = fit.observed[0]
    model = observed[0] - fit.residual[0, 0]
    contrast = (observed.square().sum(0).flatten() @ rings.shares).sqrt()
    # Where the frame is clipped, the reference may well be brighter.
    residual = fitter.as_rgb(fit.residual)[0]
    is_clipped = fitter.as_rgb(fitter.frame_rings(pose))[0] > CLIPPED
    residual = residual.masked_fill(is_clipped & (residual < 0), 0)
    is_background = ((model - model[-2:].mean()) / (contrast + 1e-4)).square_().neg_().exp_()
    maps = torch.stack([torch.hypot(*rings.gradient(model)), is_background])
    center, disc_center = complex(fit.poses.centres[0]), complex(pose.centres[0])
    spin, gamma = float(fit.poses.spins[0]), float(fit.gamma[0])
    # A fit to a short spin says little of its centre, so the frame's own estimate is better unless it is far off.
    if spin < SHORT_SPIN and abs(center - ranking.frame.centre) < NEAR:
        center = ranking.frame.centre

    # A spin draws a defect out along its ring, and makes it fainter. So short and long spots are both looked for.
    ratios = []
    for arc, tolerances in zip((SHORT_ARC, min(max(round(spin / 4, 1), 0.1), 0.5)), TOLERANCES, strict=True):
        difference = rings.smoothed(residual, SPOT, arc)
        edges, background = rings.smoothed(maps, 1.5 * SPOT, arc)
        outermost = difference[:, -4:-1]
        texture = (outermost - outermost.mean(2, keepdim=True)).square().sum(0).median().sqrt()
        of_contrast, of_edges, of_texture, of_noise = tolerances
        allowed = (2 * background).clamp_(max=1).mul_(of_texture * texture).add_(edges, alpha=of_edges)
        ratios.append(difference.square().sum(0).sqrt_() / (allowed + (of_contrast * contrast + of_noise)))
    # The innermost rings are so short that smoothing along them removes no noise.
    ratio = torch.maximum(*ratios).mul_((0.6 + 3 * rings.radii).clamp(max=1))
    return Inspection(center, disc_center, spin, min(max(gamma, 1), 2.4), radius, ratio, float(ratio.max()))
