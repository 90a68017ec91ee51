"""Solving for the one sharp picture that, blurred as each aligned frame was, gives those frames.

A frame counts at each frequency by what its blur has left there, so the frames fill each other's gaps. The
constants were tuned on clips from `benchmarks.shaken_clips`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.video.windows import Windows

SMOOTHING = 0.035  # The weight of the penalty on gradients, where a sharp frame's data has 1.
MIN_SHARE = 0.6  # With more than a half, no step can overshoot by as much as it corrects.
DAMPING = 0.008
COARSE = 0.01  # The roughness below which neighbours are ignored: that of a wave of about 60 px.


@dataclass(frozen=True)
class View:
    """One frame, aligned with the one that is solved for."""

    planes: Tensor  # (C, H, W)
    blur: Tensor  # From `Windows.blur`.
    valid: Tensor  # (1, H, W): 1 where it shows the same scene, and 0 where it does not.
    weight: Tensor  # (rows, columns, 1, 1): how far its blur and its alignment are believed.


def solve(windows: Windows, views: Sequence[View], counts: Sequence[int], edge: Tensor | float) -> Tensor:
    """The sharp planes of the first of `views`, by preconditioned steps on a least-squares fit.

    Args:
        counts: The number of views that each step uses.
        edge: Steps between pixels that are larger than this are taken for edges, and are not smoothed.
    """
    roughness, own = windows.roughness(), views[0]
    # Coarse shading comes from the frame alone, since exposure and lighting change from frame to frame.
    fine = roughness / (roughness + COARSE)
    gains, inverses, power = [], {}, SMOOTHING * roughness + DAMPING
    for view in views:
        weight = view.weight if view is own else view.weight * fine
        # A step would overshoot in the valid part of a window, if it went by the window's mean alone.
        share = (1.3 * windows.means(view.valid)[..., None]).clamp_(MIN_SHARE, 1)
        gains.append(view.blur.conj_physical().mul_(weight))
        power = power.addcmul((gains[-1] * view.blur).real, share)
        if len(gains) in counts:
            inverses[len(gains)] = power.reciprocal()

    estimate = own.planes
    for count in counts:
        spectra = windows.spectra(estimate)
        pull = windows.spectra(_smoothing_pull(estimate, edge), "constant")
        for view, gain in zip(views[:count], gains, strict=False):
            heartbeat()
            misfit = (view.planes - windows.planes(spectra, view.blur)).mul_(view.valid)
            pull.addcmul_(windows.spectra(misfit, "constant"), gain)
        estimate = estimate + windows.planes(pull, inverses[count])
    return estimate


def _smoothing_pull(planes: Tensor, edge: Tensor | float) -> Tensor:
    """The downhill slope of a penalty on gradients that is quadratic for small ones, and linear for edges."""
    across, down = F.pad(planes.diff(dim=2), [0, 1]), F.pad(planes.diff(dim=1), [0, 0, 0, 1])
    weight = (across * across).addcmul_(down, down).div_(edge * edge).add_(1).rsqrt_().mul_(SMOOTHING)
    pull = across.mul_(weight) + down.mul_(weight)
    pull[:, :, 1:] -= across[:, :, :-1]
    pull[:, 1:] -= down[:, :-1]
    return pull
