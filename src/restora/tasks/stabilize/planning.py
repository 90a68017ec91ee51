"""Planning a whole clip: each shot's warps, and the check that they make it steadier."""

import json
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from restora.compute.models import Model
from restora.engine.clip import Clip
from restora.engine.context import Progress, RunContext, part_of
from restora.tasks.stabilize.gyro import GyroMatcher
from restora.tasks.stabilize.method.matte import COMPARED
from restora.tasks.stabilize.method.path import MODES, usual_step
from restora.tasks.stabilize.method.plan import Shot, StabilizeOptions, fill_gaps, plan_shot
from restora.tasks.stabilize.method.quality import steadiness
from restora.tasks.stabilize.method.verdict import is_steadier, judge
from restora.tasks.stabilize.survey import Survey, try_warps

if TYPE_CHECKING:
    from restora.tasks.stabilize.spec import StabilizeParams

# Holes are filled from the frames within this time, but from no more than this many frames, or pixels, on either
# side. That bounds the memory.
REACH_S, MAX_REACH, MAX_REACH_PIXELS = 0.6, 48, 100e6
TRIAL_FRAMES, MIN_TRIAL_PAIRS = 96, 8
PLANNED = 0.8  # The share of the work that is done before the trial.


def plan_clip(
    clip: Clip,
    context: RunContext,
    model: Model,
    params: "StabilizeParams",
    survey: Survey,
    gyro: GyroMatcher,
    progress: Progress,
) -> dict[str, Any]:
    """The arrays of the plan's checkpoint."""
    screen, times, fills = survey.screen, clip.timeline().times, params.borders == "fill"
    motion, gyro_report = gyro.apply(times, survey.motion, screen)
    reach = _reach(times, math.prod(screen.shape)) if fills or screen.hides_scene else 0
    options = StabilizeOptions(params.smoothness, params.max_crop, params.lock, reach if fills else 0)

    shots: list[Shot] = []
    trials: dict[int, range] = {}  # The frames on which each doubtful shot is tried.
    for index, span in enumerate(survey.shots):
        stage = part_of(progress, *(PLANNED * at / len(times) for at in (span.start, span.stop)))
        pairs = slice(span.start, span.stop - 1)
        part = motion.part(pairs)
        shot = plan_shot(model.network, screen.mesh, part, times[span], options, model.device, stage)
        # A gyro log that fits is evidence enough that the camera moved.
        if not shot.unchanged and not (gyro_report and gyro_report["used"]):
            verdict = judge(screen, shot, part, survey.frozen[pairs])
            if verdict == "doubtful":
                trials[index] = _shakiest(shot, span)
            elif verdict != "good":
                shot = shot.left_alone(screen.mesh, verdict)
        shots.append(shot)

    if trials:
        warps = np.concatenate([shot.warps for shot in shots])
        results = try_warps(
            clip, context, screen, warps, list(trials.values()), part_of(progress, PLANNED, 1)
        )
        for (index, run), after in zip(trials.items(), results, strict=True):
            before = survey.motion.part(slice(run.start, run.stop - 1))
            if len(after.trust) >= MIN_TRIAL_PAIRS and not is_steadier(
                steadiness(screen.mesh, before)[1], steadiness(screen.mesh, after)[1]
            ):
                shots[index] = shots[index].left_alone(screen.mesh, "no_gain")

    paths = {
        name: np.vstack([np.vstack([np.zeros(MODES), getattr(shot, name)]) for shot in shots])[1:]
        for name in ("before", "after")
    }
    return paths | {
        "warps": np.concatenate([shot.warps for shot in shots]),
        "zooms": [shot.zoom for shot in shots],
        "unchanged": [shot.unchanged or "" for shot in shots],
        "reach": reach,
        "motion": fill_gaps(motion) if reach and len(motion.trust) else motion.motion[:0],
        "gyro": json.dumps({"report": gyro_report, "notes": gyro.notes}),
    }


def _reach(times: np.ndarray, frame_pixels: int) -> int:
    wanted = min(round(REACH_S / usual_step(times)), MAX_REACH, int(MAX_REACH_PIXELS / frame_pixels))
    return max(wanted, int(np.abs(COMPARED).max()))


def _shakiest(shot: Shot, span: range) -> range:
    if len(span) <= TRIAL_FRAMES:
        return span
    shake = uniform_filter1d(np.abs(np.diff(shot.before, axis=0)).sum(1), TRIAL_FRAMES, mode="constant")
    first = int(np.clip(shake.argmax() - TRIAL_FRAMES // 2, 0, len(span) - TRIAL_FRAMES))
    return span[first : first + TRIAL_FRAMES]
