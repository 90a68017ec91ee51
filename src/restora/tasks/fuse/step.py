"""The fuse step: place the frames of a focus stack, and blend them into one."""

import tempfile
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from restora.compute.models import Model
from restora.compute.pixels import download, quantized
from restora.engine.frames import Frames
from restora.engine.step import FileArtifact, ImageStep
from restora.errors import InputError
from restora.media.image.gain_map.model import GainMap
from restora.media.image.picture import Picture
from restora.tasks.fuse.artifacts import write_aligned, write_map
from restora.tasks.fuse.frames import StackPixels
from restora.tasks.fuse.method.blend import blend
from restora.tasks.fuse.method.chart import draw_decision
from restora.tasks.fuse.method.maps import depth_map, frame_indices
from restora.tasks.fuse.method.placed import PlacedFrames
from restora.tasks.fuse.method.placement import SceneMismatchError
from restora.tasks.fuse.method.quality import SourceSamples, fusion_metrics
from restora.tasks.fuse.method.softmax import Fused
from restora.tasks.fuse.method.stack import place_stack, warm_up

if TYPE_CHECKING:
    from restora.tasks.fuse.spec import FuseParams  # noqa: F401

# With `align` off, frames that lie further apart than this get a warning. The value was set by hand.
GHOSTING_PX = 2.0
PLACED, BLENDED = 0.25, 0.9  # The progress after those stages.


class Fuse(ImageStep["FuseParams", PlacedFrames]):
    def analyse(self, source: Frames[Picture]) -> PlacedFrames:
        pixels, options, labels = StackPixels(source, self.context.scratch), self.options, source.labels
        with tempfile.TemporaryFile(dir=self.context.scratch) as spool:
            try:
                plan = place_stack(
                    pixels,
                    spool,
                    self.model.device,
                    options.align,
                    options.match_exposure,
                    options.framing == "auto",
                    self.context.stage(0, PLACED),
                )
            except SceneMismatchError as error:
                raise InputError(
                    labels[error.odd],
                    f"it does not show the same scene as {labels[error.other]}. Send frames of one view.",
                ) from error
        self.first, warnings = pixels.first, self.report.warnings
        warnings += [note for index in range(1, len(source)) for note in pixels.notes[index]]
        warnings += [
            f"{label} was left out: it {placement.left_out}."
            for label, placement in zip(labels, plan.placements, strict=True)
            if placement.left_out
        ]
        if others := [index for index in plan.used if pixels.profiles[index] != pixels.profiles[0]]:
            warnings.append(
                f"{labels[others[0]]} has another colour profile than the first; it was not used."
            )
        if not options.align and (offset := max(place.offset_px for place in plan.placements)) > GHOSTING_PX:
            warnings.append(
                f"align is off, but the frames lie up to {offset / self.first.scale:.0f} pixels apart."
            )
        return plan

    def apply(self, frames: Frames[Picture], plan: PlacedFrames) -> Frames[Picture]:
        first, stack, samples = self.first, plan.stack, SourceSamples(plan)
        fused = blend(self.model.network, plan, self.context.stage(PLACED, BLENDED), samples)
        result = replace(
            first,
            pixels=fused.pixels[..., : stack.colours],
            alpha=fused.pixels[..., -1:] if stack.has_alpha else None,
            # A grey profile does not describe colour.
            profile=first.profile if first.pixels.shape[2] == stack.colours else None,
            gain_map=first.gain_map and self._placed_gain_map(first.gain_map, plan),
        )
        self.report.measure = partial(fusion_metrics, fused.pixels, samples)
        self._offer_artifacts(fused, plan, result.profile)
        self._report_frames(fused, plan)
        return Frames([result])

    @classmethod
    def warm_up(cls, model: Model) -> None:
        warm_up(model)

    def _placed_gain_map(self, gain_map: GainMap, plan: PlacedFrames) -> GainMap | None:
        """The first frame's gain map, moved as that frame was."""
        (height, width), placement, pixels = plan.stack.shape, plan.placements[0], gain_map.pixels
        if placement.left_out:
            self.report.warnings.append("The HDR gain map was left out with the first frame.")
            return None
        if placement.matrix is not None:
            size = pixels.shape[1], pixels.shape[0]
            matrix = _for_size(placement.matrix, (width, height), size)
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            pixels = np.atleast_3d(cv2.warpAffine(pixels, matrix, size, None, flags, cv2.BORDER_REPLICATE))
        fits = download(quantized(plan.planes(0)[0][: plan.stack.colours], plan.stack.dtype))
        return replace(gain_map, pixels=pixels, fits=fits)

    def _offer_artifacts(self, fused: Fused, plan: PlacedFrames, profile: bytes | None) -> None:
        index_type = np.min_scalar_type(len(plan) - 1)
        self.report.charts = {"decision": partial(draw_decision, fused, len(plan))}
        self.report.files = {
            "indices": FileArtifact(
                "image/png", lambda path: write_map(frame_indices(fused).astype(index_type), path)
            ),
            "depth": FileArtifact("image/png", lambda path: write_map(depth_map(fused), path)),
        }
        if self.options.keep_aligned:
            self.report.files["aligned"] = FileArtifact("image/tiff", partial(write_aligned, plan, profile))

    def _report_frames(self, fused: Fused, plan: PlacedFrames) -> None:
        height, width = plan.stack.shape
        counts = np.bincount(
            fused.decision[: height // 2 + 1 : 2, : width // 2 + 1 : 2].ravel(), minlength=len(plan)
        )
        self.report.output["frames"] = [
            {
                "share": round(float(count / counts.sum()), 4),
                "matrix": None
                if placement.matrix is None
                else _for_size(placement.matrix, self.first.size, self.first.input_size).round(6).tolist(),
                "gain": placement.gain.mean(1).round(4).tolist(),
                "depth": None if placement.left_out else round(placement.depth, 4),
            }
            for placement, count in zip(plan.placements, counts, strict=True)
        ]


def _for_size(matrix: np.ndarray, old: tuple[int, int], new: tuple[int, int]) -> np.ndarray:
    """An alignment, (2, 3), between pictures of the size `old`, for the same pictures at the size `new`."""
    x, y = np.divide(new, old)
    resizing = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    return np.asarray(resizing @ np.vstack([matrix, [0, 0, 1]]) @ np.linalg.inv(resizing))[:2]
