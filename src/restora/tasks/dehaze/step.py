"""The dehaze step: the network plans from a thumbnail, and the plan is applied at full size."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from restora.compute.models import Model
from restora.engine.frames import Frames, with_pixels
from restora.engine.step import ImageStep
from restora.media.image.picture import Picture
from restora.tasks.dehaze.method.chart import draw_transmission, draw_weights
from restora.tasks.dehaze.method.frame import HazePlan, dehaze, plan_for

if TYPE_CHECKING:
    from restora.tasks.dehaze.spec import DehazeParams  # noqa: F401


class Dehaze(ImageStep["DehazeParams", HazePlan]):
    def analyse(self, source: Frames[Picture]) -> HazePlan:
        pixels = source[0].pixels
        plan = plan_for(self.model.network, pixels, self.model.device)
        strength = round(self.options.strength * plan.haze_level, 3)
        self.report.output = {"haze_found": plan.haze_level > 0, "strength": strength, "unchanged": None}
        if not plan.haze_level:
            self.report.leave_unchanged("clear", "No haze was found.")
        elif not self.options.strength:
            self.report.leave_unchanged("no_strength", "The strength is 0.")
        self.report.charts = {
            "weights": partial(draw_weights, pixels, plan),
            "transmission": partial(draw_transmission, pixels, plan),
        }
        return plan

    def apply(self, frames: Frames[Picture], plan: HazePlan) -> Frames[Picture]:
        photo = frames[0]
        return with_pixels(
            photo, dehaze(photo.pixels, plan, self.options.strength, self.context.stage(0.2, 0.8))
        )

    @classmethod
    def warm_up(cls, model: Model) -> None:
        pixels = np.random.default_rng(0).integers(120, 200, (32, 32, 3), np.uint8)
        for _ in range(3):  # The first runs of a TorchScript module are slow.
            dehaze(pixels, plan_for(model.network, pixels, model.device))
