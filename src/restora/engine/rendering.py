"""The video driver's second pass: applying the steps and encoding the results, segment by segment."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import islice, repeat

import av

from restora.compute.runtime import Runtime
from restora.engine.chain import BeforeAndAfter, PlannedStep, frames_before, stream_video_steps
from restora.engine.checkpoints import FORMAT, Checkpoints
from restora.engine.context import Progress
from restora.engine.file_clip import FileFrame, FrameIndex
from restora.engine.frames import VideoFrame
from restora.engine.step import Scores
from restora.errors import InputError
from restora.media.upload import Readable
from restora.media.video.colour import VideoColour
from restora.media.video.encoding import Encoding, SegmentEncoder
from restora.media.video.seeking import FrameReader, SeekPoint, VideoFile


class SegmentRenderer:
    """The second pass. Each segment's encoded frames are a checkpoint, and so are each step's scores for it."""

    def __init__(
        self,
        steps: Sequence[PlannedStep],
        video: VideoFile,
        index: FrameIndex,
        encoding: Encoding,
        runtime: Runtime,
        checkpoints: Checkpoints,
        progress: Progress,
    ) -> None:
        self.steps, self.video, self.index, self.encoding = steps, video, index, encoding
        self.runtime, self.checkpoints, self.progress = runtime, checkpoints, progress
        self.frame_count = len(index.times)
        # One stream of results runs through consecutive segments, so no frame is decoded or computed twice.
        self.stream, self.next_number = ExitStack(), -1
        self.results: Iterator[BeforeAndAfter] = iter(())

    def render_all(self, reference: VideoFile | None) -> list[Readable]:
        """Return the encoded segments, and give each step its scores."""
        starts, segments = self.index.segments, []
        ends = [*(start.number for start in starts[1:]), self.frame_count]
        scores: list[list[Scores]] = [[] for _ in self.steps]
        with ExitStack() as stack:
            stack.enter_context(self.stream)
            references = stack.enter_context(closing(FrameReader(reference))) if reference else None
            for start, end in zip(starts, ends, strict=True):
                # Segments can be joined only if they were encoded with the same parameters, so those are in the
                # name.
                name = f"{FORMAT}-frames-{start.number}-{self.encoding.digest}"
                # This runs at most once, and only if one of the segment's checkpoints is missing.
                render = cache(partial(self._render, references, range(start.number, end), name))
                for position, (step, _) in enumerate(self.steps):
                    own = partial(_scores_at, render, position)
                    scores[position].append(step.context.checkpointed(f"scores-{start.number}", own))
                if not (segment := self.checkpoints.find(name)):
                    render()
                    segment = self.checkpoints.find(name)
                assert segment
                segments.append(segment)
                self.progress(end / self.frame_count)
        for (step, plan), found in zip(self.steps, scores, strict=True):
            step.summarize(found, plan)
        return segments

    def _render(self, references: FrameReader | None, numbers: range, name: str) -> list[Scores]:
        shapes = self.encoding.plane_shapes
        meters = [step.meter(numbers, plan) for step, plan in self.steps]
        reference_frames = self._reference_frames(references, numbers) if references else repeat(None)
        with self.checkpoints.writing(name) as file, SegmentEncoder(self.encoding, file) as encoder:
            for (before, after), reference_frame in zip(
                self._results(numbers), reference_frames, strict=False
            ):
                planes = [plane[:h, :w] for plane, (h, w) in zip(after.planes, shapes, strict=True)]
                encoder.write(planes, before.decoded)
                for meter in filter(None, meters):
                    meter.add(before, after, reference_frame)
                self.progress((before.number + 1) / self.frame_count)
        return [meter.scores() if meter else {} for meter in meters]

    def _results(self, numbers: range) -> Iterator[BeforeAndAfter]:
        if numbers.start != self.next_number:
            self.stream.close()
            earliest = max(numbers.start - frames_before(self.steps), 0)
            start = max(point for point in self.index.segments if point.number <= earliest)
            decoded = enumerate(self.stream.enter_context(closing(self.video.frames(start))), start.number)
            frames = (self._converted(number, frame) for number, frame in decoded if number >= earliest)
            pixels = math.prod(self.encoding.plane_shapes[0])
            self.results = self.stream.enter_context(
                stream_video_steps(self.steps, frames, pixels, self.runtime, numbers.start)
            )
        self.next_number = numbers.stop
        return islice(self.results, len(numbers))

    def _converted(self, number: int, frame: av.VideoFrame) -> VideoFrame:
        planes = self.encoding.planes(frame)
        colour = VideoColour(8 if planes[0].itemsize == 1 else 10)
        return VideoFrame(planes, number, frame.time, self.video.turns, frame, colour)

    def _reference_frames(self, reader: FrameReader, numbers: range) -> Iterator[FileFrame]:
        frames = reader.read(SeekPoint(numbers.start), len(numbers))
        for number in numbers:
            if (frame := next(frames, None)) is None:
                raise InputError(
                    reader.video.field,
                    f"it ends after {number:,} frames, but the video has {self.frame_count:,}.",
                )
            yield FileFrame(reader.video, frame)


def _scores_at(render: Callable[[], list[Scores]], position: int) -> Scores:
    return render()[position]
