"""The dehaze step: the network plans from a thumbnail, and the plan is applied at full size."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from restora.compute.models import Model
from restora.engine.frames import Frames, with_pixels
from restora.engine.step import ImageStep, Report
from restora.media.image.picture import Picture
from restora.tasks.dehaze.method.chart import draw_transmission, draw_weights
from restora.tasks.dehaze.method.frame import HazePlan, dehaze, plan_for

if TYPE_CHECKING:
    from restora.tasks.dehaze.spec import DehazeParams  # noqa: F401


class Dehaze(ImageStep["DehazeParams", HazePlan]):
    def analyse(self, source: Frames[Picture]) -> HazePlan:
        pixels = source[0].pixels
        plan = plan_for(self.model.network, pixels, self.model.device)
        report_level(self.report, plan.haze_level, self.options.strength)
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
        dehaze(pixels, plan_for(model.network, pixels, model.device))


def report_level(report: Report, haze_level: float, strength: float) -> None:
    report.output = {
        "haze_found": haze_level > 0,
        "strength": round(strength * haze_level, 3),
        "unchanged": None,
    }
    if not haze_level:
        report.leave_unchanged("clear", "No haze was found.")
    elif not strength:
        report.leave_unchanged("no_strength", "The strength is 0.")
