"""The pass over a clip that finds its cuts and plans its keyframes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from restora.compute.models import Model
from restora.engine.clip import Findings, ScannedFrame
from restora.engine.context import RunContext
from restora.engine.frames import VideoFrame
from restora.tasks.dehaze.bars import between_bars
from restora.tasks.dehaze.method.frame import plan_for
from restora.tasks.dehaze.method.keyframes import (
    KEYFRAME_S,
    Keyframe,
    is_cut,
    keyframe_of,
    proxy_of,
    steady_white,
)
from restora.tasks.dehaze.video_frames import ReducedFrame


class KeyframeStore:
    """Each segment's keyframes, by its first frame. They are checkpoints, so a long clip's are not in memory."""

    def __init__(self, context: RunContext) -> None:
        self.context = context
        self.unsaved: dict[int, Findings] = {}  # For a run without checkpoints.
        self.load = lru_cache(maxsize=3)(self._load)

    def save(self, start: int, keyframes: list[Keyframe]) -> None:
        columns = dict(zip(Keyframe._fields, zip(*keyframes, strict=True), strict=True))
        arrays = self.context.checkpointed(f"keyframes-{start}", lambda: columns)
        if not self.context.checkpoints:
            self.unsaved[start] = arrays

    def _load(self, start: int) -> list[Keyframe]:
        arrays = self.context.checkpointed(f"keyframes-{start}", lambda: self.unsaved[start])
        rows = zip(*(arrays[name] for name in Keyframe._fields), strict=True)
        return [
            Keyframe(int(number), float(time), proxy, maps, mean, float(white))
            for number, time, proxy, maps, mean, white in rows
        ]


def frame_proxy(frame: VideoFrame) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(proxy_of(frame.luma(), frame.colour.white), frame.turns))


def survey_segment(
    model: Model, store: KeyframeStore, frames: Iterator[ScannedFrame], before: Findings | None
) -> dict[str, Any]:
    """Save a segment's keyframes, and return the number and score of each new one, and whether it starts a shot.

    Both ends of a segment and of a shot are keyframes, so every other frame lies between two of its own shot.
    The result also has the `means` of the three planes, for the frames that no earlier segment has seen.
    """
    keyframes = store.load(int(before["start"]))[-1:] if before else []
    found: dict[str, list[Any]] = {"numbers": [], "scores": [], "starts_shot": []}

    def add(frame: VideoFrame, proxy: np.ndarray, starts_shot: bool = False) -> None:
        if keyframes and keyframes[-1].number == frame.number:
            return
        reduced, last = ReducedFrame(frame), None if starts_shot else keyframes[-1]
        white = steady_white(reduced.own_white(), frame.time, last)
        plan = plan_for(model.network, reduced.picture(white), model.device, mirror=False)
        keyframes.append(keyframe_of(frame.number, frame.time, proxy, plan, white, last))
        for column, value in zip(found.values(), (frame.number, plan.haze_score, starts_shot), strict=True):
            column.append(value)

    previous, means = None, []
    for scanned in frames:
        frame = between_bars(scanned.converted())
        proxy = frame_proxy(frame)
        means.append([cv2.mean(plane)[0] / frame.colour.white for plane in frame.planes])
        if previous and is_cut(previous[1], proxy):
            add(*previous)
            add(frame, proxy, starts_shot=True)
        elif not keyframes or frame.time - keyframes[-1].time > 0.99 * KEYFRAME_S:
            add(frame, proxy, starts_shot=not keyframes)
        previous = frame, proxy
    assert previous, "A segment has at least one frame."
    add(*previous)
    store.save(keyframes[0].number, keyframes)
    return {**found, "start": keyframes[0].number, "means": np.array(means)[1 if before else 0 :]}
