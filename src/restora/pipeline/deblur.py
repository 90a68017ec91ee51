"""A deblur job, from its files to its result."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from restora.media.image import read_image
from restora.media.motion import read_flow, read_kernel
from restora.pipeline.deblur_gyro import motion_from_gyro
from restora.pipeline.images import artifact, deliver, keep_neutral, read_reference
from restora.pipeline.work import Outcome, Runner, Work
from restora.restore.deblur.blind import FAILED, KERNEL_NOISE, Unchanged, estimate_motion, is_sharper
from restora.restore.deblur.chart import draw_motion
from restora.restore.deblur.frame import deblur
from restora.restore.deblur.motion import FieldMotion, KernelMotion, Motion, RigidMotion
from restora.restore.deblur.noise import noise_bands
from restora.restore.deblur.refine import refine, typical_streak
from restora.restore.models import Model
from restora.restore.pixels import to_pixels, to_planes
from restora.tasks.deblur import DeblurParams

Given = RigidMotion | FieldMotion | KernelMotion

USUAL_GAMMA, USUAL_LENGTH_PX = 2.2, 15.0


def run(work: Work[DeblurParams]) -> Outcome:
    source, reference = read_image(work.files["image"], "image", work.limits), read_reference(work)
    height, width, _ = source.pixels.shape
    image, network, gamma = to_planes(source.pixels), work.model.network, work.params.gamma or USUAL_GAMMA
    bands = noise_bands(image).to(work.model.device)
    output: dict[str, Any] = {}
    notes: list[str] = []

    def noise_at(length: float) -> float:
        return float(network.noise(bands[None], bands.new_tensor([length])))

    work.progress(0.02)
    motion: Motion | Unchanged | None = None
    if given := _given_motion(work, width, height):
        noise = noise_at(abs(typical_streak(given, height, width)))
        motion = refined = refine(image, given, gamma, noise) if work.params.refine else given
        output["motion"] = _describe(refined) | {"refined": refined is not given}
    elif "gyro" in work.files:
        motion, output["gyro"] = motion_from_gyro(
            work, source, image, gamma, noise_at(USUAL_LENGTH_PX), notes
        )
        output["motion"] = {"source": "gyro"}
    if "gyro" not in work.files:
        notes += [f"{name} was not used: there is no gyro log." for name in work.params.log_fields()]
    if blind := motion is None:
        gamma = work.params.gamma or 1.0  # Too low a guess costs a little sharpness; too high a one rings.
        motion = estimate_motion(
            image, gamma, noise_at(USUAL_LENGTH_PX), work.limits.max_blur_px, work.stage(0.02, 0.1)
        )
    assert motion is not None

    pixels = source.pixels
    if not isinstance(motion, Unchanged):
        # A long path from a gyro misses the parallax of near things, which would ring.
        parallax = (abs(typical_streak(motion, height, width)) - 40) / 40 if "gyro" in work.files else 0
        doubt = bands.new_tensor(KERNEL_NOISE * (1 if blind else min(max(parallax, 0), 3)))
        done = deblur(network, image, motion, bands.hypot(doubt), gamma, work.stage(0.1, 0.95))
        if blind and not is_sharper(image, done.image):
            motion = FAILED
        else:
            pixels = keep_neutral(source, to_pixels(done.image, source.pixels))
            notes += [f"{done.failed_tiles} tiles could not be solved, and are as they came."] * bool(
                done.failed_tiles
            )
        del done

    outcome = deliver(work, source, pixels, reference)
    used = RigidMotion() if isinstance(motion, Unchanged) else motion
    length = abs(typical_streak(used, height, width))
    if isinstance(used, KernelMotion) and blind:
        output["motion"] = {
            "source": "estimate",
            "center": list(used.center),
            "roll": [round(x, 7) for x in used.roll],
        }
        outcome.artifacts["kernel"] = artifact(
            work,
            "kernel",
            (used.kernel / used.kernel.max() * 65535).round().numpy().astype(np.uint16)[..., None],
        )
    outcome.artifacts["motion"] = artifact(work, "motion", draw_motion(source.pixels, used))
    outcome.output = output | {
        "motion": None
        if isinstance(motion, Unchanged)
        else output["motion"] | {"length_px": round(length, 2)},
        "noise": round(noise_at(length), 5),
        "unchanged": asdict(motion) if isinstance(motion, Unchanged) else None,
    }
    outcome.warnings += notes
    return outcome


def warm_up(model: Model) -> None:
    image = torch.rand(3, 32, 32, generator=torch.Generator().manual_seed(0))
    deblur(model.network, image, RigidMotion(0.02, shift=(4, 2)), noise_bands(image).to(model.device), 2.2)


def _given_motion(work: Work[DeblurParams], width: int, height: int) -> Given | None:
    if spec := work.params.motion:
        return RigidMotion(spec.rotation, spec.center_in(width, height), spec.shift, spec.start)
    if path := work.files.get("motion_field"):
        return FieldMotion(torch.from_numpy(read_flow(path, "motion_field", work.limits)))
    if path := work.files.get("kernel"):
        return KernelMotion(torch.from_numpy(read_kernel(path, "kernel", work.limits)))
    return None


def _describe(motion: Given) -> dict[str, Any]:
    if isinstance(motion, KernelMotion):
        return {"source": "kernel", "scale": round(motion.scale, 4), "angle": round(motion.angle, 4)}
    shift = [round(part, 3) for part in motion.shift]
    if isinstance(motion, FieldMotion):
        return {"source": "motion_field", "scale": round(motion.scale, 4), "shift": shift}
    return {
        "source": "motion",
        "rotation": round(motion.rotation, 6),
        "center": list(motion.center),
        "shift": shift,
        "anchor": "middle" if motion.start else "start",
    }


RUNNER = Runner(run, warm_up)
