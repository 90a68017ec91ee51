"""The video driver's second pass: applying the steps and encoding the results, segment by segment."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import islice, pairwise, repeat

from restora.compute.runtime import Runtime
from restora.engine.chain import BeforeAndAfter, PlannedStep, frames_before, stream_video_steps
from restora.engine.checkpoints import FORMAT
from restora.engine.context import Progress
from restora.engine.file_clip import FileClip, FileFrame
from restora.engine.step import Scores
from restora.errors import InputError
from restora.media.upload import Readable
from restora.media.video.encoding import Encoding, SegmentEncoder
from restora.media.video.seeking import FrameReader, SeekPoint, VideoFile


class SegmentRenderer:
    """Each segment's encoded frames are a checkpoint, and so are each step's scores for it.

    A step that leaves the clip unchanged is measured, but not applied. With no `encoding`, nothing is encoded.
    """

    def __init__(
        self,
        steps: Sequence[PlannedStep],
        clip: FileClip,
        encoding: Encoding | None,
        runtime: Runtime,
        progress: Progress,
    ) -> None:
        self.steps, self.clip, self.encoding = steps, clip, encoding
        self.applied = [(step, plan) for step, plan in steps if not step.report.unchanged]
        self.runtime, self.checkpoints, self.progress = runtime, clip.checkpoints, progress
        self.starts, self.frame_count = clip.index().segments, len(clip.index().times)
        # One stream of results runs through consecutive segments, so no frame is decoded or computed twice.
        self.stream, self.next_number = ExitStack(), -1
        self.results: Iterator[BeforeAndAfter] = iter(())

    def render_all(self, reference: VideoFile | None) -> list[Readable]:
        """Return the encoded segments, and give each step its scores."""
        segments = []
        scores: list[list[Scores]] = [[] for _ in self.steps]
        with ExitStack() as stack:
            stack.enter_context(self.stream)
            references = stack.enter_context(closing(FrameReader(reference))) if reference else None
            for start, end in pairwise([*(start.number for start in self.starts), self.frame_count]):
                # This runs at most once, and only if one of the segment's checkpoints is missing.
                render = cache(partial(self._render, references, range(start, end)))
                for position, (step, _) in enumerate(self.steps):
                    own = partial(_scores_at, render, position)
                    scores[position].append(step.context.checkpointed(f"scores-{start}", own))
                if name := self._name_of(start):
                    if not (segment := self.checkpoints.find(name)):
                        render()
                        segment = self.checkpoints.find(name)
                    assert segment
                    segments.append(segment)
                self.progress(end / self.frame_count)
        for (step, plan), found in zip(self.steps, scores, strict=True):
            step.summarize(found, plan)
        return segments

    def _name_of(self, start: int) -> str | None:
        """Segments can be joined only if they were encoded with the same parameters, so those are in the name."""
        return f"{FORMAT}-frames-{start}-{self.encoding.digest}" if self.encoding else None

    def _render(self, references: FrameReader | None, numbers: range) -> list[Scores]:
        meters = [step.meter(numbers, plan) for step, plan in self.steps]
        reference_frames = self._reference_frames(references, numbers) if references else repeat(None)
        with ExitStack() as stack:
            encoder = None
            if self.encoding and (name := self._name_of(numbers.start)):
                file = stack.enter_context(self.checkpoints.writing(name))
                encoder = stack.enter_context(SegmentEncoder(self.encoding, file))
            results = self._results(numbers) if encoder or any(meters) else ()
            for (before, after), reference_frame in zip(results, reference_frames, strict=False):
                if encoder:
                    encoder.write(after.planes, before.decoded)
                for meter in filter(None, meters):
                    meter.add(before, after, reference_frame)
                self.progress((before.number + 1) / self.frame_count)
        return [meter.scores() if meter else {} for meter in meters]

    def _results(self, numbers: range) -> Iterator[BeforeAndAfter]:
        if numbers.start != self.next_number:
            self.stream.close()
            video, working = self.clip.video, self.clip.working
            earliest = max(numbers.start - frames_before(self.applied), 0)
            start = max(point for point in self.starts if point.number <= earliest)
            decoded = enumerate(self.stream.enter_context(closing(video.frames(start))), start.number)
            frames = (FileFrame(video, working, *pair).converted() for pair in decoded if pair[0] >= earliest)
            self.results = self.stream.enter_context(
                stream_video_steps(self.applied, frames, math.prod(working.size), self.runtime, numbers.start)
            )
        self.next_number = numbers.stop
        return islice(self.results, len(numbers))

    def _reference_frames(self, reader: FrameReader, numbers: range) -> Iterator[FileFrame]:
        frames, working = reader.read(SeekPoint(numbers.start), len(numbers)), reader.video.working_format()
        for number in numbers:
            if (frame := next(frames, None)) is None:
                raise InputError(
                    reader.video.field,
                    f"it ends after {number:,} frames, but the video has {self.frame_count:,}.",
                )
            yield FileFrame(reader.video, working, number, frame)


def _scores_at(render: Callable[[], list[Scores]], position: int) -> Scores:
    return render()[position]
