"""Whether a shot's plan makes it steadier. If not, the shot is left as it is."""

import numpy as np

from restora.tasks.stabilize.method.mesh_motion import MeshMotion
from restora.tasks.stabilize.method.plan import CHUNK, Shot, fill_gaps
from restora.tasks.stabilize.method.render import render
from restora.tasks.stabilize.method.screen import Screen

# Why a shot may be left, by code. For a clip with several reasons, the first is given.
REASONS = {
    "nothing_asked": "With smoothness or max_crop at 0, nothing may move.",
    "no_gain": "The result would not have been steadier than the input.",
    "graphics": "What moves is a graphic on a still background, and not the camera.",
    "steady": "The camera is steady already.",
    "untracked": "The picture has too little detail to measure the camera's motion.",
    "too_short": "The clip has too few frames to smooth.",
}
# The sizes are in a proxy's pixels. All these were set by hand.
NOISE_PX = 0.03  # Twice the jitter that is measured in shots from a tripod.
# A plan is tried on real frames if less of the picture than this was tracked, or if it leaves more jitter.
SURE_COVERAGE, SURE_JITTER_LEFT = 0.75, 0.5
TRIED_JITTER_LEFT = 0.9  # It must then leave no more than this.
# In an animation, this share of the pixels keeps its exact value while the rest moves.
MIN_FROZEN_SHARE = 0.6
MOVING_PX = 1.0  # In slower frames, compression can freeze a real scene's pixels too.
TREMBLING_PX = 0.3


class FrozenShare:
    """Notes the share of the pixels, outside `ignored`, that keep their value from each proxy to the next."""

    def __init__(self, ignored: np.ndarray | None) -> None:
        self.counted = np.s_[:] if ignored is None else ~ignored[::4, ::4]
        self.shares: list[float] = []

    def add(self, earlier: np.ndarray, later: np.ndarray) -> None:
        same = (earlier[::4, ::4] == later[::4, ::4])[self.counted]
        self.shares.append(np.count_nonzero(same) / max(same.size, 1))


def judge(screen: Screen, shot: Shot, measured: MeshMotion, frozen: np.ndarray) -> str:
    """Return "good", "doubtful" or one of the `REASONS`, from the tracked motion and each pair's `FrozenShare`."""
    if _is_animation(shot.before, frozen):
        return "graphics"
    mesh, motion = screen.mesh, fill_gaps(measured)
    coverage = float((measured.evidence[..., 0] > 1).mean())
    left = np.concatenate(
        [
            mesh.motion_after(motion[at : at + CHUNK], shot.warps[at : at + CHUNK + 1], shot.zoom) / shot.zoom
            for at in range(0, len(motion), CHUNK)
        ]
    )
    before, after = (float(np.sqrt(np.square(np.diff(x, axis=0)).sum(3).mean())) for x in (motion, left))
    if after > before + NOISE_PX:
        return "no_gain"
    return "good" if coverage > SURE_COVERAGE and after < SURE_JITTER_LEFT * before else "doubtful"


def is_steadier(before: float, after: float) -> bool:
    """From the jitter of real frames. Slow sway has next to none, and only must not gain any."""
    return after < max(TRIED_JITTER_LEFT * before, min(before, 4 * NOISE_PX) + NOISE_PX)


def warped_proxy(
    screen: Screen, number: int, luma: np.ndarray, warp: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A frame's proxy after its warp, and its pixels that then do not show the scene."""
    proxy, fixed = screen.proxy(luma), screen.fixed_at(number)
    hidden = np.zeros_like(proxy) if fixed is None else fixed * np.uint8(100)
    hidden[[0, -1]] = hidden[:, [0, -1]] = 255  # The warp repeats the edges.
    proxy, hidden = (render([plane], warp / screen.mesh.half, [plane.shape])[0] for plane in (proxy, hidden))
    return proxy, (hidden > 50).view(np.uint8)


def _is_animation(moves: np.ndarray, frozen: np.ndarray) -> bool:
    """Whether something glides over a frozen background. The moon in a black sky trembles all the time instead."""
    speed = np.linalg.norm(moves[:, :4], axis=1)
    moving = speed > MOVING_PX
    if not moving.any() or np.median(frozen[moving]) < MIN_FROZEN_SHARE:
        return False
    jerk = np.linalg.norm(np.diff(moves[:, :2], 2, axis=0), axis=1)
    return not ((speed > TREMBLING_PX).mean() > 0.7 and np.median(jerk) > 0.5 * np.median(speed))
