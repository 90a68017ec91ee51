"""Steps that need the frames around each frame."""

import weakref
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from restora.engine.chain import frames_before, stream_video_steps
from restora.engine.frames import Frames, VideoFrame
from restora.engine.step import Neighbours, VideoStep
from tests.clips import write_recording
from tests.engine.video_runs import run


class Blend(VideoStep):
    """A weighted sum of the frames within reach. Its options are the reach."""

    def analyse(self, source):
        return Counter()

    def neighbours(self, plan):
        return self.options

    def apply(self, frames, plan):
        plan.update(frame.number for frame in frames)
        lumas = {number: frame.luma() for number, frame in frames.nearby.items()}
        return Frames(
            [replace(x, planes=[blended(lumas, x.number, self.options), *x.planes[1:]]) for x in frames]
        )


def blended(values, number, reach):
    near = [at for at in range(number - reach.before, number + reach.after + 1) if at in values]
    return np.average([values[at] for at in near], 0, np.arange(1, len(near) + 1)).astype(
        values[number].dtype
    )


def batches_of(size):
    return SimpleNamespace(frames_per_batch=lambda pixels: size, on_gpu=size > 2)


@pytest.mark.parametrize("seed", range(40))
def test_a_chain_gives_the_same_frames_from_any_start_in_any_batches_and_computes_each_once(seed):
    rng = np.random.default_rng(seed)
    values = rng.random((rng.integers(1, 25), 1, 1))
    steps = [(Blend(Neighbours(*rng.integers(0, 5, 2)), None), Counter()) for _ in range(rng.integers(1, 4))]
    expected = dict(enumerate(values))
    for step, _ in steps:
        expected = {number: blended(expected, number, step.options) for number in expected}
    first = rng.integers(len(values))
    frames = [VideoFrame([x], n, 0) for n, x in enumerate(values) if n >= first - frames_before(steps)]
    with stream_video_steps(steps, frames, 1, batches_of(rng.integers(1, 6)), first) as results:
        found = [(before.number, after.luma().item()) for before, after in results]
    assert found == [(number, expected[number].item()) for number in range(first, len(values))]
    assert all(set(calls.values()) == {1} for _, calls in steps)


def test_frames_out_of_reach_are_let_go():
    alive = []

    def frames():
        for number in range(300):
            alive.append(weakref.ref(plane := np.zeros((1, 1))))
            yield VideoFrame([plane], number, 0)

    steps = [(Blend(Neighbours(3, 4), None), Counter()) for _ in range(2)]
    with stream_video_steps(steps, frames(), 1, batches_of(2)) as results:
        assert max(sum(plane() is not None for plane in alive) for _ in results) < 24


def test_neighbours_cross_segments_and_survive_a_resume(tmp_path):
    path = write_recording(tmp_path / "in.mp4", 40)

    def lumas(name, segment_frames, *stops):
        found, calls = {}, Counter()

        class Noted(Blend):
            def __init__(self, params, context):
                super().__init__(params, context)
                self.blend = Blend(Neighbours(9, 3), context)
                self.neighbours = self.blend.neighbours

            def apply(self, frames, plan):
                results = self.blend.apply(frames, calls)
                found.update({frame.number: frame.luma().tobytes() for frame in results})
                return results

        (folder := tmp_path / name).mkdir()
        for limit in (*stops, 1):

            def stop(share, limit=limit):
                if share > limit:
                    raise InterruptedError

            with suppress(InterruptedError):
                run(path, Noted, segment_frames, folder, stop)
        return found, max(calls.values())

    whole, _ = lumas("whole", 100)
    assert len(whole) == 40
    assert lumas("short", 4) == (whole, 1)
    assert lumas("resumed", 7, 0.5, 0.8)[0] == whole
