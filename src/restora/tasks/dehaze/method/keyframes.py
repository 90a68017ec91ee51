"""A look that is steady in time: keyframes' maps are carried along the optical flow, averaged and interpolated."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, median_filter
from torch.nn import functional as F

from restora.tasks.dehaze.method.frame import HazePlan, level_for

# These were set by hand.
KEYFRAME_S = 0.5  # The time between the frames that the network sees.
MEMORY_S = 0.8  # The time constant of the maps' moving average.
VOTING_KEYFRAMES = 7  # The need is the median over this many, so that one misjudged frame changes nothing.
MAX_FLICKER = 2 / 255
PROXY_SIDE, MAP_SIDE = 128, 64
MISMATCH = 0.06  # A difference in grey, after following the flow, at which an area counts as new.


class Keyframe(NamedTuple):
    number: int
    time: float
    proxy: np.ndarray  # (PROXY_SIDE, PROXY_SIDE) uint8, grey and upright.
    maps: np.ndarray  # (13, MAP_SIDE, MAP_SIDE) float16
    mean: np.ndarray  # (3,)
    white: float  # The level that was white to the network. In HDR it can be above 1.


def proxy_of(grey: np.ndarray, white: float) -> np.ndarray:
    step = max(min(grey.shape) // (2 * PROXY_SIDE), 1)
    small = cv2.resize(grey[::step, ::step], (2 * PROXY_SIDE, 2 * PROXY_SIDE))
    return cv2.convertScaleAbs(
        cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), alpha=255 / white
    )


def is_cut(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two proxies differ by much of their contrast, even after their motion is undone."""
    first, second = (_at_map_size(proxy) for proxy in (before, after))
    limit = 0.01 + 0.3 * min(first.std(), second.std())
    if np.abs(first - second).mean() < limit:
        return False
    moved, _ = _follow(first[None], before, after)
    return bool(np.abs(moved[0] - second).mean() > limit)


def steady_white(own: float, time: float, last: Keyframe | None) -> float:
    """The frame's `own` white, averaged with that of the `last` keyframe of its shot."""
    return own + _share_kept(last, time) * (last.white - own) if last else own


def keyframe_of(
    number: int, time: float, proxy: np.ndarray, plan: HazePlan, white: float, last: Keyframe | None
) -> Keyframe:
    """The frame's own `plan`, averaged with the `last` keyframe of its shot."""
    maps = F.adaptive_avg_pool2d(plan.maps, MAP_SIDE)[0].cpu().numpy()
    mean = plan.mean.flatten().cpu().numpy()
    if last:
        kept = _share_kept(last, time)
        earlier, trust = _follow(last.maps, last.proxy, proxy)
        maps, mean = maps + kept * trust * (earlier - maps), mean + kept * (last.mean - mean)
    return Keyframe(number, time, proxy, maps.astype(np.float16), mean, white)


def between(
    first: Keyframe, second: Keyframe, number: int, proxy: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The maps, the mean colour and the white for a frame from `first` up to `second`."""
    if number == first.number:
        return first.maps.astype(np.float32), first.mean, first.white
    share = (number - first.number) / (second.number - first.number)
    (earlier, old_trust), (later, new_trust) = (
        _follow(key.maps, key.proxy, proxy) for key in (first, second)
    )
    old, new = (1 - share) * (old_trust + 0.05), share * (new_trust + 0.05)
    maps = earlier + new / (old + new) * (later - earlier)
    mean = first.mean + share * (second.mean - first.mean)
    return maps, mean, first.white + share * (second.white - first.white)


def steady_levels(scores: np.ndarray, starts_shot: np.ndarray) -> np.ndarray:
    """Each keyframe's share of the full correction, from their haze scores. It changes slowly within a shot."""
    shots = np.split(scores.astype(float), np.flatnonzero(starts_shot)[1:])
    levels = ([level_for(x) for x in median_filter(shot, VOTING_KEYFRAMES, mode="mirror")] for shot in shots)
    return np.concatenate([gaussian_filter1d(shot, 2, mode="nearest") for shot in levels])


def flicker_of(means: np.ndarray, shot_starts: np.ndarray) -> np.ndarray:
    """How far each frame's mean levels stray from its neighbours', as compression and auto-exposure make them."""
    shots = np.split(means, shot_starts[1:].astype(int))
    smooth = np.concatenate([gaussian_filter1d(shot, 2, axis=0, mode="nearest") for shot in shots])
    return (means - smooth).clip(-MAX_FLICKER, MAX_FLICKER)


def _share_kept(last: Keyframe, time: float) -> float:
    return float(np.exp(-abs(time - last.time) / MEMORY_S))


def _follow(maps: np.ndarray, source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move `maps` from the proxy `source` to `target`. Also return how far each place can be trusted, 0 to 1."""
    # Haze leaves little contrast to follow.
    pair = cv2.normalize(np.vstack([target, source]), None, 0, 255, cv2.NORM_MINMAX)
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(1)
    flow = cv2.resize(finder.calc(*np.vsplit(pair, 2), None), (MAP_SIDE, MAP_SIDE))  # type: ignore[call-overload]
    centres = (np.arange(MAP_SIDE, dtype=np.float32) + 0.5) * (2 / MAP_SIDE) - 1
    grid = np.dstack(np.meshgrid(centres, centres)) + cv2.GaussianBlur(flow, (0, 0), 1.5) * (2 / PROXY_SIDE)
    layers = torch.from_numpy(np.concatenate([maps, _at_map_size(source)[None]], dtype=np.float32))
    moved = F.grid_sample(layers[None], torch.from_numpy(grid)[None], "bilinear", "border", False)[0].numpy()
    trust = np.exp(-(((moved[-1] - _at_map_size(target)) / MISMATCH) ** 2)) * (np.abs(grid).max(2) <= 1)
    return moved[:-1], cv2.GaussianBlur(trust, (0, 0), 2)


def _at_map_size(proxy: np.ndarray) -> np.ndarray:
    return cv2.resize(proxy, (MAP_SIDE, MAP_SIDE), interpolation=cv2.INTER_AREA) / np.float32(255)
