"""The stabilize step: measure the clip's motion, plan a warp for each frame, and apply the warps."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from restora.compute.models import Model
from restora.engine.clip import Clip, ScannedFrame
from restora.engine.frames import Frames, VideoFrame
from restora.engine.step import FileArtifact, Neighbours, Scores, VideoStep
from restora.tasks.stabilize.gyro import GyroMatcher
from restora.tasks.stabilize.method.chart import draw_path
from restora.tasks.stabilize.method.compose import Composer, Warps
from restora.tasks.stabilize.method.mesh import Mesh, Sampling
from restora.tasks.stabilize.method.mesh_motion import MeshMotion
from restora.tasks.stabilize.method.plan import StabilizeOptions, plan_shot
from restora.tasks.stabilize.method.quality import QualityMeter, geometry, runs_of, summarize_scores
from restora.tasks.stabilize.method.screen import Screen
from restora.tasks.stabilize.method.verdict import REASONS
from restora.tasks.stabilize.planning import plan_clip
from restora.tasks.stabilize.survey import survey_clip
from restora.tasks.stabilize.transforms import write_transforms

if TYPE_CHECKING:
    from restora.tasks.stabilize.spec import StabilizeParams  # noqa: F401

TRACKED = 5 / 6  # The share of the analysis that tracking takes. Planning takes the rest.


@dataclass(frozen=True)
class WarpPlan:
    warps: Warps
    motion: MeshMotion  # As it was tracked, from each frame to the next.
    zooms: np.ndarray  # Each frame's.
    runs: list[range]  # The runs of frames on which the result is measured.


class Stabilize(VideoStep["StabilizeParams", WarpPlan]):
    registers_reference = True

    def analyse(self, source: Clip) -> WarpPlan:
        context, report = self.context, self.report
        gyro = GyroMatcher(self.options, context.inputs, source)
        survey = survey_clip(source, context, context.stage(0, TRACKED))
        screen, starts, timeline = survey.screen, survey.shot_starts, source.timeline()
        # The plan is a checkpoint too. A plan from another release's model would not line up with finished
        # segments.
        plan = context.checkpointed(
            "warps",
            partial(
                plan_clip, source, context, self.model, self.options, survey, gyro, context.stage(TRACKED, 1)
            ),
        )
        zooms, unchanged = plan["zooms"].tolist(), plan["unchanged"].tolist()
        from_gyro = json.loads(str(plan["gyro"]))
        lengths = np.diff([*starts, len(timeline.times)])
        moved = np.repeat(plan["unchanged"] == "", lengths)
        warps = Warps(screen, plan["warps"], moved, int(plan["reach"]), plan["motion"], starts)

        report.warnings += from_gyro["notes"]
        report.output = {
            "unchanged": None,
            "shots": [
                {"first_frame": first, "crop": round(1 - zoom**2, 4), "unchanged": code or None}
                for first, zoom, code in zip(starts, zooms, unchanged, strict=True)
            ],
            "untracked_frames": int((survey.motion.trust < 0.5).sum()) - len(starts) + 1,
            "fixed": self._fixed(screen),
            "gyro": from_gyro["report"],
        }
        if not moved.any():
            code = next(code for code in REASONS if code in unchanged)
            report.leave_unchanged(code, REASONS[code])
        scale = screen.upright_picture.width / screen.mesh.width
        report.charts["path"] = partial(
            draw_path, timeline.times, plan["before"], plan["after"], starts[1:], scale
        )
        if report.output["fixed"]:
            report.charts["fixed"] = screen.as_mask
        times = timeline.times - timeline.times[0] + source.start_s
        report.files["transforms"] = FileArtifact(
            "application/json", partial(write_transforms, warps, zooms, times, self.options.borders)
        )
        runs = runs_of(sorted({*starts, *timeline.segment_starts}), len(times))
        return WarpPlan(warps, survey.motion, np.repeat(zooms, lengths), runs)

    def neighbours(self, plan: WarpPlan) -> Neighbours:
        return Neighbours(plan.warps.reach, plan.warps.reach)

    def apply(self, frames: Frames[VideoFrame], plan: WarpPlan) -> Frames[VideoFrame]:
        sources = {frame.number: frame.planes for frame in (*frames.nearby.values(), *frames)}
        colour = frames[0].colour
        chroma = Sampling(colour.subsampling, colour.chroma_origin)
        composer = Composer(plan.warps, sources, frames[0].even_shapes, chroma, 2**colour.bits - 1)
        results = composer.render([frame.number for frame in frames], self.model.device)
        return Frames([replace(frame, planes=planes) for frame, planes in zip(frames, results, strict=True)])

    def meter(self, numbers: range, plan: WarpPlan) -> "SteadinessMeter":
        return SteadinessMeter(numbers, plan)

    def summarize(self, scores: list[Scores], plan: WarpPlan) -> None:
        metrics = summarize_scores(scores) | geometry(plan.warps.screen.mesh, plan.warps.warps)
        self.report.measure = lambda: dict(sorted(metrics.items()))
        if "stability" not in metrics:
            self.report.warnings.append("Stability was left out: no shot is long enough to measure it.")
        elif "reference" in self.context.inputs and "psnr" not in metrics:
            self.report.warnings.append(
                "PSNR and SSIM were left out: the reference could not be registered to the result."
            )

    @classmethod
    def warm_up(cls, model: Model) -> None:
        mesh, count = Mesh.for_aspect(16 / 9), 8
        shake = np.random.default_rng(0).normal(size=(count, 1, 1, 2)) * np.ones((*mesh.shape, 2), np.float32)
        measured = MeshMotion(shake, np.ones_like(shake), np.ones(count))
        plan_shot(
            model.network,
            mesh,
            measured,
            np.arange(count + 1) / 30,
            StabilizeOptions(1, 0.2, False),
            model.device,
        )

    def _fixed(self, screen: Screen) -> list[str]:
        if "mask" in self.context.inputs:
            return ["mask"]
        fisheye = screen.masked is not None
        found = {
            "bars": screen.has_bars and not fisheye,
            "fisheye": fisheye,
            "overlays": bool(screen.overlays),
        }
        return [name for name, present in found.items() if present]


class SteadinessMeter:
    """Measures those of the plan's runs that start in one segment."""

    def __init__(self, numbers: range, plan: WarpPlan) -> None:
        self.plan, self.screen = plan, plan.warps.screen
        self.meter = QualityMeter(self.screen.mesh, [run for run in plan.runs if run.start in numbers])

    def add(self, before: VideoFrame, after: VideoFrame, reference: ScannedFrame | None) -> None:
        screen, number = self.screen, before.number
        if number in self.meter.run_of:
            self.meter.add(
                number,
                partial(screen.proxy, before.luma()),
                screen.proxy(after.luma()),
                screen.proxy_of_other(reference.luma(), reference.turns) if reference else None,
                float(self.plan.zooms[number]),
                screen.fixed_at(number),
            )

    def scores(self) -> Scores:
        return self.meter.scores(self.plan.motion)
