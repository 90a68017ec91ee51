"""A deblur job, from its files to its result."""

from typing import Any

import torch

from restora.media.image import read_image
from restora.media.motion import read_flow, read_kernel
from restora.pipeline.images import artifact, deliver, read_reference
from restora.pipeline.work import Outcome, Runner, Work
from restora.restore.deblur.chart import draw_motion
from restora.restore.deblur.frame import deblur
from restora.restore.deblur.motion import FieldMotion, KernelMotion, RigidMotion
from restora.restore.deblur.noise import noise_bands
from restora.restore.deblur.refine import refine, typical_streak
from restora.restore.models import Model
from restora.restore.pixels import to_pixels, to_planes
from restora.tasks.deblur import DeblurParams

AnyMotion = RigidMotion | FieldMotion | KernelMotion


def run(work: Work[DeblurParams]) -> Outcome:
    source, reference = read_image(work.files["image"], "image", work.limits), read_reference(work)
    height, width, _ = source.pixels.shape
    given = _given_motion(work, width, height)
    image, network, gamma = to_planes(source.pixels), work.model.network, work.params.gamma
    bands = noise_bands(image).to(work.model.device)
    noise = float(network.noise(bands[None], bands.new_tensor([abs(typical_streak(given, height, width))])))
    work.progress(0.02)
    motion = refine(image, given, gamma, noise) if work.params.refine else given
    work.progress(0.05)
    done = deblur(network, image, motion, bands, gamma, lambda share: work.progress(0.05 + 0.9 * share))

    outcome = deliver(work, source, to_pixels(done.image, source.pixels), reference)
    outcome.artifacts["motion"] = artifact(work, "motion", draw_motion(source.pixels, motion))
    length = round(abs(typical_streak(motion, height, width)), 2)
    used = _describe(motion) | {"refined": motion is not given, "length_px": length}
    outcome.output = {"motion": used, "noise": round(noise, 5)}
    if done.failed_tiles:
        outcome.warnings.append(f"{done.failed_tiles} tiles could not be solved, and are as they came.")
    return outcome


def warm_up(model: Model) -> None:
    image = torch.rand(3, 32, 32, generator=torch.Generator().manual_seed(0))
    deblur(model.network, image, RigidMotion(0.02, shift=(4, 2)), noise_bands(image).to(model.device), 2.2)


def _given_motion(work: Work[DeblurParams], width: int, height: int) -> AnyMotion:
    if spec := work.params.motion:
        return RigidMotion(spec.rotation, spec.center_in(width, height), spec.shift, spec.start)
    if path := work.files.get("motion_field"):
        return FieldMotion(torch.from_numpy(read_flow(path, "motion_field", work.limits)))
    return KernelMotion(torch.from_numpy(read_kernel(work.files["kernel"], "kernel", work.limits)))


def _describe(motion: AnyMotion) -> dict[str, Any]:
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
