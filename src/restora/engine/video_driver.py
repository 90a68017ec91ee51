"""The video driver: the steps analyse the clip, it is rendered in segments, and those are joined with the audio."""

from collections.abc import Sequence
from typing import Any

from restora.compute.devices import gpu_index
from restora.engine.context import part_of
from restora.engine.file_clip import FileClip
from restora.engine.outcome import Outcome, OutputFile, metrics_of
from restora.engine.rendering import SegmentRenderer
from restora.engine.request import Destination
from restora.engine.step import VideoStep
from restora.media.video.encoding import Encoding
from restora.media.video.reading import open_container, picture_stream
from restora.media.video.seeking import VideoFile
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
