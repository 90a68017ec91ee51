"""A deblur job's gyro log: from the log, the camera and the photo's own tags to a motion."""

from typing import Any

import numpy as np
from torch import Tensor

from restora.errors import InputError
from restora.media.exif import exposure_of
from restora.media.gyro import GyroLog, as_told, axes_matrix, read_gyro
from restora.media.image import Picture
from restora.pipeline.work import Work
from restora.restore.deblur.gyro import GyroMotion, find_start, integrated, match_to_photo
from restora.restore.deblur.motion import frame_grid, widest
from restora.tasks.deblur import DeblurParams
from restora.tasks.gyro import DIRECTIONS, Camera

SEARCH_S = 30.0
MAX_GAP_S = 0.06
# For each EXIF orientation, from the stored picture's x and y to the upright one's.
UPRIGHT = {
    1: [[1, 0], [0, 1]],
    2: [[-1, 0], [0, 1]],
    3: [[-1, 0], [0, -1]],
    4: [[1, 0], [0, -1]],
    5: [[0, 1], [1, 0]],
    6: [[0, -1], [1, 0]],
    7: [[0, -1], [-1, 0]],
    8: [[0, 1], [-1, 0]],
}
PHONE_TO_SENSOR = "-y,-x,-z"  # A rear camera's sensor is upright when the phone's top is to the left.


def motion_from_gyro(
    work: Work[DeblurParams], source: Picture, image: Tensor, gamma: float, noise: float, notes: list[str]
) -> tuple[GyroMotion | None, dict[str, Any]]:
    """The motion, or None if the log does not fit the photo, and the report for `output`."""
    params, camera = work.params, work.params.camera or Camera()
    log = as_told(read_gyro(work.files["gyro"], "gyro", work.limits), params, "gyro")
    given, span = _as_given(log, camera, source)
    if camera.readout_time is None and not log.readout_s:
        notes.append("camera has no readout_time, so all rows were taken to be exposed at once.")
    motion: GyroMotion | None = given
    if camera.exposure_start is None:
        motion = find_start(
            image,
            given,
            given.start + log.times[-1] - log.times[0] - span,
            gamma,
            noise,
            work.limits.max_blur_px,
        )
        if motion is None:
            raise InputError(
                "camera",
                "the photo is too small or plain to find its moment in the log. Send exposure_start.",
            )
    if motion:
        extent = widest(motion.paths(frame_grid(image.shape[1], image.shape[2], 5))[0])
        work.limits.enforce("max_blur_px", extent, "gyro", "the longest blur in pixels")
        motion = match_to_photo(image, motion, gamma, noise, params.refine)
    if motion is None:
        reason = "The photo does not show the motion that the log describes, as when the lens is stabilized."
        notes.append(f"gyro was not used, and the blur was estimated instead. {reason}")
        return None, {"used": False, "reason": reason}
    first_row = motion.start + min(motion.readout[0] * image.shape[2] + motion.readout[1] * image.shape[1], 0)
    return motion, {
        "used": True,
        "exposure_start": round(first_row, 5),
        "exposure_time": motion.exposure,
        "fx": round(motion.focal[0] * motion.scale, 1),
        "shift": [round(part, 2) for part in motion.shift],
    }


def _as_given(log: GyroLog, camera: Camera, source: Picture) -> tuple[GyroMotion, float]:
    """The motion at `exposure_start`, or else at the log's start, and how long the whole exposure lasts."""
    height, width, _ = source.pixels.shape
    tagged_s, tagged_px = exposure_of(source.exif, width, height)
    exposure, focal = camera.exposure_time or tagged_s, camera.fx or camera.fy or tagged_px
    if not exposure or not focal:
        missing = " and ".join(
            name for name, value in (("exposure_time", exposure), ("fx", focal)) if not value
        )
        raise InputError("camera", f"the photo's EXIF does not give {missing}. Send {missing} in camera.")
    if not log.in_radians:
        raise InputError("gyro", "the log does not give its unit. Send gyro_units=rad/s or gyro_units=deg/s.")
    readout = (log.readout_s or 0) if camera.readout_time is None else camera.readout_time
    start = float(log.times[0]) if camera.exposure_start is None else camera.exposure_start
    _check_cover(log, camera.exposure_start, exposure + readout)

    rolls = np.array(
        DIRECTIONS[camera.readout_direction]
        if camera.readout_direction
        else np.array(UPRIGHT[source.orientation])[:, 1]
    )
    near = (log.times > start - 1) & (
        log.times < start + exposure + readout + (SEARCH_S if camera.exposure_start is None else 1)
    )
    motion = GyroMotion(
        *integrated(log.times[near], log.rates[near] @ _to_camera(log, source).T),
        focal=(focal, camera.fy or focal),
        center=(
            (width - 1) / 2 if camera.cx is None else camera.cx,
            (height - 1) / 2 if camera.cy is None else camera.cy,
        ),
        start=start + readout * float(rolls.sum() < 0),
        exposure=exposure,
        readout=(float(readout * rolls[0] / width), float(readout * rolls[1] / height)),
    )
    return motion, exposure + readout


def _to_camera(log: GyroLog, source: Picture) -> np.ndarray:
    if log.axes:
        return axes_matrix(log.axes)
    if not log.phone_axes:
        raise InputError(
            "gyro",
            "the log's axes cannot be told. Send gyro_axes, such as -y,-x,-z: the camera's right, down and forward.",
        )
    height, width, _ = source.pixels.shape
    turned_already = source.orientation == 1 and height > width
    turn = np.eye(3)
    turn[:2, :2] = UPRIGHT[6 if turned_already else source.orientation]
    return np.linalg.det(turn) * turn @ axes_matrix(PHONE_TO_SENSOR)  # A mirror reverses a turn.


def _check_cover(log: GyroLog, start: float | None, span: float) -> None:
    first, last, step = log.times[0], log.times[-1], float(np.median(np.diff(log.times)))
    if start is None and last - first > SEARCH_S:
        raise InputError(
            "camera",
            f"the log lasts {last - first:.0f} s. Send exposure_start, or at most {SEARCH_S:g} s of log.",
        )
    begins = first if start is None else start
    if begins < first - step or begins + span > last + step:
        raise InputError(
            "gyro",
            f"the log runs from {first:.3f} to {last:.3f} s, "
            f"but the exposure from {begins:.3f} to {begins + span:.3f} s. "
            "Send a log that covers it, and exposure_start in seconds on the log's clock.",
        )
    gaps = np.diff(log.times)[(log.times[1:] > begins) & (log.times[:-1] < begins + span)]
    if start is not None and gaps.max(initial=0) > MAX_GAP_S:
        raise InputError(
            "gyro", f"the log has a gap of {gaps.max():.3f} s during the exposure. Send one without, or none."
        )
