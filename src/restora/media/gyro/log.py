"""Gyroscope logs, and the frame times that go with them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from restora.errors import InputError
from restora.media.gyro.gcsv import gcsv_settings
from restora.media.gyro.table import Heading, in_seconds, read_table, time_column
from restora.media.orientation import UPRIGHT

if TYPE_CHECKING:
    from restora.limits import Limits
    from restora.tasks.gyro import GyroParams

UNITS = {"rad/s": 1.0, "deg/s": np.pi / 180}
# Each direction is a quarter turn anticlockwise from the one before.
DIRECTIONS = {"down": (0, 1), "right": (1, 0), "up": (0, -1), "left": (-1, 0)}

# The prefixes of x, y and z in a gyroscope's column names, from the least ambiguous to the most.
PREFIXES = (
    "w",
    "rotationrate",
    "motionrotationrate",
    "gyrorotation",
    "gyroscope",
    "gyro",
    "gyr",
    "g",
    "omega",
    "angularvelocity",
    "",
)
RATE_UNITS = {
    **dict.fromkeys(("rad/s", "rad/sec", "rads^-1", "radians/s"), 1.0),
    **dict.fromkeys(("deg/s", "deg/sec", "°/s", "dps", "degrees/s"), UNITS["deg/s"]),
}
OTHER_SENSOR_UNITS = ("m/s^2", "m/s²", "m/s2", "g", "µt", "ut")
# The unit of unlabelled times is guessed by assuming at least 5 samples a second. It was set by hand, and no
# calibration is on record.
MAX_SAMPLE_INTERVAL_S = 0.2
MAX_RAD_S = 100.0  # A margin above 70 rad/s (4,000 deg/s), the widest range of common gyroscopes.
PHONE_TO_SENSOR = "-y,-x,-z"  # A rear camera's sensor is upright when the phone's top is to the left.
# The next three were set by hand, and no calibration is on record. Rows that share a time are averaged if the
# clock ticks at least this often, which is about as good as a log at 100 Hz.
COARSEST_CLOCK_S = 0.012
MAX_ROUNDED_SHARE = 0.02  # Up to this share of rows may repeat a coarser time, as a logger's glitches do.
RESTART_S = 0.1  # A longer step back in time starts a new recording. A shorter one is a late sample.


@dataclass(frozen=True)
class GyroLog:
    times: np.ndarray  # Seconds, rising.
    rates: np.ndarray  # (N, 3), about the log's own x, y and z.
    in_radians: bool  # False if the log does not state its unit.
    axes: str | None = None  # As `gyro_axes`, if known for the upright picture.
    sensor_axes: str | None = None  # The same, if known for the picture as the sensor reads it.
    phone_axes: bool = False  # Whether the axes are a phone's: x right and y up on its screen.
    readout_s: float | None = None
    readout_direction: str = "down"  # In the picture as the sensor reads it.
    unit_assumed: bool = False  # True if radians were only assumed, as the default of the t,wx,wy,wz format.
    notes: tuple[str, ...] = ()  # Warnings about what was changed while reading.

    def to_camera(self, orientation: int) -> np.ndarray | None:
        """The matrix from the log's rates to the camera's for this EXIF orientation, or None if unknown."""
        if self.axes:
            return axes_matrix(self.axes)
        if not self.sensor_axes:
            return None
        turn = np.eye(3)
        turn[:2, :2] = UPRIGHT[orientation]
        # Mirroring reverses the direction of a rotation.
        return np.linalg.det(turn) * turn @ axes_matrix(self.sensor_axes)

    def readout_vector(self, orientation: int) -> np.ndarray:
        """The unit vector along which the rolling shutter moves in the upright picture."""
        return UPRIGHT[orientation] @ DIRECTIONS[self.readout_direction]


def axes_matrix(axes: str) -> np.ndarray:
    """The matrix from a log's rates to the camera's, for axes such as "-y,-x,-z"."""
    return np.array(
        [np.eye(3)["xyz".index(part[-1])] * (-1 if part[0] == "-" else 1) for part in axes.split(",")]
    )


def read_gyro(path: Path, field: str, limits: Limits) -> GyroLog:
    table = read_table(path, field, limits, _columns, "a time and three rates, such as t,wx,wy,wz")
    time, *axes = table.chosen
    settings, units = gcsv_settings(table.preamble, field), _rate_units(axes, field)
    times = table.values[:, 0]
    times = (
        times * settings.time_scale if settings.time_scale else in_seconds(times, time, MAX_SAMPLE_INTERVAL_S)
    )
    times, rates, notes = _merge_duplicate_times(times, table.values[:, 1:], field)

    rate = axes[0]
    plain = rate.name == "wx"
    from_app = time.name == "secondselapsed" or "rotation" in rate.name  # Sensor Logger or CoreMotion.
    scale = settings.rate_scale or units or (1.0 if (plain or from_app) and not rate.unit else None)
    phyphox_or_mars = rate.unit == "rad/s" and (time.name, time.unit) in (
        ("time", "s"),
        ("timestamp", "nanosec"),
    )
    phone_axes = not (plain or settings.sensor_axes) and (from_app or phyphox_or_mars)
    return GyroLog(
        times,
        rates * np.array(scale or 1),
        in_radians=scale is not None,
        axes="x,y,z" if plain else None,
        sensor_axes=PHONE_TO_SENSOR if phone_axes else settings.sensor_axes,
        phone_axes=phone_axes,
        readout_s=settings.readout_s,
        readout_direction=settings.readout_direction,
        unit_assumed=plain and not (settings.rate_scale or rate.unit),
        notes=notes,
    )


def apply_overrides(log: GyroLog, params: GyroParams, field: str) -> GyroLog:
    """Return `log` with the caller's `gyro_axes` and `gyro_units` applied."""
    # A unit in the log's header takes precedence over the caller's.
    if params.gyro_units and (not log.in_radians or log.unit_assumed):
        log = replace(log, rates=log.rates * UNITS[params.gyro_units], in_radians=True)
    if log.in_radians and (fastest := np.quantile(np.abs(log.rates), 0.99)) > MAX_RAD_S:
        raise InputError(
            field,
            f"{fastest:.0f} rad/s is more than a gyroscope measures. If these are degrees, send gyro_units=deg/s.",
        )
    return replace(log, axes=params.gyro_axes or log.axes)


def unused_without_log(fields: list[str]) -> list[str]:
    """A warning for each of these fields, which were sent although there is no log."""
    return [f"{name} was not used: there is no gyro log." for name in fields]


def read_frame_times(path: Path, field: str, limits: Limits) -> np.ndarray:
    table = read_table(
        path, field, limits, lambda x: None if (at := time_column(x)) is None else [at], "a time, such as t"
    )
    times = in_seconds(table.values[:, 0], table.chosen[0], 1.0)
    steps = np.diff(times)
    if (steps <= 0).any():
        frame = int(np.argmax(steps <= 0))
        advice = " A spreadsheet may have rounded the times. Send the logger's own file."
        cause = advice if steps[frame] == 0 else ""
        raise InputError(field, f"the time of frame {frame + 1} is not after the one before.{cause}")
    return times


def _columns(headings: list[Heading]) -> list[int] | None:
    names, time = [heading.name for heading in headings], time_column(headings)
    for prefix in PREFIXES:
        if time is not None and all(prefix + axis in names for axis in "xyz"):
            return [time, *(names.index(prefix + axis) for axis in "xyz")]
    return None


def _rate_units(axes: list[Heading], field: str) -> list[float] | None:
    """Each column's unit in rad/s, or None if the header gives no unit that is known."""
    units = [axis.unit for axis in axes]
    if other := next((unit for unit in units if unit in OTHER_SENSOR_UNITS), None):
        raise InputError(
            field, f"its values are in {other}, so it is another sensor's. Send the gyroscope's file."
        )
    if all(unit in RATE_UNITS for unit in units):
        return [RATE_UNITS[unit] for unit in units]
    if len(set(units)) > 1:
        stated = ", ".join(f"{axis.name} in {axis.unit or 'no unit'}" for axis in axes)
        raise InputError(
            field, f"its header has {stated}. Give each of the three rad/s or deg/s, or give none a unit."
        )
    return None


def _merge_duplicate_times(
    times: np.ndarray, rates: np.ndarray, field: str
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Sort the rows and average those that share a time. Return the times, the rates and any warning."""
    if (np.diff(times) > 0).all():
        return times, rates, ()
    # Exact duplicates are dropped.
    kept = np.sort(np.unique(np.column_stack([times, rates]), axis=0, return_index=True)[1])
    times, rates = times[kept], rates[kept]
    _check_single_recording(times, field)

    distinct, group, rows = np.unique(times, return_inverse=True, return_counts=True)
    advice = "A spreadsheet has probably rounded the times when it saved them. Send the logger's own file."
    if len(distinct) < 2:
        raise InputError(field, f"all its rows have the same time. {advice}")
    steps = np.diff(distinct)
    coarse = steps > COARSEST_CLOCK_S
    repeats = rows - 1
    if repeats[np.append(coarse, coarse[-1])].sum() > max(MAX_ROUNDED_SHARE * len(times), 1):
        raise InputError(
            field,
            f"its {len(times):,} rows have only {len(distinct):,} different times, "
            f"{np.median(steps[coarse]):.3g} s apart. {advice}",
        )
    means = np.stack([np.bincount(group, rate) / rows for rate in rates.T], 1)
    note = (
        f"{field} has {rows[rows > 1].sum():,} rows that share their time with another; they were averaged."
    )
    return distinct, means, (note,) if repeats.any() else ()


def _check_single_recording(times: np.ndarray, field: str) -> None:
    """Refuse a log that holds overlapping recordings, which sorting would interleave."""
    steps = np.diff(times)
    restarts = np.flatnonzero(steps < -RESTART_S)
    if not len(restarts) or (steps < 0).mean() > 0.1:
        return
    runs = np.searchsorted(restarts, np.argsort(times, kind="stable"))
    # In sorted order, a misplaced row causes two switches between runs, while overlapping recordings cause one
    # for each row. The factor 4, like the 10 % above that marks a shuffled log, was set by hand.
    if np.count_nonzero(np.diff(runs)) > 4 * len(restarts):
        before, after = times[restarts[0] : restarts[0] + 2]
        raise InputError(
            field,
            f"its time goes back from {before:.3f} to {after:.3f} s, so it holds several recordings. "
            "Send each in its own file.",
        )
