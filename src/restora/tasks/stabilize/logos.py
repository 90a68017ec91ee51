"""Measuring translucent logos while a segment is scanned, and keeping them in its checkpoint."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from restora.engine.clip import ScannedFrame
from restora.tasks.stabilize.method.boxes import Box, components
from restora.tasks.stabilize.method.mesh import Sampling
from restora.tasks.stabilize.method.overlay_shapes import WHOLE
from restora.tasks.stabilize.method.render import samplings
from restora.tasks.stabilize.method.screen import Screen
from restora.tasks.stabilize.method.veils import MIN_SAMPLES, Veil, VeilSamples

MAX_LOGOS, MAX_LOGO_SHARE = 4, 0.06  # The share is of the picture's area.
MARGIN_PX = 5  # In a proxy's pixels.


class LogoSampler:
    """Samples the overlays that are kept whole in the segment's `first` frame, for as long as they stay."""

    def __init__(self, screen: Screen, first: int) -> None:
        self.screen, self.first, self.levels = screen, first, (0.0, 0.0)
        whole, picture = self._whole(0), (screen.picture.height, screen.picture.width)
        boxes = [box for box, _ in components(whole) if box.width * box.height < MAX_LOGO_SHARE * whole.size]
        self.logos = {
            box: VeilSamples(box.grown(MARGIN_PX, whole.shape).rescaled(whole.shape, picture))
            for box in boxes[:MAX_LOGOS]
        }

    def add(self, index: int, frame: ScannedFrame) -> None:
        if not any(samples.wants(index) for samples in self.logos.values()):
            return
        whole, converted = self._whole(index), frame.converted()
        colour = converted.colour
        layout = samplings(3, Sampling(colour.subsampling, colour.chroma_origin))
        planes = [self.screen.picture.of(*pair) for pair in zip(converted.planes, layout, strict=False)]
        self.levels = colour.white, 2 ** (colour.bits - 1)
        # The next segment's first frame has a map of its own, so only a logo that has quite gone is dropped.
        self.logos = {box: samples for box, samples in self.logos.items() if box.of(whole).any()}
        for samples in self.logos.values():
            samples.add(planes, layout)

    def findings(self) -> dict[str, Any]:
        veils = [veil for samples in self.logos.values() if (veil := samples.veil(*self.levels))]
        found = {f"veil_{index}": veil.transmission.astype(np.float16) for index, veil in enumerate(veils)}
        return found | {
            "veil_boxes": [veil.box for veil in veils],
            "veil_levels": self.levels,
            "first": self.first,
        }

    def _whole(self, index: int) -> np.ndarray:
        overlays = self.screen.overlays_at(self.first + index)
        return np.zeros((1, 1), bool) if overlays is None else self.screen.stored(overlays) == WHOLE


def veils_of(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[int, list[Veil]]:
    """Each segment's veils by its first frame, from the `LogoSampler.findings`."""
    return {
        int(part["first"]): [
            Veil(Box(*box), part[f"veil_{index}"].astype(np.float32), *part["veil_levels"].tolist())
            for index, box in enumerate(part["veil_boxes"].tolist())
        ]
        for part in parts
        # A last segment that is too short to measure them keeps those of the one before.
        if part is parts[0] or part["last"] - part["first"] >= 2 * MIN_SAMPLES
    }
