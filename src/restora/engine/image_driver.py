"""The image driver: decode once, run the steps in memory, encode once, and measure the saved file."""

import json
from collections.abc import Sequence
from typing import Any

from restora.compute.metrics import SSIM_WINDOW, psnr, ssim
from restora.compute.shift import best_shift, overlap
from restora.engine.chain import run_image_steps
from restora.engine.frames import Frames
from restora.engine.outcome import Outcome, OutputFile, metrics_of
from restora.engine.request import Destination, StepRequest
from restora.engine.step import ImageStep
from restora.limits import Limits
from restora.media.image.files import read_image, write_image
from restora.media.image.picture import Picture
from restora.media.image.stack import LazyPictures, frames_of
from restora.tasks.image_params import ImageParams


def read_source(request: StepRequest, limits: Limits) -> Frames[Picture]:
    field = request.task.files[0]
    uploads = request.uploads[field.name]
    if not field.repeated:
        return Frames([read_image(uploads[0].content, field.name, limits)])
    stack = frames_of(uploads, field.name, limits)
    return Frames(LazyPictures(stack, limits), [frame.label for frame in stack])


def run_on_image(
    steps: Sequence[ImageStep[Any, Any]], source: Frames[Picture], destination: Destination
) -> Outcome:
    """If the last step's task returns no image, the result is the steps' output as JSON."""
    last, reports = steps[-1], [step.report for step in steps]
    reference = last.context.inputs.get("reference")  # It is read first, so that a damaged one fails at once.
    result = run_image_steps(steps, source)[0]
    metrics = metrics_of(reports)
    if not isinstance(last.options, ImageParams):
        outcome = Outcome(OutputFile(destination.folder / "result.json", "application/json"), metrics=metrics)
        outcome.warnings += result.notes
        outcome.add(reports, destination.with_charts)
        outcome.result.path.write_text(json.dumps(outcome.output))
        return outcome
    outcome = _save(result, last.options, destination)
    if reference:
        saved = read_image(outcome.result.path, "result", last.context.limits)
        compare(outcome, saved, source[0], reference, any(report.may_be_shifted for report in reports))
    outcome.metrics |= metrics
    outcome.add(reports, destination.with_charts)
    return outcome


def _save(picture: Picture, params: ImageParams, destination: Destination) -> Outcome:
    format = params.format or picture.return_format
    result = OutputFile(destination.folder / f"result.{format}", f"image/{format}")
    notes = write_image(picture, result.path, format, params.quality, params.keep_location)
    if not (params.format or picture.format):
        notes.append(f"The result is {format}: the input's own format cannot be written.")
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
