"""The dehaze step for a clip: the network plans keyframes, and every frame takes its look from the nearest two."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from restora.compute.models import Model
from restora.compute.pixels import upload
from restora.engine.clip import Clip
from restora.engine.clip_mask import stored_mask
from restora.engine.frames import Frames, VideoFrame
from restora.engine.step import VideoStep
from restora.tasks.dehaze.bars import between_bars, with_picture
from restora.tasks.dehaze.method.frame import dehaze, plan_with
from restora.tasks.dehaze.method.keyframes import between, flicker_of, steady_levels
from restora.tasks.dehaze.step import Dehaze, report_level
from restora.tasks.dehaze.video_frames import ReducedFrame
from restora.tasks.dehaze.video_survey import KeyframeStore, frame_proxy, survey_segment

if TYPE_CHECKING:
    from restora.tasks.dehaze.spec import DehazeVideoParams  # noqa: F401


@dataclass(frozen=True)
class ClipPlan:
    store: KeyframeStore
    segment_starts: list[int]
    numbers: np.ndarray  # The keyframes'.
    levels: np.ndarray  # Each keyframe's share of the full correction.
    flicker: np.ndarray  # (frames, 3)
    mask: np.ndarray | None  # From 0 to 1, for the stored luma.


class DehazeVideo(VideoStep["DehazeVideoParams", ClipPlan]):
    removes_flicker = True

    def analyse(self, source: Clip) -> ClipPlan:
        inputs, store = self.context.inputs, KeyframeStore(self.context)
        mask = stored_mask(inputs["mask"], source) if "mask" in inputs else None
        survey = partial(survey_segment, self.model, store)
        parts = source.scan(self.context, "haze", survey, self.context.progress)
        numbers, scores, starts_shot, means = (
            np.concatenate([part[name] for part in parts])
            for name in ("numbers", "scores", "starts_shot", "means")
        )
        levels, flicker = steady_levels(scores, starts_shot), flicker_of(means, numbers[starts_shot > 0])
        report_level(self.report, float(levels.max()), self.options.strength)
        if mask is not None and not mask.any() and not self.report.unchanged:
            self.report.leave_unchanged("empty_mask", "The mask has no white.")
        return ClipPlan(store, [int(part["start"]) for part in parts], numbers, levels, flicker, mask)

    def apply(self, frames: Frames[VideoFrame], plan: ClipPlan) -> Frames[VideoFrame]:
        return Frames([self._dehazed(frame, plan) for frame in frames])

    @classmethod
    def warm_up(cls, model: Model) -> None:
        Dehaze.warm_up(model)

    def _dehazed(self, frame: VideoFrame, plan: ClipPlan) -> VideoFrame:
        shapes = zip(frame.planes, frame.even_shapes, strict=True)
        frame = replace(frame, planes=[plane[:height, :width] for plane, (height, width) in shapes])
        if not (amount := self.options.strength * float(np.interp(frame.number, plan.numbers, plan.levels))):
            return frame
        keyframes = plan.store.load(plan.segment_starts[bisect_right(plan.segment_starts, frame.number) - 1])
        at = bisect_right(keyframes, frame.number, key=lambda keyframe: keyframe.number)
        first, second = keyframes[at - 1], keyframes[min(at, len(keyframes) - 1)]
        picture = between_bars(frame)
        *arrays, white = between(first, second, frame.number, frame_proxy(picture))
        maps, mean = (upload(x, self.model.device) for x in arrays)
        reduced = ReducedFrame(picture, plan.flicker[frame.number])
        hazy = reduced.picture(white)
        clear = dehaze(hazy, plan_with(maps[None], mean.view(1, 3, 1, 1), hazy), amount)
        result = with_picture(frame, reduced.changed_to(clear, white))
        return result if plan.mask is None else _blended(frame, result, plan.mask)


def _blended(before: VideoFrame, after: VideoFrame, mask: np.ndarray) -> VideoFrame:
    height, width = before.luma().shape
    planes = []
    for old, new in zip(before.planes, after.planes, strict=True):
        share = cv2.resize(mask[:height, :width], old.shape[::-1], interpolation=cv2.INTER_AREA)
        planes.append((old + share * (new.astype(np.float32) - old) + 0.5).astype(old.dtype))
    return replace(after, planes=planes)
