"""The scale, turn and shift between two pictures of one scene that differ in focus.

Each block of the picture explains the difference by its own shift, blur, gain and offset. A robust
fit to the shifts then gives the motion, so that neither defocus nor a few wrong blocks can steer it.
"""

from dataclasses import dataclass

import cv2
import numpy as np

COARSEST = 40  # The longer side, at least, of the pyramid's top.
SMALLEST = 16  # The shorter side below which nothing can be measured.
BLANK = 0.004  # Contrast, as a share of the mean level, below which a picture shows nothing.
CLEAR_MOTION = 0.6  # The motion must be at least this large beside the blocks' disagreement.


@dataclass(frozen=True)
class Link:
    matrix: np.ndarray  # (3, 3): from the fixed picture's pixels to the moving one's.
    likeness: float  # Up to 1; near 0 for different scenes.


def register(fixed: np.ndarray, moving: np.ndarray, clean: np.ndarray) -> Link:
    """All three are (H, W). Pixels where `clean` is 0 have no say, in either picture."""
    if min(fixed.shape) < SMALLEST:
        return Link(np.eye(3), 1.0)
    pyramid = [
        np.dstack([*(cv2.GaussianBlur(x / (x.mean() + 1e-6), (0, 0), 1) for x in (fixed, moving)), clean])
    ]
    while max(pyramid[-1].shape[:2]) >= 2 * COARSEST and min(pyramid[-1].shape[:2]) >= 2 * SMALLEST:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    if all(_band(x).std() < BLANK for level in pyramid[-3:] for x in cv2.split(level)[:2]):
        return Link(np.eye(3), 1.0)

    # Small motion is found from rest; large motion, from the peak of the phase correlation.
    rough = max(len(pyramid) - 3, 0)
    first, second, _ = cv2.split(pyramid[rough])
    shift, _ = cv2.phaseCorrelate(first, second, cv2.createHanningWindow(first.shape[::-1], cv2.CV_32F))
    starts = [np.eye(3)]
    if np.linalg.norm(shift) > 3:
        starts.append(_rescale(np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]]), 2**rough))
    found = [_descend(pyramid, range(len(pyramid) - 1, rough - 1, -1), start, 6)[0] for start in starts]
    matrix = max(found, key=lambda matrix: _likeness(pyramid, rough, matrix))

    matrix, clearness = _descend(pyramid, range(max(rough - 1, 0), -1, -1), matrix, 3)
    likeness = max(_likeness(pyramid, level, matrix) for level in range(rough, len(pyramid)))
    return Link(matrix if clearness > CLEAR_MOTION else np.eye(3), likeness)


def reach(matrix: np.ndarray, shape: tuple[int, ...]) -> float:
    """The farthest that `matrix` moves a pixel."""
    corners = np.array([[0, 0, shape[1], shape[1]], [0, shape[0], 0, shape[0]], [1, 1, 1, 1]])
    return float(np.hypot(*(matrix @ corners - corners)[:2]).max())


def _descend(
    pyramid: list[np.ndarray], levels: range, matrix: np.ndarray, rounds: int
) -> tuple[np.ndarray, float]:
    for level in levels:
        for _ in range(rounds):
            change, clearness = _step(pyramid[level], _rescale(matrix, 2**-level))
            matrix = matrix @ _rescale(change, 2**level)
            if reach(change, pyramid[level].shape) < 0.1:
                break
    return matrix, clearness


def _step(level: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """A Gauss-Newton correction to `matrix`, and its whole motion beside the blocks' disagreement."""
    fixed, moved, usable = _overlay(level, matrix)
    information, pull, centres = _block_shifts(fixed, moved, usable)
    x, y = centres
    one, zero = np.ones_like(x), np.zeros_like(x)
    jacobian = np.array([[x, -y, one, zero], [y, x, zero, one]]).transpose(2, 0, 1)
    shifts = np.linalg.solve(information + 1e-3 * np.eye(2), pull[..., None])

    def size(errors: np.ndarray) -> np.ndarray:
        return (errors * (information @ errors)).sum((1, 2))

    # Noise alone has some gradient, which would hold the fit back; and no block may outvote the rest.
    strength = np.trace(information, axis1=1, axis2=2)
    say = strength**2 / (strength**2 + 150**2) / (1 + strength / 4000) + 1e-12
    weights, projected = say, jacobian.transpose(0, 2, 1) @ information
    normals, pulls = (projected @ jacobian).reshape(-1, 16), (projected @ shifts)[..., 0]
    for _ in range(6):
        answer = np.linalg.lstsq((weights @ normals).reshape(4, 4), weights @ pulls, 1e-11)[0]
        misfit = size(shifts - jacobian @ answer[:, None]) / (1 + strength / 4000)
        typical = np.quantile(misfit, 0.5, weights=say * strength + 1e-12, method="inverted_cdf") + 1e-6
        weights = say / (1 + misfit / (2 * typical))

    def as_matrix(a: float, b: float, dx: float, dy: float) -> np.ndarray:
        return np.array([[1 + a, -b, dx], [b, 1 + a, dy], [0, 0, 1]])

    change = as_matrix(*answer / max(reach(as_matrix(*answer), fixed.shape) / 3, 1))
    whole = ((matrix @ change - np.eye(3)) @ np.stack([x, y, one]))[:2].T[..., None]
    scatter = weights @ size(shifts - jacobian @ answer[:, None])
    return change, float(np.sqrt(max(weights @ size(whole), 0) / (scatter + 1e-9)))


def _block_shifts(
    fixed: np.ndarray, moved: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's normal equations for its shift, (n, 2, 2) and (n, 2), and its centre, (2, n)."""
    side = 16 if min(fixed.shape) >= 100 else 8
    rows, columns = (extent // side for extent in fixed.shape)
    middle = (fixed + moved) / 2
    terms = [
        cv2.Sobel(middle, -1, 1, 0, scale=1 / 8),
        cv2.Sobel(middle, -1, 0, 1, scale=1 / 8),
        fixed - moved,
        cv2.Laplacian(middle, -1),  # This and the next are what a change of focus adds.
        middle - cv2.blur(middle, (9, 9)),
        middle - 1,
        np.ones_like(middle),
    ]
    design = np.empty((rows, columns, len(terms), side, side), np.float32)
    for index, term in enumerate(terms):
        term = (term * usable)[: rows * side, : columns * side]
        design[:, :, index] = term.reshape(rows, side, columns, side).swapaxes(1, 2)
    design = design.reshape(rows * columns, len(terms), -1)
    gram = (design @ design.transpose(0, 2, 1)).astype(np.float64)
    count, others = gram[:, -1, -1], gram[:, 3:, 3:]
    left = gram[:, :3, :3] - gram[:, :3, 3:] @ np.linalg.solve(
        others * (1 + 1e-4 * np.eye(4)) + 1e-7 * np.eye(4), gram[:, 3:, :3]
    )
    information, pull = left[:, :2, :2], left[:, :2, 2]
    explained = (pull * np.linalg.solve(information + 1e-7 * np.eye(2), pull[..., None])[..., 0]).sum(1)
    variance = np.maximum(left[:, 2, 2] - explained, 0) / np.maximum(count - 6, 1) + 1e-6
    precision = (count > side * side / 3) / variance
    centres = (np.indices((rows, columns)).reshape(2, -1)[::-1] + 0.5) * side - 0.5
    return information * precision[:, None, None], pull * precision[:, None], centres


def _overlay(level: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fixed picture, the moving one laid on it, and where both are there and clean."""
    fixed, moving, clean = cv2.split(level)
    clean[:2] = clean[-2:] = clean[:, :2] = clean[:, -2:] = 0
    size, flags = fixed.shape[::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(moving, matrix[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return (
        fixed,
        moved,
        (np.minimum(clean, cv2.warpAffine(clean, matrix[:2], size, flags=flags)) > 0.5).astype(np.float32),
    )


def _likeness(pyramid: list[np.ndarray], level: int, matrix: np.ndarray) -> float:
    fixed, moved, usable = _overlay(pyramid[level], _rescale(matrix, 2**-level))
    if usable.mean() < 0.2 or not 0.5 < np.linalg.det(matrix) < 2:
        return 0.0
    first, second = (_band(x) * usable for x in (fixed, moved))
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))


def _band(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 2.5)


def _rescale(matrix: np.ndarray, factor: float) -> np.ndarray:
    return matrix * np.array([[1, 1, factor], [1, 1, factor], [1, 1, 1]])
