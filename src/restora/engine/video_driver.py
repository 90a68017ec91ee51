"""The video driver: the steps analyse the clip, it is rendered in segments, and those are joined with the audio."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from restora.compute.devices import computing_on, gpu_index
from restora.compute.parallel import keeping_thread_counts
from restora.compute.runtime import Runtime
from restora.engine.checkpoints import checkpointed
from restora.engine.context import part_of
from restora.engine.file_clip import FileClip
from restora.engine.outcome import Outcome, OutputFile, json_outcome, metrics_of, write_artifacts
from restora.engine.rendering import SegmentRenderer
from restora.engine.request import Destination
from restora.engine.step import Step, VideoStep, chosen_steps, gathered_reports
from restora.engine.video_reference import ReferenceComparison
from restora.media.video.bitrate import matching_crf
from restora.media.video.copying import PictureCopy
from restora.media.video.encoding import Encoding, joined_packets
from restora.media.video.seeking import VideoFile
from restora.media.video.writer import ResultWriter
from restora.tasks.video_params import VIDEO_MEDIA_TYPES, TrimParams, VideoParams

ANALYSED, RENDERED, JOINED = 0.3, 0.98, 0.99  # The job's progress after those stages.


def run_on_video(
    steps: Sequence[Step[Any]], source: VideoFile, destination: Destination, segment_frames: int
) -> Outcome:
    """Every step analyses the source, not the result of the step before. All are then applied in one pass."""
    context, progress = steps[-1].context, destination.progress
    if not isinstance(params := steps[-1].options, VideoParams):
        return _report_on(steps, source, destination, segment_frames)
    is_prores = source.header.codec == "prores"
    format = params.result_format(is_prores)
    codec = params.codec or ("prores" if is_prores and format == "mov" else None)
    working = source.working_format(codec, params.max_side)
    video = source.part(params.start_s, params.end_s)
    reference = _matching_part(context.inputs["reference"], video) if "reference" in context.inputs else None

    clip = FileClip(video, working, segment_frames, destination.checkpoints, part_of(progress, 0, ANALYSED))
    chosen: list[VideoStep[Any, Any]] = chosen_steps(steps, clip)
    planned, index = list(zip(chosen, _plans(chosen, clip, context.runtime), strict=True)), clip.index()
    comparison = None
    if reference and not any(step.registers_reference for step in chosen):
        position = 1 + max(step.context.position for step in (*steps, *chosen))
        planned.append((comparison := ReferenceComparison(replace(context, position=position)), None))
    writer = ResultWriter(video, index.end_s, format, codec == "prores", params.keep_location)
    copy = PictureCopy(video, writer)
    is_as_asked = all(step.report.unchanged for step in chosen) and working.size == video.size
    encoding = None
    if not (is_as_asked and copy.is_possible(codec, len(index.times))):
        encoding = Encoding(
            video,
            working,
            _crf(params, clip, chosen),
            gpu_index=gpu_index(context.runtime.device),
            steady_level=any(step.removes_flicker and not step.report.unchanged for step in chosen),
        )
        writer.rehearse(encoding.add_stream, encoding.blank_packets)

    renderer = SegmentRenderer(
        planned, clip, encoding, context.runtime, part_of(progress, ANALYSED, RENDERED)
    )
    segments = renderer.render_all(reference)
    outcome = Outcome(OutputFile(destination.folder / f"result.{format}", VIDEO_MEDIA_TYPES[format]))
    if encoding:
        lost = writer.write(outcome.result.path, encoding.add_stream, partial(joined_packets, segments))
        outcome.warnings = encoding.notes() + lost
    else:
        outcome.warnings = copy.write(outcome.result.path)
    progress(JOINED)

    if len(damaged := index.times[index.damaged] - index.times[0] + video.start_s):
        outcome.warnings.append(
            f"{len(damaged)} frames were damaged in the input, the first at {damaged[0]:.2f} s."
        )
    outcome.output = {"codec": encoding.codec if encoding else video.header.codec, "frames": len(index.times)}
    reports = gathered_reports(steps)
    outcome.metrics = metrics_of([*reports, comparison.report] if comparison else reports)
    outcome.artifacts |= write_artifacts(reports, destination)
    outcome.add(reports)
    return outcome


def _plans(steps: Sequence[VideoStep[Any, Any]], clip: FileClip, runtime: Runtime) -> list[Any]:
    if len(steps) < 2:
        return [step.analyse(clip) for step in steps]

    def plan_of(step: VideoStep[Any, Any]) -> Any:
        with computing_on(runtime.device):  # Some of its settings hold only for one thread.
            return step.analyse(clip)

    with keeping_thread_counts():
        return clip.side_by_side([partial(plan_of, step) for step in steps])


def _report_on(
    steps: Sequence[Step[Any]], source: VideoFile, destination: Destination, segment_frames: int
) -> Outcome:
    """Run steps that return no video. Only the frames that they ask for are decoded."""
    params: TrimParams = steps[-1].options
    video, working = source.part(params.start_s, params.end_s), source.working_format()
    clip = FileClip(video, working, segment_frames, destination.checkpoints, destination.progress)
    _plans(chosen_steps(steps, clip), clip, steps[-1].context.runtime)
    return json_outcome(gathered_reports(steps), destination)


def _crf(params: VideoParams, clip: FileClip, steps: Sequence[VideoStep[Any, Any]]) -> float | None:
    if params.quality or clip.working.codec == "prores":
        return params.crf
    for_detail = any(step.restores_detail and not step.report.unchanged for step in steps)
    # This is a checkpoint, because another machine's trial could give a CRF that the finished segments lack.
    found = checkpointed(
        clip.checkpoints, "crf", lambda: {"crf": matching_crf(clip.video, clip.working, for_detail)}
    )
    return float(found["crf"])


def _matching_part(reference: VideoFile, video: VideoFile) -> VideoFile:
    """The reference has the same frames as the video, but may show them at another rate."""
    if not video.start_s:
        return reference
    if reference.rate == video.rate:
        return reference.part(video.start_s, None)
    return reference.part(float((video.frames_skipped - 0.5) / reference.rate), None)
