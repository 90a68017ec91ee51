"""Gyroscope logs, and the frame times that go with them."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from restora.errors import InputError
from restora.limits import Limits
from restora.media.table import Heading, Table, in_seconds, read_table, time_column
from restora.tasks.gyro import UNITS, GyroParams

# What stands before x, y and z in the names of a gyroscope's columns, the surest first.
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
RATE_UNITS = UNITS | {
    "°/s": UNITS["deg/s"],
    "dps": UNITS["deg/s"],
    "degrees/s": UNITS["deg/s"],
    "rad/sec": 1.0,
    "rads^-1": 1.0,
}
NO_RATE = ("m/s^2", "m/s²", "m/s2", "g", "µt", "ut")
SLOWEST_S = 0.2
MAX_RAD_S = 100.0  # Gyroscopes measure up to 70.


@dataclass(frozen=True)
class GyroLog:
    times: np.ndarray  # Seconds, rising.
    rates: np.ndarray  # (N, 3), about the log's own x, y and z.
    in_radians: bool  # Else the log does not say.
    axes: str | None = None  # As `gyro_axes`, if known.
    phone_axes: bool = False  # Whether the axes are a phone's: x right and y up on its screen.
    readout_s: float | None = None
    unit_assumed: bool = False  # Whether radians are only the plain form's default.


def axes_matrix(axes: str) -> np.ndarray:
    """From a log's rates to the camera's."""
    return np.array(
        [np.eye(3)["xyz".index(part[-1])] * (-1 if part[0] == "-" else 1) for part in axes.split(",")]
    )


def read_gyro(path: Path, field: str, limits: Limits) -> GyroLog:
    table = read_table(path, field, limits, _columns, "a time and three rates, such as t,wx,wy,wz")
    time, rate = table.chosen[:2]
    if rate.unit in NO_RATE:
        raise InputError(
            field, f"its values are in {rate.unit}, so it is another sensor's. Send the gyroscope's file."
        )
    time_scale, rate_scale, readout_ms = (
        _setting(table, key, field) for key in ("tscale", "gscale", "frame_readout_time")
    )
    times = table.values[:, 0] * time_scale if time_scale else in_seconds(table.values[:, 0], time, SLOWEST_S)
    times, kept = np.unique(times, return_index=True)
    if len(times) < 2:
        raise InputError(field, "all its rows have the same time. A spreadsheet may have rounded them.")

    plain = rate.name == "wx"
    from_app = time.name == "secondselapsed" or "rotation" in rate.name  # Sensor Logger or CoreMotion.
    scale = (
        rate_scale or RATE_UNITS.get(rate.unit) or (1.0 if (plain or from_app) and not rate.unit else None)
    )
    phyphox_or_mars = rate.unit == "rad/s" and (time.name, time.unit) in (
        ("time", "s"),
        ("timestamp", "nanosec"),
    )
    return GyroLog(
        times,
        table.values[kept, 1:] * (scale or 1),
        in_radians=scale is not None,
        axes="x,y,z" if plain else None,
        unit_assumed=plain and not (rate_scale or rate.unit),
        phone_axes=not plain and (from_app or phyphox_or_mars),
        readout_s=abs(readout_ms) / 1000 if readout_ms else None,
    )


def as_told(log: GyroLog, params: GyroParams, field: str) -> GyroLog:
    """`log`, with what the caller says of its axes and units."""
    # A unit in the log's header comes first.
    if params.gyro_units and (not log.in_radians or log.unit_assumed):
        log = replace(log, rates=log.rates * UNITS[params.gyro_units], in_radians=True)
    if log.in_radians and (fastest := np.quantile(np.abs(log.rates), 0.99)) > MAX_RAD_S:
        raise InputError(
            field,
            f"{fastest:.0f} rad/s is more than a gyroscope measures. If these are degrees, send gyro_units=deg/s.",
        )
    return replace(log, axes=params.gyro_axes or log.axes)


def read_frame_times(path: Path, field: str, limits: Limits) -> np.ndarray:
    table = read_table(
        path, field, limits, lambda x: None if (at := time_column(x)) is None else [at], "a time, such as t"
    )
    times = in_seconds(table.values[:, 0], table.chosen[0], 1.0)
    if (np.diff(times) <= 0).any():
        raise InputError(
            field, f"the time of frame {np.argmax(np.diff(times) <= 0) + 1} is not after the one before."
        )
    return times


def _columns(headings: list[Heading]) -> list[int] | None:
    names, time = [heading.name for heading in headings], time_column(headings)
    for prefix in PREFIXES:
        if time is not None and all(prefix + axis in names for axis in "xyz"):
            return [time, *(names.index(prefix + axis) for axis in "xyz")]
    return None


def _setting(table: Table, key: str, field: str) -> float | None:
    """A number from the lines above a .gcsv file's header."""
    try:
        value = float(table.preamble.get(key, "0").replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e6:
        raise InputError(field, f"its {key} must be a number.")
    return value or None
