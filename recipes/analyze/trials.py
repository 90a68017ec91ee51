"""One trial asks analyze about a generated case, and then runs the repair to see what that really does."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recipes.analyze import clips, photos
from restora.compute.metrics import psnr
from restora.compute.shift import best_shift, overlap
from restora.engine.context import RunContext
from restora.engine.frames import Frames
from restora.engine.photo_steps import run_photo_steps
from restora.engine.runner import step_of
from restora.media.image.picture import Picture
from restora.tasks.analyze.excerpts import excerpts_of
from restora.tasks.analyze.method.photo_blur import diagnose_quickly
from restora.tasks.analyze.method.scores import ADVISED_TREMOR_PX_S, blur_amount
from restora.tasks.analyze.models import model_of
from restora.tasks.analyze.step import haze_score
from restora.tasks.analyze.video_step import worst_tremor
from restora.tasks.deblur.spec import DEBLUR
from restora.tasks.deblur.step import BLIND_MODEL
from restora.tasks.dehaze.spec import DEHAZE
from restora.tasks.stabilize.method.quality import steadiness
from restora.tasks.stabilize.spec import STABILIZE, StabilizeParams
from restora.tasks.stabilize.step import Stabilize
from restora.tasks.task import Task

MIN_GAIN_DB = 0.5
MIN_REMOVED_PX = 0.5  # Of jitter, the RMS acceleration in a proxy's pixels a frame.


class Trial(NamedTuple):
    kind: str
    size: float  # Of the fault that was generated.
    amount: float  # A repair is advised from 1 on.
    changed: bool
    gain: float
    improved: bool
    measured_px: float = 0.0
    blur_kind: str = "none"


def try_deblur(scene: np.ndarray, kind: str, seed: int, context: RunContext) -> Trial:
    case = photos.draw_case(scene, kind, seed)
    found = diagnose_quickly(model_of(DEBLUR, context).companions[BLIND_MODEL].network, case.photo)
    amount, repaired = blur_amount(found, scene[..., 0].size), _repaired(DEBLUR, case, context)
    return Trial(kind, case.length_px, amount, *repaired, found.size_px, found.kind)


def try_dehaze(scene: np.ndarray, kind: str, seed: int, context: RunContext) -> Trial:
    case = photos.draw_case(scene, kind, seed)
    score = haze_score(case.photo, context)
    return Trial(kind, 0, score / max(1 - score, 1e-9), *_repaired(DEHAZE, case, context))


def try_stabilize(
    footage: list[np.ndarray], trace: np.ndarray, kind: str, seed: int, context: RunContext
) -> Trial:
    clip, size = clips.draw_clip(footage, trace, kind, np.random.default_rng(seed))
    tremor = 0.0
    for excerpt in excerpts_of(clip, context):
        tremor = worst_tremor(excerpt, tremor)
    step = Stabilize(StabilizeParams(), replace(context, model=model_of(STABILIZE, context)))
    plan = step.analyse(clip)
    mesh, before = plan.warps.screen.mesh, plan.motion
    after = replace(before, motion=mesh.motion_after(before.motion, plan.warps.warps, plan.zooms[0]))
    removed = steadiness(mesh, before)[1] - steadiness(mesh, after)[1]
    improved = kind not in clips.FAULTLESS and removed >= MIN_REMOVED_PX
    return Trial(kind, size, tremor / ADVISED_TREMOR_PX_S, not step.report.unchanged, removed, improved)


def _repaired(task: Task, case: photos.Case, context: RunContext) -> tuple[bool, float, bool]:
    """Whether the task changes the photo, its gain in PSNR, and whether that is a clear one."""
    step = step_of(task)(task.params(), replace(context, model=model_of(task, context)))
    result = run_photo_steps([step], Frames([Picture(case.photo)])).pixels  # type: ignore[list-item]
    if step.report.unchanged:
        return False, 0.0, False
    before, after = (psnr(*overlap(x, case.sharp, best_shift(x, case.sharp))) for x in (case.photo, result))
    return True, after - before, after - before >= MIN_GAIN_DB
