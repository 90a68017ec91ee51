"""Mesh motion from a gyro log, once the log has been matched to the motion in the picture."""

from dataclasses import dataclass, replace
from itertools import permutations, product

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

from restora.compute.gyro import integrate_rates
from restora.heartbeat import heartbeat
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.mesh_motion import MeshMotion, trusted_mean

# A log is matched to the picture only if this many frames were tracked. This value and the next were set by
# hand and not calibrated on held-out data.
MIN_TRACKED = 20
MIN_FIT = 0.6  # A log is used only if it explains this share of the picture's shake.
FIT_FRAMES = 900
OFFSETS_PER_FRAME = 4  # Offsets tried for each frame's duration.
# The sigma, in frames, of the high-pass filter. Slower motion may be parallax or the gyro's bias, not rotation.
SHAKE_FRAMES = 5.0
AXIS_MAPPINGS = [
    np.eye(3)[list(order)] * np.array(signs)[:, None]
    for order in permutations(range(3))
    for signs in product((1, -1), repeat=3)
]


@dataclass(frozen=True)
class GyroSync:
    axes: np.ndarray  # (3, 3): from the log's rates to the camera's.
    offset_s: float  # Added to a frame's time, this gives the log's time of its middle row.
    readout: np.ndarray  # (2,): seconds from the left edge to the right, and from the top to the bottom.
    gains: np.ndarray  # (3,): the focal length, 1 and its inverse, each times the log's unit in radians.
    fit: float = 0.0  # The share of the picture's shake that it explains.


class GyroMeshMotion:
    def __init__(self, times: np.ndarray, rates: np.ndarray, mesh: Mesh) -> None:
        self.times, self.mesh = times, mesh
        self.angles = integrate_rates(times, rates, times)

    def match(self, frame_times: np.ndarray, measured: MeshMotion, readout_axis: np.ndarray) -> GyroSync:
        """Find the clock offset and the axes that fit best.

        The shutter rolls along the unit vector `readout_axis`.
        """
        seen = _shake(measured.motion[:, ::2, ::2], measured.trust)
        # The tracked stretch with the most shake is the most informative.
        shakiness = np.convolve(
            np.sqrt(np.abs(seen).mean((1, 2, 3))), np.ones(min(FIT_FRAMES, len(seen))), "valid"
        )
        first = int(shakiness.argmax())
        seen, trust = (x[first : first + FIT_FRAMES] for x in (seen, measured.trust))
        frame_times = frame_times[first : first + FIT_FRAMES + 1]
        period = float(np.median(np.diff(frame_times)))
        offset, axes = self._search(frame_times, seen)

        # Vertices are weighted by their tracks' support. Frames are normalized, so that violent ones do not
        # dominate.
        support = measured.evidence[first : first + FIT_FRAMES, ::2, ::2, :1]
        calmness = trust / (np.abs(seen).mean((1, 2, 3)) + np.abs(seen).mean() + 1e-6)
        weights = np.broadcast_to(calmness[:, None, None, None] * support / (support + 4), seen.shape).ravel()

        def fitted(change: np.ndarray, axes: np.ndarray) -> GyroSync:
            sync = GyroSync(
                axes,
                offset + change[0] * period,
                np.clip(change[1], -1, 1) * period * readout_axis,
                np.ones(3),
            )
            terms = _shake(self._terms(frame_times[:-1], frame_times[1:], sync, 2), trust).reshape(-1, 3)
            scales = np.array([1, 1 / 500, 1 / 500**2])
            gains = (
                np.linalg.lstsq(terms * scales * weights[:, None], seen.ravel() * weights, 1e-6)[0] * scales
            )
            missed = np.square((terms @ gains - seen.ravel()) * weights).sum() / (
                np.square(seen.ravel() * weights).sum() + 1e-12
            )
            return replace(sync, gains=gains, fit=float(1 - missed) if gains[0] > 0 else 0.0)

        options = {
            "initial_simplex": [[0, 0.3], [0.3, 0.3], [0, 0.8]],
            "xatol": 0.01,
            "fatol": 1e-4,
            "maxfev": 60,
        }
        return fitted(
            minimize(lambda x: -fitted(x, axes).fit, [0, 0.3], method="Nelder-Mead", options=options).x, axes
        )

    def fill(self, frame_times: np.ndarray, measured: MeshMotion, sync: GyroSync) -> tuple[MeshMotion, int]:
        """`measured`, with the log's motion where tracking failed, and the number of frames that took it."""
        middles = frame_times + sync.offset_s
        needed = np.where(
            (middles[:-1] >= self.times[0]) & (middles[1:] <= self.times[-1]), 1 - measured.trust, 0
        )
        if not needed.any():
            return measured, 0
        turning = self.between(frame_times[:-1], frame_times[1:], sync)
        # Motion that a gyro cannot sense, such as walking, is interpolated from the tracked frames nearby.
        unsensed = trusted_mean(measured.motion - turning, measured.trust[:, None, None, None], 8)
        motion = measured.motion + needed[:, None, None, None] * (turning + unsensed - measured.motion)
        evidence = np.where(
            needed[:, None, None, None] > 0.5, np.array([6, 0.1], np.float32), measured.evidence
        )
        filled = MeshMotion(motion.astype(np.float32), evidence, (measured.trust + needed).astype(np.float32))
        return filled, int((needed > 0.5).sum())

    def between(self, starts: np.ndarray, ends: np.ndarray, sync: GyroSync) -> np.ndarray:
        """The mesh's motion, (T, rows, columns, 2), from each of `starts` to its end."""
        parts = (slice(at, at + FIT_FRAMES) for at in range(0, len(starts), FIT_FRAMES))
        return np.concatenate(
            [(self._terms(starts[x], ends[x], sync, 1) @ sync.gains).astype(np.float32) for x in parts]
        )

    def _angles_at(self, times: np.ndarray) -> np.ndarray:
        return np.stack([np.interp(times, self.times, angle) for angle in self.angles.T], -1)

    def _terms(self, starts: np.ndarray, ends: np.ndarray, sync: GyroSync, stride: int) -> np.ndarray:
        """The flow of a turning camera, (T, rows, columns, 2, 3), in the three parts that `GyroSync.gains` weigh."""
        heartbeat()
        vertices = self.mesh.vertices[::stride, ::stride]
        delays = sync.offset_s + vertices / (2 * self.mesh.half) @ sync.readout
        first, last = (self._angles_at(times[:, None, None] + delays) for times in (starts, ends))
        pitch, yaw, roll = np.moveaxis((last - first) @ sync.axes.T, -1, 0)
        x, y = np.moveaxis(vertices, -1, 0)
        keystone = y * pitch - x * yaw
        return np.stack(
            [np.stack([-yaw, y * roll, x * keystone], -1), np.stack([pitch, -x * roll, y * keystone], -1)], -2
        )

    def _search(self, frame_times: np.ndarray, seen: np.ndarray) -> tuple[float, np.ndarray]:
        """The offset and axes at which the log correlates best with the picture's pitch, yaw and roll."""
        x, y = np.moveaxis(self.mesh.vertices[::2, ::2], -1, 0)
        roll = (y * seen[..., 0] - x * seen[..., 1]).mean((1, 2)) / (x * x + y * y).mean() * 500
        picture = np.stack([seen[..., 1].mean((1, 2)), -seen[..., 0].mean((1, 2)), roll], 1)
        period = float(np.median(np.diff(frame_times)))
        step = max(
            period / OFFSETS_PER_FRAME,
            (self.times[-1] - self.times[0]) / 4e6,
            (frame_times[-1] - frame_times[0]) / 1e5,
        )
        ticks = np.arange(frame_times[0], frame_times[-1], step)
        middles = (frame_times[1:] + frame_times[:-1]) / 2
        picture = np.stack([np.interp(ticks, middles, axis / np.diff(frame_times)) for axis in picture.T])
        log_ticks = np.arange(self.times[0], self.times[-1] + step, step)
        sensed = (self._angles_at(log_ticks + period / 2) - self._angles_at(log_ticks - period / 2)).T
        sensed -= gaussian_filter1d(sensed, SHAKE_FRAMES * period / step)
        products = _correlate(sensed[None], picture[:, None])
        energy = _correlate(np.square(sensed).sum(0), np.ones(len(ticks)))
        products /= np.sqrt(np.maximum(energy, 0) + 1e-3 * energy.max() + 1e-20)

        best = (-np.inf, 0, AXIS_MAPPINGS[0])
        for order in AXIS_MAPPINGS:
            heartbeat()
            prior = 1 if np.linalg.det(order) > 0 else 0.97  # Few logs are mirrored.
            scores = prior * np.tensordot(order, products, 2)
            if scores.max() > best[0]:
                best = (scores.max(), int(scores.argmax()), order)
        return float(log_ticks[0] + (best[1] - len(ticks) + 1) * step - ticks[0]), best[2]


def _shake(motion: np.ndarray, trust: np.ndarray) -> np.ndarray:
    trust = trust.reshape(-1, *[1] * (motion.ndim - 1))
    return (motion - trusted_mean(motion, trust, SHAKE_FRAMES, 1e-6)) * trust


def _correlate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The full cross-correlation along the last axis. Importing `scipy.signal` for it would delay each start."""
    length = first.shape[-1] + second.shape[-1] - 1
    padded = next_fast_len(length, real=True)
    return irfft(rfft(first, padded) * rfft(second[..., ::-1], padded), padded)[..., :length]
