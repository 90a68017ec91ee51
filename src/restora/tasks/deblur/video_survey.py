"""The pass that measures each frame's blur, once the clip has been tracked."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np

from restora.compute.parallel import MAX_PARALLEL_LIGHT, opencv_unsplit, parallel_map
from restora.engine.clip import Clip, Findings, ScannedFrame
from restora.engine.context import Progress, RunContext
from restora.tasks.deblur.method.video.path import ClipBlur
from restora.tasks.deblur.method.video.spectra import PairSpectra
from restora.tasks.deblur.method.video.streak_fit import SHUTTERS
from restora.tasks.deblur.method.video.streaks import measure_pair, path_of, shot_blur
from restora.tasks.stabilize.gyro import GyroMatcher
from restora.tasks.stabilize.method.mesh_motion import MeshMotion
from restora.tasks.stabilize.method.path import usual_step
from restora.tasks.stabilize.survey import Survey

BLOCK = 200  # The pairs that are fitted at once. Each takes about 0.2 MB meanwhile.
# A block is fitted together with this many pairs of the one before, and replaces the later half of those.
OVERLAP = 12
MEMORY = 0.5  # The weight of what a shot's earlier blocks said of the shutter. Auto-exposure changes it.
GYRO_SHUTTER = 0.6  # A gyro's velocity is taken over this share of a frame's time.


class BlurSurvey:
    def __init__(self, clip: Clip, survey: Survey, tracked: MeshMotion, gyro: GyroMatcher) -> None:
        self.clip, self.screen, self.tracked, self.gyro = clip, survey.screen, tracked, gyro
        self.times = clip.timeline().times
        self.frame_s = usual_step(self.times)
        # Times that repeat, or leave a long gap, say nothing of the path.
        self.moments = np.cumsum([0, *np.clip(np.diff(self.times) / self.frame_s, 0.25, 8)])
        self.shots = np.searchsorted(survey.shot_starts, np.arange(len(self.times)), "right") - 1

    def run(self, context: RunContext, progress: Progress) -> ClipBlur:
        with opencv_unsplit():
            parts = self.clip.scan(context, "blur", self._segment, progress)
        return ClipBlur(self.screen.mesh, self.screen.turns, shots=self.shots, **self._joined(parts))

    def _joined(self, parts: list[Findings]) -> Findings:
        first = parts[0]["first"]
        joined = self._blank(int(parts[-1]["last"] + 1 - first))
        for part in parts:
            for name, whole in joined.items():
                whole[part["first"] - first : part["last"] + 1 - first] = part[name]
        return joined | {"motion": np.concatenate([part["motion"] for part in parts])}

    def _segment(self, frames: Iterator[ScannedFrame], before: Findings | None) -> dict[str, Any]:
        pairs = self._pairs(frames, int(before["last"]) if before else 0)
        blocks = [self._block(list(islice(pairs, BLOCK)), before)]
        while more := list(islice(pairs, BLOCK)):
            blocks.append(self._block(more, blocks[-1]))
        return blocks[-1] | self._joined(blocks) | {"first": blocks[0]["first"]}

    def _block(self, own: list[tuple[np.ndarray, ...]], before: Findings | None) -> dict[str, Any]:
        first = int(before["last"]) if before else 0
        earlier = (
            zip(*(before[f"tail_{name}"] for name in ("motion", "powers", "weights")), strict=True)
            if before
            else ()
        )
        pairs, last = [*earlier, *own], first + len(own)
        start = last - len(pairs)
        motion, powers, weights = (
            np.array([pair[index] for pair in pairs], np.float32) for index in range(3)
        )

        found, misfits = self._blank(len(pairs) + 1), np.zeros(len(SHUTTERS))
        cuts = np.flatnonzero(np.diff(self.shots[start : last + 1])) + 1
        for begin, end in pairwise([0, *cuts.tolist(), len(pairs) + 1]):
            goes_on = before and self.shots[start + begin] == self.shots[first]
            misfits = MEMORY * before["misfits"] if before and goes_on else np.zeros(len(SHUTTERS))
            if end - begin > 1:
                within, numbers = slice(begin, end - 1), slice(start + begin, start + end)
                spectra = PairSpectra(powers[within], weights[within])
                blur = shot_blur(
                    motion[within],
                    spectra,
                    self.moments[numbers],
                    self.screen.mesh,
                    misfits,
                    self._unseen(numbers),
                )
                for whole, part in zip(found.values(), (blur.streaks, blur.bends, blur.shutter), strict=True):
                    whole[begin:end] = part
                misfits = blur.misfits

        skipped = (first - start) // 2
        return {name: whole[skipped:] for name, whole in found.items()} | {
            "first": start + skipped,
            "last": last,
            "motion": motion[first - start :].astype(np.float16).reshape(-1, *self.screen.mesh.shape, 2),
            "misfits": misfits,
            "tail_motion": motion[-OVERLAP:].copy(),
            "tail_powers": powers[-OVERLAP:].copy(),
            "tail_weights": weights[-OVERLAP:].copy(),
        }

    def _pairs(self, frames: Iterator[ScannedFrame], first: int) -> Iterator[tuple[np.ndarray, ...]]:
        """The motion, the powers and the weights of each pair of frames."""
        screen = self.screen

        def measured(numbered: tuple[int, tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, ...]:
            number, (earlier, later) = numbered
            pair = self.tracked.part(number)
            motion, spectra = measure_pair(earlier, later, pair, screen.mesh, screen.fixed_at(number))
            return motion, *spectra

        proxies = parallel_map(
            lambda frame: screen.proxy(frame.luma()), frames, max_parallel=MAX_PARALLEL_LIGHT
        )
        return parallel_map(measured, enumerate(pairwise(proxies), first), max_parallel=MAX_PARALLEL_LIGHT)

    def _unseen(self, numbers: slice) -> np.ndarray | float:
        """The velocity that a gyro senses in each exposure, less what a path through the frames would give."""
        times, moments, half_s = self.times[numbers], self.moments[numbers], GYRO_SHUTTER * self.frame_s / 2
        during = self.gyro.motion_between(times - half_s, times + half_s)
        between = self.gyro.motion_between(times[:-1], times[1:])
        if during is None or between is None:
            return 0.0
        return during / GYRO_SHUTTER - path_of(between, moments)(moments, 1)

    def _blank(self, count: int) -> dict[str, np.ndarray]:
        """Half precision is enough, and keeps a long clip's plan small."""
        field = (count, *self.screen.mesh.shape, 2)
        shapes = {"streaks": field, "bends": field, "shutters": (count,)}
        return {name: np.zeros(shape, np.float16) for name, shape in shapes.items()}
