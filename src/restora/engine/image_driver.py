"""The image driver: decode once, run the steps in memory, encode once, and measure the saved file."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from restora.compute.devices import computing_on
from restora.compute.metrics import SSIM_WINDOW, psnr, ssim
from restora.compute.parallel import parallel_map
from restora.compute.shift import best_shift, overlap
from restora.engine.frames import Frames
from restora.engine.outcome import Outcome, OutputFile, json_outcome, metrics_of, write_artifacts
from restora.engine.photo_steps import run_photo_steps
from restora.engine.request import Destination, StepRequest
from restora.engine.step import Step, chosen_steps, gathered_reports
from restora.limits import Limits
from restora.media.image.colour.tone import for_display, is_display_like
from restora.media.image.files import read_image, resized
from restora.media.image.picture import Picture
from restora.media.image.stack import LazyPictures, frames_of
from restora.media.image.writing import write_image, write_original
from restora.tasks.image_params import ImageParams
from restora.tasks.params import Params


def read_source(
    request: StepRequest, last: Params, limits: Limits, with_attachments: bool = True
) -> Frames[Picture]:
    """`last` are the fields of the chain's last step, which set the size of the work."""
    field = request.task.files[0]
    uploads, max_side = request.uploads[field.name], last.max_side if isinstance(last, ImageParams) else None
    if field.repeated:
        stack = frames_of(uploads, field.name, limits)
        return Frames(LazyPictures(stack, limits, max_side), [frame.label for frame in stack])
    content, wanted = uploads[0].content, with_attachments and isinstance(last, ImageParams)
    return Frames([read_image(content, field.name, limits, max_side=max_side, with_attachments=wanted)])


def run_on_image(
    steps: Sequence[Step[Any]],
    source: Frames[Picture],
    destination: Destination,
    original: Path | None = None,
) -> Outcome:
    """If the last step's task returns no image, the result is the steps' output as JSON.

    `original` is the file that `source` was read from. It is the result if no step changes anything.
    """
    last = steps[-1]
    reference = last.context.inputs.get("reference")  # It is read first, so that a damaged one fails at once.
    result = run_photo_steps(chosen_steps(steps, source), source)
    reports = gathered_reports(steps)
    if not isinstance(last.options, ImageParams):
        return json_outcome(reports, destination, result.notes)
    unchanged = all(report.unchanged for report in reports)
    # An encoder keeps one core busy, so the artifacts are made beside it.
    writers: list[Callable[[], Any]] = [
        partial(_save, result, last.options, destination, original if unchanged else None),
        partial(write_artifacts, reports, destination),
        partial(metrics_of, reports),
    ]

    def write(writer: Callable[[], Any]) -> Any:
        with computing_on(last.context.runtime.device):  # Some of its settings hold only for one thread.
            return writer()

    outcome, outcome.artifacts, metrics = parallel_map(write, writers, destination.with_charts)
    if reference:
        saved = read_image(outcome.result.path, "result", last.context.limits)
        pictures = [saved, source[0], resized(reference, result.size)]
        if not all(map(is_display_like, pictures)) and len({picture.profile for picture in pictures}) > 1:
            pictures = [for_display(picture) for picture in pictures]
        shifted = any(report.may_be_shifted for report in reports)
        compare(outcome, pictures[0], pictures[1], pictures[2], shifted)
    outcome.metrics |= metrics
    outcome.add(reports)
    return outcome


def _save(picture: Picture, params: ImageParams, destination: Destination, original: Path | None) -> Outcome:
    format = params.format or picture.return_format
    result, notes = OutputFile(destination.folder / f"result.{format}", f"image/{format}"), []
    if original and format == picture.format and not picture.reduced_from:
        if write_original(original, result.path, format, params.keep_location):
            unused = ["quality was not used: the photo is unchanged, and so was not encoded again."]
            return Outcome(result, warnings=unused if params.quality else [])
        notes.append(
            "The photo was encoded again, because a location could not be removed from the file itself."
        )
    notes += write_image(picture, result.path, format, params.quality, params.keep_location)
    if not params.format and format != picture.format:
        cause = (
            "avif is written only on request"
            if picture.format
            else "the input's own format cannot be written"
        )
        notes.append(f"The result is {format}: {cause}.")
    return Outcome(result, warnings=[*picture.notes, *notes])


def compare(
    outcome: Outcome, result: Picture, source: Picture, reference: Picture, align: bool = False
) -> None:
    """Add the PSNR and SSIM of the result and of the source. With `align`, each is taken at its best shift."""
    outcome.warnings += reference.notes
    measures = {"psnr": psnr, "ssim": ssim}
    if min(reference.pixels.shape[:2]) < SSIM_WINDOW:
        del measures["ssim"]
        outcome.warnings.append(f"SSIM was left out: it needs {SSIM_WINDOW} pixels a side.")
    for prefix, picture in (("", result), ("input_", source)):
        pair = picture.pixels, reference.pixels
        if align:
            shift = best_shift(*pair)
            pair = overlap(*pair, shift)
            outcome.metrics |= {
                f"{prefix}shift_x": round(shift[0], 2),
                f"{prefix}shift_y": round(shift[1], 2),
            }
        for name, measure in measures.items():
            outcome.metrics[prefix + name] = round(measure(*pair), 4)
