"""From the amount of a fault to a score. An amount is 1 where a repair starts to be advised."""

from typing import NamedTuple

from restora.tasks.deblur.method.blind.diagnosis import MAX_SHARP_SHARE, MIN_DEFOCUSED_SHARE, Diagnosis
from restora.tasks.dehaze.method.frame import HazePlan
from restora.tasks.dehaze.method.fusion import split_maps, transmission

ADVISED = 0.5
# Half a proxy's pixel a frame. A walk with a camera's own stabilization on, which looks steady, has up to 11.
ADVISED_TREMOR_PX_S = 15.0
THICKNESS_SHARE = 0.2  # Of the range of haze scores that advise a repair, this much is set by the thickness.
BLUR_UNIT = 0.002  # Each such share of the photo's side that its mean blur covers adds 1 to the amount.


class Curve(NamedTuple):
    """The odds that a repair is needed are a power of the amount, with one exponent on either side of 1."""

    below: float
    above: float

    def score(self, amount: float) -> float:
        odds = amount ** (self.below if amount < 1 else self.above)
        return float(odds / (1 + odds))


# From `python -m recipes.analyze`.
BLUR_CURVE = Curve(below=3.0, above=0.6)
SHAKE_CURVE = Curve(below=3.0, above=2.4)


def blur_amount(found: Diagnosis, pixels: int) -> float:
    """Below 1, how near deblur is to acting. From 1 on, it grows with the size and the extent of the blur."""
    if found.kind != "none":
        extent = found.defocused_share if found.kind == "defocus" else found.moved_share
        return float(1 + extent * found.size_px / pixels**0.5 / BLUR_UNIT)
    if not found.has_detail:
        return 0.0
    soft = min(found.defocused_share / MIN_DEFOCUSED_SHARE, MAX_SHARP_SHARE / (found.sharp_share + 1e-9))
    return max(found.motion_evidence, soft)


def graded_haze(plan: HazePlan) -> float:
    """Dehaze's probability is near 1 for mist and fog alike, so the share of the light that is lost counts too."""
    if plan.haze_score < ADVISED:
        return plan.haze_score
    lost = 1 - float(transmission(plan.flat[:, :3], split_maps(plan.maps)[0]).mean().clamp(max=1))
    return ADVISED + (plan.haze_score - ADVISED) * (1 - THICKNESS_SHARE * (1 - lost))
