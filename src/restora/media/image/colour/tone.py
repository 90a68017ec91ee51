"""Changes a picture's transfer curve, for methods and for formats that expect values like a display's."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from restora.media.image.arrays import looked_up
from restora.media.image.colour import curves, icc
from restora.media.image.colour.curves import USUAL_GAMMA
from restora.media.image.picture import Picture

# The exponents of the curves that displays and photo editors use: from ProPhoto RGB's 1.8 to cinema's 2.6.
DISPLAY_GAMMAS = (1.7, 2.7)

Undo = Callable[[np.ndarray], np.ndarray]


def gamma_of(picture: Picture) -> float:
    """The exponent that best turns the picture's values into light. It is 2.2 for sRGB and curves near it."""
    if not picture.profile:
        return USUAL_GAMMA
    values = np.linspace(0.3, 0.7, 5)
    light = icc.light_of(picture.profile, values).clip(1e-6)
    gamma = float(np.log(light).sum() / np.log(values).sum())
    return USUAL_GAMMA if abs(gamma - USUAL_GAMMA) < 0.1 else round(gamma, 2)


def is_display_like(picture: Picture) -> bool:
    return not icc.is_hdr(picture.profile) and DISPLAY_GAMMAS[0] <= gamma_of(picture) <= DISPLAY_GAMMAS[1]


def for_display(picture: Picture) -> Picture:
    """The picture with sRGB's curve in place of a linear or HDR one, at 16 bits. HDR is tone-mapped."""
    if is_display_like(picture):
        return picture
    assert picture.profile
    light = _light_table(picture)
    encoded = curves.light_to_srgb(curves.tone_mapped(light, light[picture.pixels.max()]))
    return replace(_recoded(picture, encoded), profile=icc.with_srgb_curve(picture.profile))


def for_method(
    picture: Picture, proportional: bool = False, gamma: float | None = None
) -> tuple[Picture, Undo]:
    """The picture with values of light^(1/2.2), and the function that turns such pixels into its own again.

    HDR highlights are compressed, so that the rest looks as on a display. With `proportional`, the whole picture
    is dimmed instead. `gamma` replaces the picture's own curve.
    """
    if is_display_like(picture):
        return picture, lambda pixels: pixels
    light = np.linspace(0, 1, picture.white + 1) ** gamma if gamma else _light_table(picture)
    peak = max(light[picture.pixels.max()], 1)
    shown = np.minimum(light / peak, 1) if proportional else curves.tone_mapped(light, peak)
    encoded = shown ** (1 / USUAL_GAMMA)
    levels = np.arange(min(np.searchsorted(light, peak) + 1, len(light)))
    back = np.interp(np.linspace(0, 1, 65536), encoded[levels], levels).round().astype(picture.pixels.dtype)
    back[0] = 0
    return replace(_recoded(picture, encoded), profile=None, recoded=True), partial(looked_up, back)


def _light_table(picture: Picture) -> np.ndarray:
    return icc.light_of(picture.profile, np.linspace(0, 1, picture.white + 1))


def _recoded(picture: Picture, encoded: np.ndarray) -> Picture:
    table, alpha = (encoded * 65535).round().astype(np.uint16), picture.alpha
    if alpha is not None and picture.white == 255:
        alpha = alpha * np.uint16(257)
    return replace(picture, pixels=looked_up(table, picture.pixels), alpha=alpha)
