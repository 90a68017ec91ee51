"""A deblur job's gyro log: from the log, the camera and the photo's own tags to a motion."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from restora.compute.gyro import fine_ticks, integrate_rates
from restora.errors import InputError
from restora.media.gyro.log import DIRECTIONS, GyroLog, apply_overrides
from restora.media.image.metadata.exposure import Exposure, exposure_of
from restora.media.image.picture import Picture
from restora.media.orientation import QUARTER_TURNS
from restora.tasks.deblur.method.gyro import GyroMotion, find_start, match_to_photo
from restora.tasks.deblur.method.gyro_candidates import MotionSelector
from restora.tasks.deblur.method.motion import frame_grid, widest
from restora.tasks.deblur.method.refine import MIN_LENGTH_PX

if TYPE_CHECKING:
    from restora.limits import Limits
    from restora.tasks.deblur.spec import DeblurParams
    from restora.tasks.gyro import Camera

# The longest log that is searched for the exposure, and the longest gap that a log may have during the
# exposure. Both are in seconds, and were set by hand.
SEARCH_S = 30.0
MAX_GAP_S = 0.06
# An editor that crops or resizes a photo often rewrites its recorded size too, which leaves no trace in EXIF.
# So focal lengths up to about 4 times the tagged one are tried, in steps that the fit can bridge.
FOCAL_STEPS = [1.1**power for power in range(1, 16)]


def motion_from_gyro(
    log: GyroLog,
    params: DeblurParams,
    limits: Limits,
    source: Picture,
    image: Tensor,
    gamma: float,
    noise: float,
    notes: list[str],
) -> tuple[GyroMotion | None, dict[str, Any]]:
    """Return the motion, or None if the log does not fit the photo, and the report for `output`."""
    log, camera = apply_overrides(log, params, "gyro"), params.known_camera
    notes += log.notes
    height, width, _ = source.pixels.shape
    tags = exposure_of(source.metadata.exif, *source.input_size)
    by_orientation, span = _motions_from_metadata(log, camera, source, tags)
    if camera.readout_time is None and not log.readout_s:
        notes.append("camera has no readout_time, so all rows were taken to be exposed at once.")
    # The focal lengths to consider, as multiples of the likeliest.
    from_exif = not (camera.fx or camera.fy)
    scales = [length / tags.focal_lengths[0] for length in tags.focal_lengths] if from_exif else [1.0]

    selector = MotionSelector(image, gamma, noise, limits.max_blur_px, params.refine)
    best, *others = (replace(by_orientation[0], scale=scale) for scale in scales)
    if camera.exposure_start is None:
        latest = best.start + log.times[-1] - log.times[0] - span
        best, *others = (_with_start(selector, motion, latest) for motion in (best, *others))
    for other in others:
        best = selector.better(best, [other])
    late = best.start - by_orientation[0].start
    by_orientation = [replace(motion, start=motion.start + late) for motion in by_orientation]
    # If both the start and the focal length were searched, some long blur would fit any photo.
    if from_exif and params.refine and camera.exposure_start is not None:
        best = selector.better(best, [replace(by_orientation[0], scale=x) for x in FOCAL_STEPS])
        if tags.in_sensor_pixels:
            reduced = [replace(by_orientation[0], scale=1 / x) for x in FOCAL_STEPS]
            # A short enough blur would fit the softness of a sharp photo's lens, so those are left out.
            best = selector.better(best, reduced, shortest=2 * MIN_LENGTH_PX)
        scales += FOCAL_STEPS
    scales = list(dict.fromkeys([*scales, best.scale]))
    best = selector.better(best, [replace(motion, scale=x) for motion in by_orientation[1:] for x in scales])

    extent = widest(best.paths(frame_grid(height, width, 5))[0])
    limits.enforce("max_blur_px", extent, "gyro", "the longest blur in pixels")
    motion = match_to_photo(image, best, gamma, noise) if params.refine else best
    if motion is None:
        reason = (
            "The photo does not show the motion that the log describes, as when the lens is stabilized, "
            "or when fx, exposure_start or the axes are far off."
        )
        notes.append(f"gyro was not used, and the blur was estimated instead. {reason}")
        return None, {"used": False, "reason": reason}
    first_row = motion.start + min(motion.readout[0] * image.shape[2] + motion.readout[1] * image.shape[1], 0)
    return motion, {
        "used": True,
        "exposure_start": round(first_row, 5),
        "exposure_time": motion.exposure,
        "fx": round(motion.focal[0] * motion.scale / source.scale, 1),
        "shift": [round(part / source.scale, 2) for part in motion.shift],
    }


def _with_start(selector: MotionSelector, motion: GyroMotion, latest: float) -> GyroMotion:
    found = find_start(selector.image, motion, latest, selector.gamma, selector.noise, selector.longest)
    if found is None:
        raise InputError(
            "camera", "the photo is too small or plain to find its moment in the log. Send exposure_start."
        )
    return found


def _motions_from_metadata(
    log: GyroLog, camera: Camera, source: Picture, tags: Exposure
) -> tuple[list[GyroMotion], float]:
    """The motion for each way that the camera may have been held, and how long the whole exposure lasts.

    The likeliest comes first. Each begins at `exposure_start`, or else at the log's start.
    """
    height, width, _ = source.pixels.shape
    exposure = camera.exposure_time or tags.seconds
    focal = camera.fx or camera.fy or next(iter(tags.focal_lengths), None)
    if not exposure or not focal:
        missing = " and ".join(
            name for name, value in (("exposure_time", exposure), ("fx", focal)) if not value
        )
        raise InputError("camera", f"the photo's EXIF does not give {missing}. Send {missing} in camera.")
    if not log.in_radians:
        raise InputError("gyro", "the log does not give its unit. Send gyro_units=rad/s or gyro_units=deg/s.")
    readout = (log.readout_s or 0) if camera.readout_time is None else camera.readout_time
    start = float(log.times[0]) if camera.exposure_start is None else camera.exposure_start
    _check_coverage(log, camera.exposure_start, exposure + readout)

    near = (log.times > start - 1) & (
        log.times < start + exposure + readout + (SEARCH_S if camera.exposure_start is None else 1)
    )
    times = fine_ticks(log.times[near])
    angles = integrate_rates(log.times[near], log.rates[near], times)
    motions: dict[tuple[float, ...], GyroMotion] = {}
    for orientation in _sensor_orientations(log, source):
        to_camera = log.to_camera(orientation)
        if to_camera is None:
            raise InputError(
                "gyro",
                "the log's axes cannot be told. Send gyro_axes, such as -y,-x,-z: "
                "the camera's right, down and forward. A .gcsv may have an orientation line, such as YxZ, instead.",
            )
        direction = camera.readout_direction
        readout_times = readout * (
            np.array(DIRECTIONS[direction]) if direction else log.readout_vector(orientation)
        )
        # Orientations that give the same motion count once.
        motions[*to_camera.flat, *readout_times] = GyroMotion(
            times,
            angles @ to_camera.T,
            focal=(focal * source.scale, (camera.fy or focal) * source.scale),
            center=source.from_input(
                (source.input_size[0] - 1) / 2 if camera.cx is None else camera.cx,
                (source.input_size[1] - 1) / 2 if camera.cy is None else camera.cy,
            ),
            start=start - float(min(readout_times.sum(), 0)),
            exposure=exposure,
            readout=(float(readout_times[0] / width), float(readout_times[1] / height)),
        )
    return list(motions.values()), exposure + readout


def _sensor_orientations(log: GyroLog, source: Picture) -> list[int]:
    """The EXIF orientations that the sensor's own picture may have had, the likeliest first.

    Many phones, and all editors, turn the pixels and reset the tag, so only a tag other than 1 is certain.
    """
    height, width, _ = source.pixels.shape
    portrait = height > width
    if source.orientation != 1 or not (portrait or log.sensor_axes or source.metadata.exif):
        return [source.orientation]
    likeliest = 6 if portrait and log.phone_axes else 1
    return [likeliest, *(orientation for orientation in QUARTER_TURNS if orientation != likeliest)]


def _check_coverage(log: GyroLog, start: float | None, span: float) -> None:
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
