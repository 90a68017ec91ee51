"""The video driver: the steps analyse the clip, it is rendered in segments, and those are joined with the audio."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import repeat, starmap
from typing import Any

import av

from restora.compute.devices import gpu_index
from restora.compute.runtime import Runtime
from restora.engine.chain import PlannedStep, stream_video_steps
from restora.engine.checkpoints import FORMAT, Checkpoints
from restora.engine.context import Progress, part_of
from restora.engine.file_clip import FileClip, FileFrame, FrameIndex
from restora.engine.frames import VideoFrame
from restora.engine.outcome import Outcome, OutputFile, metrics_of
from restora.engine.request import Destination
from restora.engine.step import Scores, VideoStep
from restora.errors import InputError
from restora.media.upload import Readable
from restora.media.video.encoding import Encoding, SegmentEncoder
from restora.media.video.reading import open_container, picture_stream
from restora.media.video.seeking import FrameReader, SeekPoint, VideoFile
from restora.media.video.writer import write_video
from restora.tasks.video_params import VideoParams

ANALYSED, RENDERED, JOINED = 0.3, 0.98, 0.99  # The job's progress after those stages.


def run_on_video(
    steps: Sequence[VideoStep[Any, Any]], video: VideoFile, destination: Destination, segment_frames: int
) -> Outcome:
    """Every step analyses the source, not the result of the step before. All are then applied in one pass."""
    context, progress = steps[-1].context, destination.progress
    params: VideoParams = steps[-1].options
    reference = context.inputs.get("reference")
    clip = FileClip(video, segment_frames, destination.checkpoints, part_of(progress, 0, ANALYSED))
    planned = [(step, step.analyse(clip)) for step in steps]
    index = clip.index()

    with open_container(video.source, video.field, video.limits) as source:
        stream, gpu = picture_stream(source, video.field), gpu_index(context.runtime.device)
        encoding = Encoding(stream, video.first, params.codec, params.crf, gpu_index=gpu)
    rendering = part_of(progress, ANALYSED, RENDERED)
    renderer = SegmentRenderer(
        planned, video, index, encoding, context.runtime, destination.checkpoints, rendering
    )
    segments = renderer.render_all(reference)

    outcome = Outcome(OutputFile(destination.folder / "result.mp4", "video/mp4"))
    with open_container(video.source, video.field, video.limits) as source:
        joining = part_of(progress, RENDERED, JOINED)
        lost = write_video(outcome.result.path, source, encoding, segments, params.keep_location, joining)
    outcome.warnings = encoding.notes + lost
    if len(damaged := index.times[index.damaged] - index.times[0]):
        outcome.warnings.append(
            f"{len(damaged)} frames were damaged in the input, the first at {damaged[0]:.2f} s."
        )
    reports = [step.report for step in steps]
    outcome.output = {"codec": encoding.codec, "frames": len(index.times)}
    outcome.metrics = metrics_of(reports)
    outcome.add(reports, destination.with_charts)
    return outcome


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

    def render_all(self, reference: VideoFile | None) -> list[Readable]:
        """Return the encoded segments, and give each step its scores."""
        starts, segments = self.index.segments, []
        ends = [*(start.number for start in starts[1:]), self.frame_count]
        scores: list[list[Scores]] = [[] for _ in self.steps]
        with ExitStack() as stack:
            reader = stack.enter_context(closing(FrameReader(self.video)))
            references = stack.enter_context(closing(FrameReader(reference))) if reference else None
            for start, end in zip(starts, ends, strict=True):
                # Segments can be joined only if they were encoded with the same parameters, so those are in the
                # name.
                name = f"{FORMAT}-frames-{start.number}-{self.encoding.digest}"
                # This runs at most once, and only if one of the segment's checkpoints is missing.
                render = cache(partial(self._render, reader, references, start, end, name))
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

    def _render(
        self, reader: FrameReader, references: FrameReader | None, start: SeekPoint, end: int, name: str
    ) -> list[Scores]:
        numbers, shapes = range(start.number, end), self.encoding.plane_shapes
        meters = [step.meter(numbers, plan) for step, plan in self.steps]
        frames = starmap(self._converted, zip(numbers, reader.read(start, len(numbers)), strict=True))
        reference_frames = self._reference_frames(references, numbers) if references else repeat(None)
        with (
            self.checkpoints.writing(name) as file,
            SegmentEncoder(self.encoding, file) as encoder,
            stream_video_steps(self.steps, frames, math.prod(shapes[0]), self.runtime) as results,
        ):
            for (before, after), reference_frame in zip(results, reference_frames, strict=False):
                planes = [plane[:h, :w] for plane, (h, w) in zip(after.planes, shapes, strict=True)]
                encoder.write(planes, before.decoded)
                for meter in filter(None, meters):
                    meter.add(before, after, reference_frame)
                self.progress((before.number + 1) / self.frame_count)
        return [meter.scores() if meter else {} for meter in meters]

    def _converted(self, number: int, frame: av.VideoFrame) -> VideoFrame:
        return VideoFrame(self.encoding.planes(frame), number, frame.time, self.video.turns, frame)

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
