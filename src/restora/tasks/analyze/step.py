"""The analyze step for a photo: a quick look at its blur, and dehaze's own view of its thumbnail."""

import numpy as np

from restora.engine.context import RunContext
from restora.engine.frames import Frames
from restora.engine.step import ImageStep
from restora.media.image.picture import Picture
from restora.tasks.analyze.findings import Blur, output_of
from restora.tasks.analyze.method.photo_blur import diagnose_quickly
from restora.tasks.analyze.method.scores import BLUR_CURVE, blur_amount, graded_haze
from restora.tasks.analyze.models import model_of
from restora.tasks.deblur.spec import DEBLUR
from restora.tasks.deblur.step import BLIND_MODEL
from restora.tasks.dehaze.method.frame import plan_for
from restora.tasks.dehaze.spec import DEHAZE
from restora.tasks.params import Params


class Analyze(ImageStep[Params, None]):
    def analyse(self, source: Frames[Picture]) -> None:
        photo, context = source[0], self.context
        found = diagnose_quickly(model_of(DEBLUR, context).companions[BLIND_MODEL].network, photo.pixels)
        score = BLUR_CURVE.score(blur_amount(found, photo.pixels[..., 0].size))
        context.progress(0.9)
        haze = haze_score(photo.pixels, context)
        self.report.output = output_of(Blur(score, found.kind, found.size_px / photo.scale), haze, None)


def haze_score(pixels: np.ndarray, context: RunContext) -> float:
    model = model_of(DEHAZE, context)
    return graded_haze(plan_for(model.network, pixels, model.device))
