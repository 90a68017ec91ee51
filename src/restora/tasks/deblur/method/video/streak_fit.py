"""Fitting each frame's streaks to the spectra of a shot, from those that its tracked path predicts.

The path alone is not enough: it misses a jolt between two frames, and whatever a stabilizer has taken out.
Sizes are in a proxy's pixels, and the constants were tuned on clips from `benchmarks.shaken_clips`.
"""

from itertools import product

import numpy as np
from scipy.linalg import solveh_banded

from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.video.spectra import PairSpectra, at_windows, bins
from restora.tasks.stabilize.method.mesh import PROXY_SIDE, Mesh

SHUTTERS = np.linspace(0, 1, 11)  # The shares of a frame's time that are tried.
NOISE = 150.0  # In levels squared. Fainter detail is at the encoder's mercy.
# The share of the power that survives any blur, through leakage and the encoder's prediction.
UNBLURRED = 0.06
ROUNDS = 9  # From each start.
# The fit has no slope where a streak has no length, or lies across the true one. So short streaks start from
# each of these in turn, with a prior that has this share of its weight at first.
STARTS_PX, LOOSE = np.array([[1.2, 1.6], [1.6, -1.2]]), 1 / 16
OUTLIER = 0.5  # A larger error in the log of a ratio counts for ever less.
DATA_WEIGHT = 0.3
# The likely error of a streak from the path: in pixels, and as shares of the speed and of the acceleration.
ERROR_PX, SPEED_ERROR, ACCELERATION_ERROR = 0.25, 0.04, 0.1
SOFTNESS_ERROR = 1.0  # Of the blur that has no direction, as a streak's length squared.
UNKNOWNS = 8  # For each frame: seven for its streaks, and its softness.


class ShotSpectra:
    """The spectra of a shot's T - 1 pairs, as a test of the streaks, (T, windows, 2), of its frames."""

    def __init__(self, pairs: PairSpectra) -> None:
        earlier, later = pairs.powers[:, 0], pairs.powers[:, 1]
        self.total, self.ratios = earlier + later, np.log((earlier + NOISE) / (later + NOISE))
        self.weights = pairs.weights[..., None] * np.sqrt(bins().counts)

    def misfit(self, streaks: np.ndarray, bends: np.ndarray) -> float:
        heartbeat()
        errors = self.errors(streaks, bends, np.zeros(len(streaks), np.float32))[0]
        return float((self.weights * np.log1p(np.square(errors / OUTLIER))).sum())

    def errors(
        self, streaks: np.ndarray, bends: np.ndarray, softness: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The measured log ratios less those predicted, and the prediction's slopes in each frame's `cycles`."""
        moments = bins().moments
        # Squared, along a streak. A bend spreads light as far as a streak whose square is a fifteenth of its own.
        cycles = (_squares(streaks) + _squares(bends) / 15) @ moments
        # The square of a sinc, with its side lobes averaged.
        lobe = np.exp(-np.minimum(cycles * (3.29 + 1.6 * cycles), 30))
        cubed = 1 + cycles * cycles * cycles
        kept = UNBLURRED + lobe + 0.05 * cycles * cycles / cubed
        slopes = 0.05 * cycles * (3 - cubed) / cubed / cubed - lobe * (3.29 + 3.2 * cycles)
        soft = np.exp(-3.29 * softness[:, None, None].astype(np.float32) * (moments[0] + moments[2]))
        kept, slopes = kept * soft, slopes * soft
        scene = self.total / (kept[:-1] + kept[1:])
        earlier, later = scene * kept[:-1] + NOISE, scene * kept[1:] + NOISE
        # The scene's power follows from the blurs, so it changes with them.
        common = scene * (1 / earlier + 1 / later) / (kept[:-1] + kept[1:])
        by_cycles = [common * kept[1:] * slopes[:-1], -common * kept[:-1] * slopes[1:]]
        return self.ratios - np.log(earlier / later), [*by_cycles, -3.29 * common * kept[1:] * kept[:-1]]


def shutter_misfits(spectra: ShotSpectra, velocities: np.ndarray, accelerations: np.ndarray) -> np.ndarray:
    """The misfit of each of `SHUTTERS`, with velocities, (T, rows, columns, 2), in pixels a frame."""
    streaks, bends = at_windows(velocities), at_windows(accelerations) / 2
    return np.array([spectra.misfit(share * streaks, share**2 * bends) for share in SHUTTERS.tolist()])


def best_shutter(misfits: np.ndarray) -> float:
    """The shortest that fits about as well as any. A still camera or an even pan shows no shutter."""
    fine = np.linspace(0, 1, 101)
    best = int(np.clip(misfits.argmin(), 1, len(SHUTTERS) - 2))
    near = slice(best - 1, best + 2)
    if misfits.min() > 0.99 * misfits[0] - 1e-6:
        return 0.0
    curve = np.polyval(np.polyfit(SHUTTERS[near], misfits[near], 2), fine)
    return float(fine[np.where(np.abs(fine - SHUTTERS[best]) <= 0.1001, curve, np.inf).argmin()])


def fit_streaks(
    spectra: ShotSpectra, velocities: np.ndarray, accelerations: np.ndarray, shutter: float, mesh: Mesh
) -> np.ndarray:
    """Each vertex's streak, (T, rows, columns, 2), by damped Gauss-Newton steps."""
    speed, change = (np.linalg.norm(x, axis=-1).mean((1, 2)) for x in (velocities, accelerations))
    change[[0, -1]] = np.maximum(change[[0, -1]], speed[[0, -1]])  # The path is unknown beyond its ends.
    likely_px = ERROR_PX + max(shutter, 0.3) * (SPEED_ERROR * speed + ACCELERATION_ERROR * change)
    basis = _basis(velocities / (speed[:, None, None, None] + 1), mesh) * likely_px[:, None, None, None, None]
    start = shutter * velocities
    local_basis = at_windows(basis.reshape(*basis.shape[:3], -1)).reshape(len(basis), -1, 2, UNKNOWNS - 1)
    local_start, unknowns = at_windows(start), np.zeros((len(start), UNKNOWNS))
    bends = shutter**2 / 2 * at_windows(accelerations)
    for start_px, done in product(STARTS_PX, range(ROUNDS)):
        heartbeat()
        if not done:
            lengths = np.linalg.norm(local_start + _offsets(local_basis, unknowns), axis=-1).mean(1)
            unknowns[:, :2] += start_px * (np.maximum(1 - lengths / 2, 0) / likely_px)[:, None]
        streaks = local_start + _offsets(local_basis, unknowns)
        step = _step(spectra, streaks, bends, local_basis, unknowns, min(LOOSE * 2**done, 1))
        limit = 1.5 + 0.4 * np.linalg.norm(streaks, axis=-1).mean(1)
        unknowns += (
            step * (limit / np.maximum(np.abs(_offsets(local_basis, step)).max((1, 2)), limit))[:, None]
        )
    return (start + _offsets(basis, unknowns)).astype(np.float32)


def _offsets(basis: np.ndarray, unknowns: np.ndarray) -> np.ndarray:
    return np.einsum("t...k,tk->t...", basis, unknowns[:, :-1])


def _squares(vectors: np.ndarray) -> np.ndarray:
    x, y = np.moveaxis(vectors.astype(np.float32), -1, 0)
    return np.stack([x * x, x * y, y * y], -1)


def _basis(directions: np.ndarray, mesh: Mesh) -> np.ndarray:
    """(T, rows, columns, 2, 7): a shift, its change along a rolling shutter either way, and the path's own."""
    x, y = np.moveaxis(mesh.vertices / (PROXY_SIDE / 2), -1, 0)
    fields = [
        np.stack([term, 0 * term][::order], -1) for term in (1 + 0 * x, 0.5 * x, y) for order in (1, -1)
    ]
    fixed = np.broadcast_to(np.stack(fields, -1), (*directions.shape, len(fields)))
    return np.concatenate([fixed, directions[..., None]], -1)


def _step(
    spectra: ShotSpectra,
    streaks: np.ndarray,
    bends: np.ndarray,
    basis: np.ndarray,
    unknowns: np.ndarray,
    hold: float,
) -> np.ndarray:
    """A pair ties only its two frames, so the normal equations are banded."""
    errors, slopes = spectra.errors(streaks, bends, SOFTNESS_ERROR * unknowns[:, -1].clip(-4, 8))
    weights = DATA_WEIGHT * spectra.weights / (1 + np.square(errors / OUTLIER)) ** 0.6
    (xx, xy, yy), (x, y) = bins().moments, np.moveaxis(streaks[..., None].astype(np.float32), 2, 0)
    by_streak = np.stack([2 * xx * x + xy * y, xy * x + 2 * yy * y], 2)
    by_softness = (SOFTNESS_ERROR * slopes[2] * (xx + yy))[:, :, None]
    # In each window: the streak and the softness of the earlier frame, and those of the later one.
    local = np.concatenate(
        [
            slopes[0][:, :, None] * by_streak[:-1],
            by_softness,
            slopes[1][:, :, None] * by_streak[1:],
            -by_softness,
        ],
        2,
    )
    spread = np.zeros((*local.shape[:3], 2 * UNKNOWNS))
    spread[..., :2, : UNKNOWNS - 1], spread[..., 3:5, UNKNOWNS:-1] = basis[:-1], basis[1:]
    spread[..., 2, UNKNOWNS - 1] = spread[..., 5, -1] = 1
    weighted = local * weights[:, :, None]
    blocks = (spread.swapaxes(2, 3) @ (weighted @ local.swapaxes(2, 3)) @ spread).sum(1)
    pulls = (spread.swapaxes(2, 3) @ (weighted @ errors[..., None])).sum(1)[..., 0]

    # The prior has heavy tails: most frames follow the path, and a jolt does not at all.
    prior = np.ones_like(unknowns)
    prior[:, :-1] = hold / (1 + np.square(unknowns[:, :-1]).sum(1, keepdims=True) / 8)
    bands, rhs = np.zeros((2 * UNKNOWNS, *unknowns.shape)), -prior * unknowns
    bands[0] = 1.1 * prior
    for column in range(2 * UNKNOWNS):
        frames = slice(1, None) if column >= UNKNOWNS else slice(-1)
        bands[: 2 * UNKNOWNS - column, frames, column % UNKNOWNS] += blocks[:, column:, column].T
        rhs[frames, column % UNKNOWNS] += pulls[:, column]
    return solveh_banded(bands.reshape(len(bands), -1), rhs.ravel(), lower=True).reshape(unknowns.shape)
