"""The deblur step: find the motion, from the caller, a gyro log or the photo itself, and solve for the scene."""

from __future__ import annotations

import math
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.models import Model
from restora.compute.pixels import to_pixels, to_planes
from restora.engine.frames import Frames, with_pixels
from restora.engine.step import ImageStep
from restora.media.gyro.log import unused_without_log
from restora.media.image.colour.tone import gamma_of
from restora.media.image.picture import Picture
from restora.tasks.deblur.gyro import motion_from_gyro
from restora.tasks.deblur.method.blind.diagnosis import FAILED, Diagnosis, diagnose
from restora.tasks.deblur.method.blind.kernel_grid import KernelGrid
from restora.tasks.deblur.method.blind.passes import Passes
from restora.tasks.deblur.method.blind.repair import KERNEL_NOISE, repair
from restora.tasks.deblur.method.blind.verdict import Verdict, judge
from restora.tasks.deblur.method.chart import draw_motion
from restora.tasks.deblur.method.detail_network import FEATURES
from restora.tasks.deblur.method.frame import deblur
from restora.tasks.deblur.method.half_size import deblur_at_fitting_size
from restora.tasks.deblur.method.motion import FieldMotion, KernelMotion, Motion, RigidMotion
from restora.tasks.deblur.method.noise import noise_bands
from restora.tasks.deblur.method.refine import refine, typical_streak
from restora.tasks.deblur.method.spin.bands import unspin
from restora.tasks.deblur.method.spin.plan import Spin, plan_spin
from restora.tasks.deblur.reduced import reduced_field, reduced_kernel
from restora.tasks.deblur.window import WHOLE, window_around

if TYPE_CHECKING:
    from restora.tasks.deblur.spec import DeblurParams  # noqa: F401

Given = RigidMotion | FieldMotion | KernelMotion

BLIND_MODEL, DETAIL_MODEL = "deblur-blind", "deblur-detail"
COMPANIONS = BLIND_MODEL, DETAIL_MODEL
MOTION_FILES = ("motion_field", "kernel", "gyro")
USUAL_LENGTH_PX = 15.0
USUAL_UNIT = 0.03  # Of the output of the network that adds detail.
CONTRADICTED = (
    "The photo does not show that motion, and would get no sharper with it. "
    "Check its direction and size, or send refine=false to use it anyway."
)


class Deblur(ImageStep["DeblurParams", Motion | Diagnosis]):
    def analyse(self, source: Frames[Picture]) -> Motion | Diagnosis:
        self.source, self.network = source[0], self.model.network
        self.blind_network = self.model.companions[BLIND_MODEL].network
        # A photo that the GPU has no room for stays on the host, and goes there in tiles or reduced.
        device = None if self.context.runtime.short_of_memory else self.model.device
        self.image, self.gamma = to_planes(self.source.pixels, device), self._gamma()
        self.bands = noise_bands(self.image).to(self.model.device)
        self.window = WHOLE
        self.context.progress(0.02)
        known = self._from_gyro() if "gyro" in self.context.inputs else self._as_given()
        return known or self._diagnose()

    def apply(self, frames: Frames[Picture], plan: Motion | Diagnosis) -> Frames[Picture]:
        if isinstance(plan, Diagnosis):
            result = self._repair(plan)
        elif (result := self._unspin(plan) if isinstance(plan, Spin) else self._solve(plan)) is None:
            result = self._repair(self._diagnose())
        return frames if result is None else with_pixels(frames[0], to_pixels(result, self.source.pixels))

    def needs_proportional_light(self) -> bool:
        """The solver blurs light. The blind network was trained on photos as a display shows them."""
        return bool(self.options.motion) or any(name in self.context.inputs for name in MOTION_FILES)

    def stated_gamma(self) -> float | None:
        return self.options.gamma

    @classmethod
    def warm_up(cls, model: Model) -> None:
        squares = torch.rand(1, 3, 6, 8, generator=torch.Generator().manual_seed(0))
        image = F.avg_pool2d(F.interpolate(squares, scale_factor=8), (1, 5), stride=1)[0].to(model.device)
        motion, bands, blind = RigidMotion(shift=(5, 0)), noise_bands(image), model.companions[BLIND_MODEL]
        model.try_half_precision(
            model.network.stages, lambda: deblur(model.network, image, motion, bands, 1.0).image
        )
        blind.try_half_precision(blind.network, lambda: Passes(blind.network, image).restore()[0])
        detail = model.companions[DETAIL_MODEL]
        features = 4 * image[None].repeat(1, 4, 1, 1)[:, :FEATURES] - 2
        detail.try_half_precision(detail.network, lambda: USUAL_UNIT * detail.network(features))

    def _gamma(self) -> float:
        """The engine has already applied a stated gamma to a photo whose curve it replaced."""
        return gamma_of(self.source) if self.source.recoded else self.options.gamma or gamma_of(self.source)

    def _as_given(self) -> Motion | None:
        self.report.warnings += unused_without_log(self.options.log_fields())
        if (given := self._given_motion()) is None:
            return None
        motion, spin = given, self._spin()
        if spin and (spin.radius < math.inf or self._needs_rings()):
            found = spin.motion
            reach = (
                {"spin_radius_px": round(spin.radius / self.source.scale, 1)}
                if spin.radius < math.inf
                else {}
            )
            self.report.output["motion"] = _describe(found, self.source) | reach | {"refined": found != given}
            return spin
        if self.options.refine:
            motion = refine(self.image, motion, self.gamma, self._noise(self._length(motion)))
            # The even gaps between blades or teeth can mislead the spectra, but not the rings.
            if spin and spin.angle.confirmed and isinstance(motion, RigidMotion):
                motion = motion if abs(motion.rotation / spin.motion.rotation - 1) < 0.08 else given
        self.report.output["motion"] = _describe(motion, self.source) | {"refined": motion is not given}
        return motion

    def _spin(self) -> Spin | None:
        spec, photo = self.options.motion, self.source
        if not (spec and (center := spec.spin_center(*photo.input_size))):
            return None
        motion = RigidMotion(spec.rotation, photo.from_input(*center), start=spec.start)
        return plan_spin(self.image, motion, self.gamma, self.options.refine)

    def _needs_rings(self) -> bool:
        spec, limit = self.options.motion, self.context.limits.max_blur_px
        return bool(spec and spec.needs_rings(*self.source.input_size, limit))

    def _given_motion(self) -> Given | None:
        inputs, photo = self.context.inputs, self.source
        if spec := self.options.motion:
            center = photo.from_input(*spec.center_in(*photo.input_size))
            shift = spec.shift[0] * photo.scale, spec.shift[1] * photo.scale
            return RigidMotion(spec.rotation, center, shift, spec.start)
        if "motion_field" in inputs:
            return FieldMotion(reduced_field(torch.from_numpy(inputs["motion_field"]), photo))
        if "kernel" in inputs:
            return KernelMotion(reduced_kernel(torch.from_numpy(inputs["kernel"]), photo.scale))
        return None

    def _from_gyro(self) -> Motion | None:
        motion, self.report.output["gyro"] = motion_from_gyro(
            self.context.inputs["gyro"],
            self.options,
            self.context.limits,
            self.source,
            self.image,
            self.gamma,
            self._noise(USUAL_LENGTH_PX),
            self.report.warnings,
        )
        self.report.output["motion"] = {"source": "gyro"}
        return motion

    def _diagnose(self) -> Diagnosis:
        """With a mask, the blur is looked for only around its white, since a subject's may be its own."""
        inputs = self.context.inputs
        self.window = window_around(inputs["mask"], self.source) if "mask" in inputs else WHOLE
        return diagnose(self.blind_network, self.image[:, *self.window], lambda: self.context.progress(0.05))

    def _solve(self, motion: Motion) -> Tensor | None:
        """The photo without the given motion, or None if the photo contradicts that motion."""
        length, warnings = self._length(motion), self.report.warnings
        # A long path from a gyro misses the parallax of near things, which would ring.
        parallax = (length - 40) / 40 if "gyro" in self.context.inputs else 0
        bands = self.bands.square().add((KERNEL_NOISE * min(max(parallax, 0), 3)) ** 2).sqrt()
        detail_network = self.model.companions[DETAIL_MODEL].network
        done = deblur_at_fitting_size(
            self.network, detail_network, self.image, motion, bands, self.gamma, self.context.stage(0.1, 0.9)
        )
        verdict = Verdict()
        if self.options.refine:
            verdict = judge(
                self.blind_network, self.image, done.image, motion, self.gamma, self._noise(length)
            )
        if verdict.contradicted:
            self._drop_motion()
            return None
        if done.failed_tiles:
            warnings.append(f"{done.failed_tiles} tiles could not be solved, and are as they came.")
        self._report("motion" if length else "none", length, motion)
        return verdict.applied(self.image, done.image)

    def _unspin(self, spin: Spin) -> Tensor | None:
        """The photo without the spin, or None if the photo contradicts it."""
        if spin.background_has_detail or self._needs_rings():
            done = unspin(
                self.image, spin.motion, self.gamma, spin.radius, progress=self.context.stage(0.1, 0.95)
            )
            if self.options.refine and spin.is_contradicted_by(done.misfit):
                self._drop_motion()
                return None
            result = done.image
        # The tiled solver is cleaner for a short spin, unless still detail shows through the part.
        elif (solved := self._solve(spin.motion)) is None:
            return None
        else:
            result = spin.confined(self.image, solved)
        # The mean radius of a disc is two thirds of its edge's.
        self._report(
            "motion", min(self._length(spin.motion), abs(spin.motion.rotation) * spin.radius * 2 / 3), spin
        )
        return result

    def _drop_motion(self) -> None:
        field = self.report.output["motion"]["source"]
        self.report.warnings.append(
            f"{field} was not used, and the blur was estimated instead. {CONTRADICTED}"
        )
        if field == "gyro":
            self.report.output["gyro"] = {"used": False, "reason": CONTRADICTED}

    def _repair(self, diagnosis: Diagnosis) -> Tensor | None:
        """The photo without the blur that was found in it, or None if it is to stay as it is."""
        done, progress = None, self.context.stage(0.1, 0.95)
        if not diagnosis.unchanged:
            done = repair(self.blind_network, self.network, self.image[:, *self.window], diagnosis, progress)
        if done is None:
            self._report(diagnosis.kind, diagnosis.size_px, RigidMotion())
            self.report.output |= {"motion": None, "unchanged": asdict(diagnosis.unchanged or FAILED)}
            return None
        (x, y), (rows, columns) = done.kernels.centres[done.kernels.best].tolist(), self.window
        center = [round(part, 1) for part in self.source.to_input(x + columns.start, y + rows.start)]
        self.report.output["motion"] = {"source": "estimate", "center": center}
        self.report.charts["kernel"] = partial(_draw_kernel, done.kernels)
        self.report.may_be_shifted = True
        self._report(diagnosis.kind, diagnosis.size_px, done.kernels)
        if self.window == WHOLE:
            return done.image
        whole = self.image.clone()
        whole[:, *self.window] = done.image
        return whole

    def _report(self, kind: str, length: float, motion: Motion) -> None:
        output, size = self.report.output, {"length_px": round(length / self.source.scale, 2)}
        output |= {
            "blur": {"kind": kind} | size,
            "motion": output.get("motion", {}) | size,
            "noise": round(self._noise(length), 5),
            "unchanged": None,
        }
        self.report.charts["motion"] = partial(draw_motion, self.source.pixels[self.window], motion)

    def _length(self, motion: Motion) -> float:
        return abs(typical_streak(motion, *self.image.shape[1:]))

    def _noise(self, length: float) -> float:
        return float(self.network.noise(self.bands[None], self.bands.new_tensor([length])))


def _draw_kernel(kernels: KernelGrid) -> np.ndarray:
    kernel = kernels.best_kernel()
    return (kernel / kernel.max() * 65535).round().numpy().astype(np.uint16)[..., None]


def _describe(motion: Given, photo: Picture) -> dict[str, Any]:
    """In the input's coordinates."""
    if isinstance(motion, KernelMotion):
        return {"source": "kernel", "scale": round(motion.scale, 4), "angle": round(motion.angle, 4)}
    shift = [round(part / photo.scale, 3) for part in motion.shift]
    if isinstance(motion, FieldMotion):
        return {"source": "motion_field", "scale": round(motion.scale, 4), "shift": shift}
    return {
        "source": "motion",
        "rotation": round(motion.rotation, 6),
        "center": [round(x, 6) for x in photo.to_input(*motion.center)],
        "shift": shift,
        "anchor": "middle" if motion.start else "start",
    }
