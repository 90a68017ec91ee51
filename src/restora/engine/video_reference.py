"""Compares a video's result, and its input, with a reference whose frames line up with them."""

import math

import cv2
import numpy as np

from restora.compute.metrics import ssim
from restora.engine.clip import Clip, ScannedFrame
from restora.engine.context import RunContext
from restora.engine.frames import Frames, VideoFrame
from restora.engine.step import Scores, VideoStep

SSIM_EVERY = 16  # SSIM takes longer than most steps do, so it is sampled.
WHITE = 65535
PREFIXES = ("", "input_")


class ReferenceComparison(VideoStep[None, None]):
    """A step that changes nothing, and measures PSNR and SSIM on luma."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(None, context)
        self.report.leave_unchanged("measures", "It only measures.")

    def analyse(self, source: Clip) -> None:
        return None

    def apply(self, frames: Frames[VideoFrame], plan: None) -> Frames[VideoFrame]:
        return frames

    def meter(self, numbers: range, plan: None) -> "_Meter":
        return _Meter()

    def summarize(self, scores: list[Scores], plan: None) -> None:
        errors, similarities = (np.concatenate([x[key] for x in scores]).mean(0) for key in ("mse", "ssim"))
        metrics: dict[str, float] = {}
        for prefix, error, similarity in zip(PREFIXES, errors, similarities, strict=True):
            metrics |= {
                f"{prefix}psnr": -10 * math.log10(max(error, 1e-10)),
                f"{prefix}ssim": float(similarity),
            }
        self.report.measure = metrics.copy


class _Meter:
    def __init__(self) -> None:
        self.rows: dict[str, list[list[float]]] = {"mse": [], "ssim": []}  # Each has a value for each prefix.

    def add(self, before: VideoFrame, after: VideoFrame, reference: ScannedFrame | None) -> None:
        assert reference
        height, width = before.even_shapes[0]
        pictures = [_levels(frame)[:height, :width] for frame in (after, before)]
        truth = np.ascontiguousarray(np.rot90(_levels(reference.converted()), reference.turns - before.turns))
        if truth.shape != before.luma().shape:
            truth = cv2.resize(truth, before.luma().shape[::-1], interpolation=cv2.INTER_AREA)
        truth = truth[:height, :width]
        self.rows["mse"].append([cv2.norm(x, truth, cv2.NORM_L2SQR) / WHITE**2 / x.size for x in pictures])
        if before.number % SSIM_EVERY == 0:
            self.rows["ssim"].append([ssim(x[..., None], truth[..., None]) for x in pictures])

    def scores(self) -> Scores:
        return {name: np.reshape(rows, (-1, len(PREFIXES))) for name, rows in self.rows.items()}


def _levels(frame: VideoFrame) -> np.ndarray:
    """Luma as uint16 from black to white, whatever the frame's depth and range."""
    colour = frame.colour
    table = (np.arange(1 << colour.bits) - colour.black) * (WHITE / (colour.white - colour.black))
    return table.clip(0, WHITE).round().astype(np.uint16).take(frame.luma(), mode="clip")
