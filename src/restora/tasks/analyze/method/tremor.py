"""How much of a camera's motion is shake, as opposed to a move that was meant."""

import numpy as np
from scipy.ndimage import median_filter

from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.mesh_motion import MeshMotion
from restora.tasks.stabilize.method.path import usual_step
from restora.tasks.stabilize.method.plan import as_modes, fill_gaps

MEANT_S = 0.7  # A move that goes one way for half of this time is taken to be meant.
MIN_PAIRS = 3


def tremor_px_s(mesh: Mesh, measured: MeshMotion, times: np.ndarray) -> float:
    """The RMS speed of the shake in one shot, in a proxy's pixels a second.

    The meant motion is the running median of the velocity. Unlike a mean, that follows a pan exactly as it
    starts, speeds up and stops, however abruptly.
    """
    if np.count_nonzero(measured.trust >= 0.5) < MIN_PAIRS:
        return 0.0
    step = usual_step(times)
    moves = as_modes(mesh, fill_gaps(measured), 1)[:, :4]  # The shifts, the turn and the zoom.
    # Counting whole steps allows for dropped frames, without taking rounded timestamps for changes of speed.
    velocity = moves / (step * np.maximum(np.round(np.diff(times) / step), 1))[:, None]
    meant = median_filter(velocity, 2 * round(MEANT_S / step / 2) + 1, mode="nearest", axes=0)
    return float(np.sqrt(np.square(velocity - meant).sum(1).mean()))
