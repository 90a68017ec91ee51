"""Running steps one after another, in memory."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

from restora.compute.memory import in_batches
from restora.compute.parallel import parallel_map, prefetched
from restora.compute.runtime import Runtime
from restora.engine.frames import Frames, VideoFrame
from restora.engine.step import ImageStep, Neighbours, VideoStep
from restora.media.image.picture import Picture

PlannedStep = tuple[VideoStep[Any, Any], Any]  # A step and its plan.
BeforeAndAfter = tuple[VideoFrame, VideoFrame]


def run_image_steps(steps: Sequence[ImageStep[Any, Any]], frames: Frames[Picture]) -> Frames[Picture]:
    """Each step analyses the result of the one before."""
    for step in steps:
        frames = step.apply(frames, step.analyse(frames))
    return frames


def frames_before(steps: Sequence[PlannedStep]) -> int:
    """How many earlier frames the chain needs for a frame's result."""
    return sum(step.neighbours(plan).before for step, plan in steps)


@contextmanager
def stream_video_steps(
    steps: Sequence[PlannedStep],
    frames: Iterable[VideoFrame],
    frame_pixels: int,
    runtime: Runtime,
    first: int = 0,
) -> Iterator[Iterator[BeforeAndAfter]]:
    """Give each of `frames` from the number `first` on, paired with its result, in order.

    `frames` must start `frames_before(steps)` earlier, or where the clip does, and run to the clip's end. They
    are decoded on another thread, only a little ahead of the results that are taken.
    """
    size = runtime.frames_per_batch(frame_pixels)
    waiting: deque[VideoFrame] = deque()

    def noted(source: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
        for frame in source:
            if frame.number >= first:
                waiting.append(frame)
            yield frame

    with ExitStack() as stack:
        results = noted(stack.enter_context(prefetched(frames, size)))
        for position, planned in enumerate(steps):
            start = first - frames_before(steps[position + 1 :])
            results = stack.enter_context(closing(_applied(planned, results, start, size, runtime)))
        yield ((waiting.popleft(), result) for result in results)


def _applied(
    planned: PlannedStep, frames: Iterator[VideoFrame], first: int, size: int, runtime: Runtime
) -> Generator[VideoFrame]:
    """One step's results. On a GPU, one batch is computed while the next is copied and the last is used."""
    step, plan = planned

    def results_of(batch: Frames[VideoFrame]) -> list[VideoFrame]:
        parts = in_batches(lambda part: step.apply(replace(batch, items=part), plan), batch.items, size)
        return [frame for _, results in parts for frame in results]

    batches = _batches(frames, first, size, step.neighbours(plan))
    with closing(parallel_map(results_of, batches, runtime.on_gpu or step.frames_in_parallel)) as results:
        for batch in results:
            yield from batch


def _batches(
    frames: Iterator[VideoFrame], first: int, size: int, reach: Neighbours
) -> Iterator[Frames[VideoFrame]]:
    """Batches from the frame `first` on. Only the frames within reach of the current batch are held."""
    held: dict[int, VideoFrame] = {}
    for start in count(max(first, 0), size):
        held = {number: frame for number, frame in held.items() if number >= start - reach.before}
        while start + size - 1 + reach.after not in held and (frame := next(frames, None)):
            if frame.number >= start - reach.before:
                held[frame.number] = frame
        if start not in held:
            return
        yield Frames([held[number] for number in range(start, start + size) if number in held], nearby=held)
