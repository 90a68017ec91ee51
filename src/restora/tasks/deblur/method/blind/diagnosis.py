"""What kind of blur a photo has, how large it is and where it lies, from the network's maps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from scipy.ndimage import binary_propagation
from torch import Tensor
from torch.nn import functional as F

from restora.compute.constants import constant
from restora.tasks.deblur.method.blind.maps import MIN_DETAIL_CELLS, BlurMaps, filled, weighted_quantile
from restora.tasks.deblur.method.blind.passes import Passes
from restora.tasks.deblur.method.resizing import reduced

MIN_SIDE = 64  # A narrower photo is mostly border to the network, which then sees blur in anything.
# The sizes of the surveyed copies. The first three are geometric means of the sides.
COARSEST_PX = 180
TRUSTED_PX = 320  # In a smaller copy, fine patterns alias into what looks like streaks.
AMPLE_PX = 750  # If all of a copy this large is streaked, a larger one would add little.
MOST_PIXELS = 3_200_000  # A blur that does not show at this size hardly shows to a viewer.
CLEAR_LENGTH_PX, CLEAR_RADIUS_PX = 14, 2.2  # A blur this large needs no closer look.
LONGEST_SEEN_PX = 30  # At twice the size, a longer streak is past those that the network was trained on.
CONFIRMED_FROM_PX = 8  # At half the size, a shorter streak is too short to be seen reliably.

# Parts of many sharp photos look a little streaked, so motion counts only if the network is sure of a part
# or finds it likely in most. `python -m recipes.blind.calibrate` counts the mistakes that these make.
SURE_LOGIT, MIN_SURE_SHARE = 5.0, 0.015
LIKELY_LOGIT, MIN_LIKELY_SHARE = 2.5, 0.5
# Set by hand, between the shares of photos with missed focus (0.89 to 1) and of portraits (up to 0.76).
MIN_DEFOCUSED_SHARE, MAX_SHARP_SHARE = 0.85, 0.05

Kind = Literal["none", "motion", "defocus"]


@dataclass(frozen=True)
class Unchanged:
    code: str
    reason: str


NEXT_STEP = "If you know how the camera moved, send that motion with refine=false."
TOO_PLAIN = Unchanged(
    "too_little_detail", f"The photo is too small or too plain for its blur to be measured. {NEXT_STEP}"
)
SHARP = Unchanged(
    "sharp",
    "No clear motion blur or missed focus was found. If one part is blurred, mark it in a mask.",
)
PARTLY_SHARP = Unchanged(
    "partly_sharp",
    "Part of the photo is in focus, so the softness of the rest is taken to be meant. "
    "To sharpen a soft part, mark it in a mask.",
)
FAILED = Unchanged(
    "estimate_failed", f"The photo looks blurred, but no repair was found that makes it sharper. {NEXT_STEP}"
)


@dataclass(frozen=True)
class Diagnosis:
    """Sizes are in the photo's own pixels, and shares are of its detail."""

    has_detail: bool
    motion_evidence: float  # Motion counts from 1 on.
    moved_share: float
    defocused_share: float
    sharp_share: float
    length_px: float  # Of the longer streaks among those that moved.
    radius_px: float  # Of the defocus in the sharper parts.
    maps: BlurMaps

    @property
    def moved(self) -> bool:
        return self.has_detail and self.motion_evidence >= 1

    @property
    def shaken(self) -> bool:
        """Whether most of the photo moved, as it does when the camera moves."""
        return self.moved and self.moved_share > 0.5

    @property
    def missed_focus(self) -> bool:
        """If any part is in focus, the softness of the rest was meant."""
        soft = self.defocused_share >= MIN_DEFOCUSED_SHARE and self.sharp_share <= MAX_SHARP_SHARE
        return self.has_detail and soft

    @property
    def kind(self) -> Kind:
        if self.missed_focus and (self.moved_share < 0.5 or 2.45 * self.radius_px > self.length_px):
            return "defocus"
        return "motion" if self.moved else "none"

    @property
    def size_px(self) -> float:
        """The length of the streak, or the diameter of the disc."""
        return {"none": 0.0, "motion": self.length_px, "defocus": 2 * self.radius_px}[self.kind]

    @property
    def unchanged(self) -> Unchanged | None:
        """Why the photo is to be left alone, if it is."""
        if self.kind != "none":
            return None
        return TOO_PLAIN if not self.has_detail else PARTLY_SHARP if self.defocused_share > 0.1 else SHARP

    def is_clear_at(self, scale: float) -> bool:
        """Whether a copy at `scale` shows the blur so well that no larger one is needed."""
        long = self.shaken and self.length_px * scale >= CLEAR_LENGTH_PX
        return long or (self.missed_focus and self.radius_px * scale >= CLEAR_RADIUS_PX)

    def mask(self) -> Tensor:
        """(1, h, w), 1 where the photo is to be repaired and 0 where it is to stay."""
        moved = self.maps.moved
        if self.missed_focus or self.moved_share > 0.9:
            return torch.ones_like(moved[0])
        probability = filled(moved.sigmoid(), self.maps.weight)
        # A region is repaired only if the network is sure of one of its cells.
        seeds = moved > (LIKELY_LOGIT if self.shaken else SURE_LOGIT)
        regions = binary_propagation(seeds.cpu().numpy(), mask=(probability > 0.3).cpu().numpy())
        blurred = ((probability - 0.3) / 0.3).clamp(0, 1) * constant(regions, moved.device)
        return F.avg_pool2d(F.max_pool2d(blurred, 3, 1, 1), 3, 1, 1, count_include_pad=False)[0]


def survey_scales(pixels: int) -> list[float]:
    """The scales of the copies that may be surveyed, from the smallest."""
    scales = [0.5**level for level in range(8, 0, -1) if pixels * 0.25**level >= COARSEST_PX**2] + [1.0]
    return [scale for scale in scales if pixels * scale**2 <= MOST_PIXELS]


@torch.inference_mode()
def diagnose(network: Any, photo: Tensor, tick: Callable[[], None]) -> Diagnosis:
    """Survey ever larger copies of `photo`, (3, H, W), until one shows its blur clearly."""
    pixels = photo[0].numel()
    coarser: Diagnosis | None = None
    for scale in survey_scales(pixels):
        maps = Passes(network, reduced(photo, scale), tick=tick).survey()
        found = read_maps(confirmed(maps, coarser.maps) if coarser else maps, scale)
        if min(photo.shape[1:]) < MIN_SIDE:
            return replace(found, has_detail=False)
        if found.shaken and coarser and coarser.shaken and coarser.length_px * scale > 2 * LONGEST_SEEN_PX:
            return coarser
        if found.is_clear_at(scale) and pixels * scale**2 >= TRUSTED_PX**2:
            break
        all_moved = found.shaken and found.moved_share > 0.9 and found.length_px * scale >= CONFIRMED_FROM_PX
        if all_moved and pixels * scale**2 >= AMPLE_PX**2:
            break
        coarser = replace(found, maps=maps)
    return found


def confirmed(maps: BlurMaps, coarser: BlurMaps) -> BlurMaps:
    """Doubt each long streak that does not show at half the size too, as a true one does."""
    nearby = F.max_pool2d(coarser.moved, 3, 1, 1)
    seen = F.interpolate(nearby, maps.moved.shape[2:], mode="bilinear") > 0
    doubted = ~seen & (maps.length_px > CONFIRMED_FROM_PX)
    return maps._replace(moved=torch.where(doubted, maps.moved.clamp(max=0), maps.moved))


def read_maps(maps: BlurMaps, scale: float, counts: Tensor | float = 1.0) -> Diagnosis:
    """If `maps` are a sample of the photo, `counts` says how many cells each of theirs stands for."""
    weight, moved, defocused = maps.weight * counts, maps.moved > 0, maps.defocused > 0
    total = weight.sum()
    parts = maps.moved > SURE_LOGIT, maps.moved > LIKELY_LOGIT, moved, defocused, ~moved & ~defocused
    figures = [
        total,
        weighted_quantile(maps.length_px, weight * (maps.moved > LIKELY_LOGIT), 0.7) / scale,
        weighted_quantile(maps.log_radius.expm1(), weight, 0.3) / scale,
        *((weight * part).sum() / total for part in parts),
    ]
    detail, length, radius, sure, likely, moved_share, defocused_share, sharp_share = torch.stack(
        figures
    ).tolist()
    return Diagnosis(
        has_detail=detail >= MIN_DETAIL_CELLS,
        motion_evidence=max(sure / MIN_SURE_SHARE, likely / MIN_LIKELY_SHARE),
        moved_share=moved_share,
        defocused_share=defocused_share,
        sharp_share=sharp_share,
        length_px=length,
        radius_px=radius,
        maps=maps,
    )
