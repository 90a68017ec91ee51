"""Runs steps on a photo, and does for all of them what is no part of any method.

Each step sees values like a display's, its result is confined to the request's mask, and the gain map is made
to fit the final pixels.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

from restora.engine.chain import run_image_steps
from restora.engine.frames import Frames
from restora.engine.step import ImageStep
from restora.heartbeat import heartbeat
from restora.media.image.colour.tone import for_method
from restora.media.image.files import resized
from restora.media.image.gain_map.fitting import refitted
from restora.media.image.mask import blended, weights_of
from restora.media.image.picture import Picture


@runtime_checkable
class ModelsLight(Protocol):
    """A step that may need values whose power is proportional to light, even where they look dim."""

    def needs_proportional_light(self) -> bool: ...

    def stated_gamma(self) -> float | None:
        """The caller's exponent for the stored values, which overrides the file's curve."""


def run_photo_steps(steps: Sequence[ImageStep[Any, Any]], source: Frames[Picture]) -> Picture:
    frames = source
    for step in steps:
        # A stack's frames are mixed, not changed, so they keep their own curve.
        frames = run_image_steps([step], frames) if len(frames) > 1 else Frames([_run(step, frames[0])])
    result = frames[0]
    if gain_map := result.gain_map:
        before = source[0].pixels if gain_map.fits is None else gain_map.fits
        if result.pixels is not before:
            heartbeat()
            result = replace(result, gain_map=refitted(gain_map, before, result.pixels))
    return result


def _run(step: ImageStep[Any, Any], photo: Picture) -> Picture:
    inputs = step.context.inputs
    mask = weights_of(resized(inputs["mask"], photo.size)) if "mask" in inputs else None
    if isinstance(step, ModelsLight):
        working, undo = for_method(photo, step.needs_proportional_light(), step.stated_gamma())
    else:
        working, undo = for_method(photo)
    result = run_image_steps([step], Frames([working]))[0]
    if mask is not None and not mask.any() and not step.report.unchanged:
        step.report.leave_unchanged("empty_mask", "The mask has no white.")
    if step.report.unchanged or result is working:
        return photo
    if working is not photo:
        result = replace(photo, pixels=undo(result.pixels))
    return result if mask is None else replace(result, pixels=blended(photo.pixels, result.pixels, mask))
