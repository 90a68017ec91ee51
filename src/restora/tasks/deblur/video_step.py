"""The deblur step for a clip: measure each frame's streaks, and restore the blurred ones with their neighbours."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from restora.engine.clip import Clip
from restora.engine.clip_mask import stored_mask
from restora.engine.frames import Frames, VideoFrame
from restora.engine.step import Neighbours, VideoStep
from restora.media.video.colour import VideoColour
from restora.tasks.deblur.method.video.frame import changes_for
from restora.tasks.deblur.method.video.path import REACH, ClipBlur
from restora.tasks.deblur.method.video.planes import Source, Tone, resized
from restora.tasks.deblur.method.video.streaks import lengths_of, strengths_for
from restora.tasks.deblur.video_survey import BlurSurvey
from restora.tasks.stabilize.gyro import GyroMatcher
from restora.tasks.stabilize.method.mesh import Sampling
from restora.tasks.stabilize.method.render import samplings
from restora.tasks.stabilize.method.screen import Screen
from restora.tasks.stabilize.survey import survey_clip

if TYPE_CHECKING:
    from restora.tasks.deblur.video_spec import DeblurVideoParams  # noqa: F401

TRACKED = 0.6  # The share of the analysis that tracking takes. Measuring the blur takes the rest.
# Light is about the level to this power, by the transfer's code in ITU-T H.273: linear, PQ and HLG.
GAMMAS, USUAL_GAMMA = {8: 1.0, 16: 3.0, 18: 2.2}, 2.0
SHARP = (
    "No frame shows more blur from the camera's motion than its neighbours do. "
    "For missed focus or a subject that moved, deblur single frames as photos."
)


@dataclass(frozen=True)
class BlurPlan:
    screen: Screen
    blur: ClipBlur
    strengths: np.ndarray  # The share of its repair that each frame gets. With 0, it is passed on as it is.
    mask: np.ndarray | None  # From 0 to 1, as a luma plane is stored.


class DeblurVideo(VideoStep["DeblurVideoParams", BlurPlan]):
    frames_in_parallel = restores_detail = True

    def analyse(self, source: Clip) -> BlurPlan:
        context, report = self.context, self.report
        gyro = GyroMatcher(self.options, context.inputs, source)
        mask = stored_mask(context.inputs["mask"], source) if "mask" in context.inputs else None
        # This task's mask says what may change. All of the picture is tracked.
        survey = survey_clip(source, replace(context, inputs={}), context.stage(0, TRACKED))
        tracked, gyro_report = gyro.apply(source.timeline().times, survey.motion, survey.screen)
        blur = BlurSurvey(source, survey, tracked, gyro).run(context, context.stage(TRACKED, 1))

        lengths = lengths_of(blur.streaks)
        shots = survey.shots
        strengths = np.concatenate([strengths_for(lengths[shot]) for shot in shots])
        if is_empty := mask is not None and not mask.any():
            strengths[:] = 0
        plan = BlurPlan(survey.screen, blur, strengths, mask)
        report.warnings += gyro.notes
        report.output = {"unchanged": None, **_described(plan, lengths, shots, source), "gyro": gyro_report}
        if is_empty:
            report.leave_unchanged("empty_mask", "The mask has no white.")
        elif not strengths.any():
            report.leave_unchanged("sharp", SHARP)
        return plan

    def neighbours(self, plan: BlurPlan) -> Neighbours:
        return Neighbours(REACH, REACH)

    def apply(self, frames: Frames[VideoFrame], plan: BlurPlan) -> Frames[VideoFrame]:
        return Frames([self._restored(x, frames, plan) if plan.strengths[x.number] else x for x in frames])

    def _restored(self, frame: VideoFrame, frames: Frames[VideoFrame], plan: BlurPlan) -> VideoFrame:
        picture, colour = plan.screen.picture, frame.colour
        layout = samplings(3, Sampling(colour.subsampling, colour.chroma_origin))
        sightings, tone = plan.blur.sightings(frame.number), _tone_of(colour)
        sources = [_source(frames.nearby[seen.number], plan.screen, layout) for seen in sightings]
        shutter = float(plan.blur.shutters[frame.number])
        changes = changes_for(sources, sightings, shutter, tone, self.context.runtime.device)

        planes = [plane.copy() for plane in frame.planes[:3]]
        for plane, change, sampling in zip(planes, changes, layout, strict=True):
            if plan.mask is not None:
                change *= picture.of(resized(plan.mask, plane.shape), sampling)
            inner = picture.of(plane, sampling)
            total = cv2.scaleAdd(change, float(plan.strengths[frame.number]), inner.astype(np.float32))
            inner[:] = np.rint(total, out=total).clip(0, tone.top, out=total)
        return replace(frame, planes=[*planes, *frame.planes[3:]])


def _source(frame: VideoFrame, screen: Screen, layout: list[Sampling]) -> Source:
    planes = [
        screen.picture.of(plane, sampling) for plane, sampling in zip(frame.planes, layout, strict=False)
    ]
    fixed = screen.fixed_at(frame.number)
    return Source(planes, None if fixed is None else screen.stored(fixed))


def _tone_of(colour: VideoColour) -> Tone:
    return Tone(colour.black, colour.white, 2**colour.bits - 1, GAMMAS.get(colour.transfer, USUAL_GAMMA))


def _described(plan: BlurPlan, lengths: np.ndarray, shots: list[range], clip: Clip) -> dict[str, Any]:
    """Lengths are in the source's pixels."""
    screen, repaired = plan.screen, plan.strengths > 0
    lengths = lengths * (
        screen.upright_picture.width / screen.mesh.width * clip.source_size[0] / clip.working_size[0]
    )
    typical = float(np.median(lengths[repaired])) if repaired.any() else 0.0
    return {
        "blur": {"kind": "motion" if repaired.any() else "none", "length_px": round(typical, 2)},
        "deblurred_frames": int(repaired.sum()),
        "shots": [
            {
                "first_frame": shot.start,
                "deblurred_frames": int(repaired[shot].sum()),
                "longest_px": round(float(lengths[shot].max()), 2),
                "shutter": round(float(np.median(plan.blur.shutters[shot])), 2),
            }
            for shot in shots
        ],
    }
