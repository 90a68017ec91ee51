"""Transfer curves and primaries, by the numbers of ITU-T H.273 that nclx and cICP tags use."""

from collections.abc import Callable

import numpy as np

Curve = Callable[[np.ndarray], np.ndarray]  # From stored values in [0, 1] to light, with diffuse white at 1.
Chromaticities = tuple[float, ...]  # The x and y of white, red, green and blue, as in PNG's cHRM chunk.

SRGB_PRIMARIES, SRGB_TRANSFER, UNSPECIFIED, PQ, HLG = 1, 13, 2, 16, 18
USUAL_GAMMA = 2.2
DIFFUSE_WHITE_NITS = 203  # ITU-R BT.2408.
KNEE = 0.5  # Tone mapping leaves light below this as it is. It was set by eye.

D65, ILLUMINANT_C = (0.3127, 0.3290), (0.310, 0.316)
PRIMARIES: dict[int, Chromaticities] = {
    1: (*D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    4: (*ILLUMINANT_C, 0.670, 0.330, 0.210, 0.710, 0.140, 0.080),
    5: (*D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060),
    6: (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    7: (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    8: (*ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    12: (*D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    22: (*D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
ADOBE_RGB_PRIMARIES, ADOBE_RGB_GAMMA = (*D65, 0.640, 0.330, 0.210, 0.710, 0.150, 0.060), 563 / 256
PRIMARY_NAMES = {1: "BT.709", 9: "BT.2020", 11: "DCI-P3", 12: "Display P3"}
# Still pictures that are tagged with one of television's SDR curves are shown as sRGB, as browsers show them.
SRGB_LIKE = {1, 2, 6, 7, 11, 12, 13, 14, 15}
GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}


def srgb_to_light(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def light_to_srgb(light: np.ndarray) -> np.ndarray:
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def pq_to_light(values: np.ndarray) -> np.ndarray:
    """SMPTE ST 2084."""
    root = values ** (32 / 2523)
    share = (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return share * 10_000 / DIFFUSE_WHITE_NITS


def hlg_to_light(values: np.ndarray) -> np.ndarray:
    """ITU-R BT.2100 on a display of 1,000 nits, with the system gamma applied to each channel."""
    scene = np.where(
        values <= 0.5, values**2 / 3, (np.exp((values - 0.55991073) / 0.17883277) + 0.28466892) / 12
    )
    return scene**1.2 * 1000 / DIFFUSE_WHITE_NITS


HDR_CURVES: dict[int, Curve] = {PQ: pq_to_light, HLG: hlg_to_light}


def tone_mapped(light: np.ndarray, peak: float) -> np.ndarray:
    """Light from 0 to `peak`, brought into [0, 1]. Above the knee it follows Reinhard's extended curve."""
    if peak <= 1:
        return light.clip(0, 1)
    excess, top = (light.clip(KNEE, peak) - KNEE) / (1 - KNEE), (peak - KNEE) / (1 - KNEE)
    return np.minimum(light, KNEE) + (1 - KNEE) * excess * (1 + excess / top**2) / (1 + excess)
