"""The power spectra of the same pieces of a scene in two consecutive frames.

The scene's own spectrum cancels in their ratio, which leaves the ratio of the two blurs. Sizes are in a proxy's
pixels.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from restora.tasks.stabilize.method.mesh import Mesh

WINDOW = 96  # A proxy's shorter side is at least this.
STRIDE = 2  # Every second inner vertex of the mesh has a window.
RING_EDGES = np.array([1.4, 3.1, 4.5, 6.4, 9, 12.5, 17, 23, 31]) / WINDOW  # In cycles a pixel.
SECTORS = 20
# A window counts more as its coarse content in the two frames goes from the first correlation to the second.
UNLIKE, ALIKE = 0.7, 0.93


class PairSpectra(NamedTuple):
    """Of one pair of frames or, with a leading axis, of several."""

    powers: np.ndarray  # (2, windows, bins): those of the earlier and the later frame, in levels squared.
    weights: np.ndarray  # (windows,): 0 where the two show different things.


class Bins(NamedTuple):
    pooling: np.ndarray  # (frequencies, bins)
    moments: np.ndarray  # (3, bins): the means of fx², 2 fx fy and fy².
    counts: np.ndarray  # (bins,)


def at_windows(fields: np.ndarray) -> np.ndarray:
    """Fields on the mesh, (..., rows, columns, C), as (..., windows, C)."""
    inner = fields[..., 1::STRIDE, 1::STRIDE, :]
    return inner.reshape(*fields.shape[:-3], inner.shape[-3] * inner.shape[-2], fields.shape[-1])


def pair_spectra(
    earlier: np.ndarray, later: np.ndarray, motion: np.ndarray, mesh: Mesh, fixed: np.ndarray | None = None
) -> PairSpectra:
    """Windows are matched by whole pixels, since interpolation would blur them.

    Args:
        motion: (rows, columns, 2), from the earlier proxy to the later.
        fixed: Nonzero where the proxy shows the screen and not the scene.
    """
    room = np.array([mesh.width, mesh.height]) - WINDOW
    moves = at_windows(motion).round().astype(int).clip(-room, room)
    corners = (at_windows(mesh.vertices) + room / 2).round().astype(int)
    corners = corners.clip(np.maximum(-moves, 0), room - np.maximum(moves, 0))
    pieces = np.stack([_cut(earlier, corners), _cut(later, corners + moves)])
    taper = _taper()
    # A camera blurs light. Dividing by its mean undoes auto-exposure, and the last factor leads back to levels.
    light = np.square(pieces) + 1
    means = np.tensordot(light, taper / taper.sum(), 2)[..., None, None]
    pieces = (light / means - 1) * np.sqrt(means.mean(0)) / 2
    spectra = fft.rfft2(pieces * taper, norm="ortho").reshape(2, len(moves), -1)
    powers = (spectra.real**2 + spectra.imag**2) @ bins().pooling / np.square(taper).mean()

    first, second = spectra[..., _coarse()]
    energies = np.square(np.abs([first, second])).sum(-1)
    correlation = (first * second.conj()).real.sum(-1) / np.sqrt(energies.prod(0) + 1e-6)
    weights = np.clip((correlation - UNLIKE) / (ALIKE - UNLIKE), 0, 1)
    if fixed is not None:
        weights *= np.tensordot(_cut(fixed > 0, corners), taper / taper.sum(), 2) < 0.01
    return PairSpectra(powers.astype(np.float32), weights.astype(np.float32))


def coarse_motion(earlier: np.ndarray, later: np.ndarray, mesh: Mesh) -> np.ndarray:
    """The mesh's motion by dense flow, for a pair that is too smeared to have features to track."""
    small = [cv2.pyrDown(proxy) for proxy in (earlier, later)]
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(small[0], small[1], None)  # type: ignore[call-overload]
    rows, columns = mesh.shape
    cells = cv2.resize(2 * flow, (columns - 1, rows - 1), interpolation=cv2.INTER_AREA)
    cells = np.pad(cv2.medianBlur(cells[..., [0, 1, 1]], 3)[..., :2], ((1, 1), (1, 1), (0, 0)), "edge")
    return (cells[1:, 1:] + cells[1:, :-1] + cells[:-1, 1:] + cells[:-1, :-1]) / 4


@cache
def bins() -> Bins:
    """Sectors of rings. The inner rings have fewer frequencies than sectors."""
    x, y = _frequencies()
    ring = np.digitize(np.hypot(x, y), RING_EDGES)
    sector = np.rint(np.arctan2(y, x) / np.pi * SECTORS).astype(int) % SECTORS
    labels = np.where((ring > 0) & (ring < len(RING_EDGES)), ring * SECTORS + sector, -1)
    members = labels[:, None] == np.unique(labels)[1:]
    pooling = members / members.sum(0)
    moments = np.stack([x * x, 2 * x * y, y * y]) @ pooling
    return Bins(*(part.astype(np.float32) for part in (pooling, moments, members.sum(0))))


def _cut(proxy: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return np.array([proxy[y : y + WINDOW, x : x + WINDOW] for x, y in corners.tolist()], np.float32)


def _frequencies() -> tuple[np.ndarray, np.ndarray]:
    x, y = np.meshgrid(fft.rfftfreq(WINDOW), fft.fftfreq(WINDOW))
    return x.ravel(), y.ravel()


@cache
def _coarse() -> np.ndarray:
    return np.flatnonzero(np.hypot(*_frequencies()) < 3.2 / WINDOW)


@cache
def _taper() -> np.ndarray:
    side = np.sin(np.pi * (np.arange(WINDOW, dtype=np.float32) + 0.5) / WINDOW) ** 2
    return side[:, None] * side
