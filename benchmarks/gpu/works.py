"""The benchmark's rows. Each runs its task's own step, as a worker does between decoding and encoding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from benchmarks.gpu import inputs
from benchmarks.gpu.richardson_lucy import richardson_lucy
from restora.engine.chain import stream_video_steps
from restora.engine.clip import MemoryClip
from restora.engine.context import RunContext
from restora.engine.frames import Frames, VideoFrame
from restora.engine.step import ImageStep, Step
from restora.media.image.colour.curves import USUAL_GAMMA
from restora.media.image.picture import Picture
from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.step import COMPANIONS, Deblur
from restora.tasks.dehaze.step import Dehaze
from restora.tasks.fuse.step import Fuse
from restora.tasks.stabilize.step import Stabilize

# The tasks' default options. Their own classes need pydantic, which a bare machine lacks.
DEFAULTS: dict[str, dict[str, Any]] = {
    "deblur": {"gamma": None, "refine": True},
    "dehaze": {"strength": 1.0},
    "fuse": {"align": True, "match_exposure": True, "framing": "auto", "keep_aligned": False},
    "stabilize": {"smoothness": 2.0, "max_crop": 0.25, "lock": False, "borders": "crop"},
}

FRAME_RATE, COMPARE_EVERY = 30, 60

Lap = Callable[[str], None]  # Takes the name of a stage that has just ended.


@dataclass(frozen=True)
class Case:
    """An input in host memory, and what is done to it."""

    run: Callable[[RunContext, Lap], list[np.ndarray]]  # It gives the pictures to compare, each (H, W, C).
    truth: np.ndarray | None = None
    peer: Callable[[torch.device], np.ndarray] | None = None
    frames: int = 0  # Of a clip.


@dataclass(frozen=True)
class Work:
    title: str
    target: str  # On an H100.
    model: str
    step: type[Step[Any]]
    case: Callable[[float, torch.device], Case]  # From the scale of the input, and a device to make it on.
    companions: tuple[str, ...] = ()


def _scaled(scale: float, *sides: int) -> list[int]:
    return [2 * round(scale * side / 2) for side in sides]


def _deblur_case(
    size: tuple[int, int],
    rotation: float,
    shift: tuple[float, float],
    scale: float,
    device: torch.device,
    told: bool = True,
) -> Case:
    height, width = _scaled(scale, *size)
    given = RigidMotion(rotation, ((width - 1) / 2, (height - 1) / 2), shift)
    sharp = inputs.sharp_photo(height, width)
    pixels = inputs.blurred_photo(sharp, given, USUAL_GAMMA, device)
    motion = SimpleNamespace(
        rotation=rotation,
        shift=shift,
        start=given.start,
        center_in=lambda *_: given.center,
        spin_center=lambda *_: None,
    )

    def run(context: RunContext, lap: Lap) -> list[np.ndarray]:
        step = Deblur(_options("deblur", motion=motion if told else None), context)
        results = _run_on_photos(step, [pixels], lap)
        if step.report.output["unchanged"] or step.report.warnings:
            raise RuntimeError("No blur was found or the motion was dropped, so this is not the row's work.")
        return results

    return Case(run, sharp, partial(richardson_lucy, pixels, given, USUAL_GAMMA) if told else None)


def _dehaze_case(scale: float, device: torch.device) -> Case:
    pixels = inputs.hazy_photo(*_scaled(scale, 3000, 4000))

    def run(context: RunContext, lap: Lap) -> list[np.ndarray]:
        step = Dehaze(_options("dehaze"), context)
        results = _run_on_photos(step, [pixels], lap)
        if not step.report.output["haze_found"]:
            raise RuntimeError("No haze was found, so there is nothing to time.")
        return results

    return Case(run)


def _fuse_case(scale: float, device: torch.device) -> Case:
    sharp = inputs.sharp_photo(*_scaled(scale, 1536, 2048))
    frames = inputs.focus_stack(sharp, 7)
    options = _options("fuse", framing="first")  # The truth has the first frame's view.
    return Case(lambda context, lap: _run_on_photos(Fuse(options, context), frames, lap), sharp)


def _stabilize_case(scale: float, device: torch.device) -> Case:
    height, width, count = _scaled(scale, 2160, 3840, 240)
    shaky = inputs.shaky_clip(height, width, count)
    clip = MemoryClip(
        [VideoFrame(planes, number, number / FRAME_RATE) for number, planes in enumerate(shaky)]
    )

    def run(context: RunContext, lap: Lap) -> list[np.ndarray]:
        step = Stabilize(_options("stabilize"), context)
        plan = step.analyse(clip)
        lap("analyse")
        with stream_video_steps([(step, plan)], clip.frames, height * width, context.runtime) as results:
            kept = [frame for _, frame in results if frame.number % COMPARE_EVERY == 0]
        lap("apply")
        return [plane[..., None] for frame in kept for plane in frame.planes]

    return Case(run, frames=count)


def _options(task: str, **given: Any) -> Any:
    """Stands in for the task's parameters, with no gyro log."""
    return SimpleNamespace(**DEFAULTS[task] | given, known_camera=None, log_fields=list)


def _run_on_photos(step: ImageStep[Any, Any], photos: list[np.ndarray], lap: Lap) -> list[np.ndarray]:
    frames = Frames([Picture(pixels) for pixels in photos], [f"frame {n}" for n in range(len(photos))])
    plan = step.analyse(frames)
    lap("analyse")
    result = step.apply(frames, plan)
    lap("apply")
    return [result[0].pixels]


WORKS = {
    "deblur-small": Work(
        "Deblur 800 by 800 with motion",
        "0.03 s",
        "deblur",
        Deblur,
        partial(_deblur_case, (800, 800), 0.02, (18, 7)),
        COMPANIONS,
    ),
    "deblur": Work(
        "Deblur 12 MP with motion",
        "0.3 s",
        "deblur",
        Deblur,
        partial(_deblur_case, (3000, 4000), 0.004, (28, 12)),
        COMPANIONS,
    ),
    "deblur-blind": Work(
        "Deblur 12 MP with no motion data",
        "0.6 s",
        "deblur",
        Deblur,
        partial(_deblur_case, (3000, 4000), 0.004, (28, 12), told=False),
        COMPANIONS,
    ),
    "dehaze": Work("Dehaze 12 MP", "0.02 s", "dehaze", Dehaze, _dehaze_case),
    "fuse": Work("Fuse 7 frames of 3 MP, alignment included", "0.3 s", "fuse", Fuse, _fuse_case),
    "stabilize": Work(
        "Stabilize 4K, without decoding and encoding", "200 frames/s", "stabilize", Stabilize, _stabilize_case
    ),
}
