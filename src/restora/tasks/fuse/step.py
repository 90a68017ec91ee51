"""The fuse step: place the frames of a focus stack, and blend them into one."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from restora.compute.models import Model
from restora.engine.frames import Frames
from restora.engine.step import ImageStep
from restora.errors import InputError
from restora.media.image.picture import Picture
from restora.tasks.fuse.method.blend import Fused, blend
from restora.tasks.fuse.method.chart import draw_decision
from restora.tasks.fuse.method.placed import PlacedFrames
from restora.tasks.fuse.method.placement import SceneMismatchError
from restora.tasks.fuse.method.quality import fusion_metrics
from restora.tasks.fuse.method.stack import place_stack, warm_up

if TYPE_CHECKING:
    from restora.tasks.fuse.spec import FuseParams  # noqa: F401

# With `align` off, frames that lie further apart than this get a warning. The value was set by hand.
GHOSTING_PX = 2.0
PLACED, BLENDED, MEASURED = 0.2, 0.8, 0.95  # The progress after those stages.


class StackPixels(Sequence[np.ndarray]):
    """Each frame's pixels and alpha. Its notes and colour profile are recorded as it is decoded."""

    def __init__(self, frames: Frames[Picture]) -> None:
        self.frames = frames
        self.notes: dict[int, tuple[str, ...]] = {}
        self.profiles: dict[int, int] = {}
        self.scale = 1.0

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: Any) -> Any:
        picture = self.frames[index]
        self.notes[index], self.profiles[index] = picture.notes, hash(picture.profile)
        self.scale = picture.scale
        return picture.with_alpha


class Fuse(ImageStep["FuseParams", PlacedFrames]):
    def analyse(self, source: Frames[Picture]) -> PlacedFrames:
        pixels, options, labels = StackPixels(source), self.options, source.labels
        with tempfile.TemporaryFile(dir=self.context.scratch) as spool:
            try:
                progress = self.context.stage(0, PLACED)
                plan = place_stack(
                    pixels, spool, self.model.device, options.align, options.match_exposure, progress
                )
            except SceneMismatchError as error:
                raise InputError(
                    labels[error.odd],
                    f"it does not show the same scene as {labels[error.other]}. Send frames of one view.",
                ) from error
        warnings = self.report.warnings
        warnings += [note for index in range(1, len(source)) for note in pixels.notes[index]]
        if others := [index for index, profile in pixels.profiles.items() if profile != pixels.profiles[0]]:
            warnings.append(
                f"{labels[others[0]]} has another colour profile than the first; it was not used."
            )
        if not options.align and (offset := max(place.offset_px for place in plan.placements)) > GHOSTING_PX:
            warnings.append(
                f"align is off, but the frames lie up to {offset / pixels.scale:.0f} pixels apart."
            )
        return plan

    def apply(self, frames: Frames[Picture], plan: PlacedFrames) -> Frames[Picture]:
        fused, stack = blend(self.model.network, plan, self.context.stage(PLACED, BLENDED)), plan.stack
        first = frames[0]
        self._report(fused, plan, first)
        result = replace(
            first,
            pixels=fused.pixels[..., : stack.colours],
            alpha=fused.pixels[..., -1:] if stack.has_alpha else None,
            # A grey profile does not describe colour.
            profile=first.profile if first.pixels.shape[2] == stack.colours else None,
        )
        return Frames([result])

    @classmethod
    def warm_up(cls, model: Model) -> None:
        warm_up(model)

    def _report(self, fused: Fused, plan: PlacedFrames, first: Picture) -> None:
        self.report.measure = partial(
            fusion_metrics, fused.pixels, plan, self.context.stage(BLENDED, MEASURED)
        )
        self.report.charts = {
            "decision": partial(draw_decision, fused, len(plan)),
            "indices": lambda: fused.decision.astype(np.min_scalar_type(len(plan) - 1))[..., None],
        }
        counts = np.bincount(fused.decision[::2, ::2].ravel(), minlength=len(plan))
        self.report.output["frames"] = [
            {
                "share": round(float(count / counts.sum()), 4),
                "matrix": None
                if placement.matrix is None
                else _at_input_size(placement.matrix, first).round(6).tolist(),
                "gain": placement.gain.mean(1).round(4).tolist(),
            }
            for placement, count in zip(plan.placements, counts, strict=True)
        ]


def _at_input_size(matrix: np.ndarray, frame: Picture) -> np.ndarray:
    """An alignment, (2, 3), in the coordinates of the input before `max_side` reduced it."""
    if not frame.reduced_from:
        return matrix
    (x, y), (right, below) = frame.from_input(0, 0), frame.from_input(1, 1)
    reduction = np.array([[right - x, 0, x], [0, below - y, y], [0, 0, 1]])
    return (np.linalg.inv(reduction) @ np.vstack([matrix, [0, 0, 1]]) @ reduction)[:2]
