"""The analyze step for a clip. Each fault is scored where it is worst, since the tasks repair only what needs it."""

import numpy as np

from restora.engine.clip import Clip
from restora.engine.frames import Frames, VideoFrame
from restora.engine.step import VideoStep
from restora.tasks.analyze.excerpts import Excerpt, excerpts_of
from restora.tasks.analyze.findings import Blur, output_of
from restora.tasks.analyze.method.scores import ADVISED_TREMOR_PX_S, SHAKE_CURVE, graded_haze
from restora.tasks.analyze.models import model_of
from restora.tasks.deblur.method.video.streaks import ADVISED_QUANTILE, blur_score
from restora.tasks.dehaze.spec import DEHAZE
from restora.tasks.dehaze.video_frames import plan_for_frame
from restora.tasks.video_params import TrimParams


class AnalyzeVideo(VideoStep[TrimParams, None]):
    def analyse(self, source: Clip) -> None:
        blur, haze, tremor = Blur(0.0, "none", 0.0), 0.0, 0.0
        for excerpt in excerpts_of(source, self.context):
            blur = max(blur, _blur(excerpt, source.upright_width))
            haze = max(haze, self._haze(excerpt))
            tremor = worst_tremor(excerpt, tremor)
        self.report.output = output_of(blur, haze, SHAKE_CURVE.score(tremor / ADVISED_TREMOR_PX_S))

    def apply(self, frames: Frames[VideoFrame], plan: None) -> Frames[VideoFrame]:
        return frames

    def _haze(self, excerpt: Excerpt) -> float:
        """The lower of the scores at its two ends, since dehaze does not act on a veil that only flits by."""
        model = model_of(DEHAZE, self.context)
        plans = (plan_for_frame(model.network, x, model.device) for x in (excerpt.first, excerpt.last))
        return min(map(graded_haze, plans))


def worst_tremor(excerpt: Excerpt, worst: float) -> float:
    """The larger of `worst` and the excerpt's. Shake that stabilize would leave is not advised on."""
    for shot, tremor in enumerate(excerpt.tremors_px_s()):
        if tremor > worst and (tremor < ADVISED_TREMOR_PX_S or excerpt.would_be_stabilized[shot]):
            worst = tremor
    return worst


def _blur(excerpt: Excerpt, width: int) -> Blur:
    lengths = excerpt.streak_lengths()
    typical = float(np.quantile(lengths, ADVISED_QUANTILE))
    return Blur(blur_score(lengths), "motion", typical * excerpt.proxy_share * width)
