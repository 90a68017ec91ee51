"""Columns of numbers from a log, as apps and spreadsheets save it: delimited text, or JSON."""

from __future__ import annotations

import csv
import json
import math
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from restora.errors import InputError

if TYPE_CHECKING:
    from restora.limits import Limits

DELIMITERS = ",;\t| "
MAX_PREAMBLE = 60  # Lines above the header.
# JSON is parsed whole and takes many times its size in memory, so its size counts as rows.
JSON_BYTES_PER_ROW = 20
TIME_NAMES = (
    "secondselapsed",
    "t",
    "timeintervalsince1970",
    "time",
    "timestamp",
    "timestamps",
    "frametimestamp",
    "seconds",
    "ts",
)
TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(
        ("us", "µs", "\N{GREEK SMALL LETTER MU}s", "microsec", "microsecond", "microseconds"), 1e-6
    ),
    **dict.fromkeys(("ns", "nanosec", "nanosecond", "nanoseconds"), 1e-9),
}


@dataclass(frozen=True)
class Heading:
    name: str  # In lower case, with only its letters and digits.
    unit: str

    @classmethod
    def of(cls, text: str) -> Heading:
        text = text.strip().lower()
        if found := re.fullmatch(r"(.{0,80}?)\s*[(\[](.{0,40})[)\]]|(.{0,80})[ _](s|ms|us|ns)", text):
            return cls(
                re.sub(r"[\W_]", "", found[1] or found[3] or ""),
                (found[2] or found[4] or "").replace(" ", ""),
            )
        return cls(re.sub(r"[\W_]", "", text), "")


@dataclass(frozen=True)
class Table:
    values: np.ndarray  # (rows, chosen columns)
    chosen: list[Heading]
    preamble: dict[str, str]  # From lines of a key and a value above the header.


# It returns the columns to read, or None if the line is not the header.
Chooser = Callable[[list[Heading]], list[int] | None]


def check_rows(path: Path, field: str, limits: Limits) -> None:
    lines = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            lines += chunk.count(b"\n")
            limits.enforce("max_gyro_rows", lines - 1, field, "the number of rows, at least,")


def read_table(path: Path, field: str, limits: Limits, choose: Chooser, wanted: str) -> Table:
    """Read the columns that `choose` picks. `wanted` describes the header for the error if none is found."""
    check_rows(path, field, limits)
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            top = list(islice(iter(lambda: file.readline(1 << 16), ""), MAX_PREAMBLE))
            if "\0" in "".join(top):
                raise InputError(field, "this is not UTF-8 text. Save it as CSV in UTF-8.")
            file.seek(0)
            if re.match(r"\s*(\{|\[\s*[\[{\]])", "".join(top)):
                limits.enforce(
                    "max_gyro_rows",
                    path.stat().st_size / JSON_BYTES_PER_ROW,
                    field,
                    "by its size, the number of rows",
                )
                rows = _json_rows(json.load(file))
                headings = [Heading.of(name) for name in next(rows, [])]
                if columns := choose(headings):
                    values = _numbers(enumerate(rows, 1), columns, field, "entry")
                    return Table(values, [headings[column] for column in columns], {})
                top = []
            for index, line in enumerate(top):
                for delimiter in DELIMITERS:
                    headings = [Heading.of(cell) for cell in next(_cells([line], delimiter), [])]
                    is_unsplit = len(headings) == 1 and any(other in line for other in DELIMITERS[:3])
                    if not is_unsplit and (columns := choose(headings)):
                        above = {
                            row[0].strip().lower(): row[1].strip()
                            for row in _cells(top[:index], delimiter)
                            if len(row) > 1
                        }
                        delimiter = ";" if len(headings) == 1 else delimiter
                        rows = _cells(islice(file, index + 1, None), delimiter)
                        values = _numbers(enumerate(rows, index + 2), columns, field, "line", len(headings))
                        return Table(values, [headings[column] for column in columns], above)
    except (csv.Error, ValueError, RecursionError) as error:
        raise InputError(field, f"this is not valid CSV or JSON ({error}).") from error
    raise InputError(field, f"no header names {wanted}.")


def time_column(headings: list[Heading]) -> int | None:
    names = [heading.name for heading in headings]
    return next((names.index(name) for name in TIME_NAMES if name in names), None)


def in_seconds(times: np.ndarray, heading: Heading, max_interval_s: float) -> np.ndarray:
    """Convert times to seconds.

    If the heading has no unit, use the largest that puts samples at most `max_interval_s` apart.
    """
    if heading.unit in TIME_UNITS:
        return times * TIME_UNITS[heading.unit]
    distinct, rows = np.unique(times, return_counts=True)
    # Where times were rounded, many samples share each step.
    step = np.median(np.diff(distinct) / rows[:-1]) if len(distinct) > 1 else 0
    return times * next((unit for unit in (1, 1e-3, 1e-6) if step * unit <= max_interval_s), 1e-9)


def _cells(lines: Any, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _json_rows(document: Any) -> Iterator[Sequence[Any]]:
    """A header and rows, from a list of records, an object of columns, or an object that holds either."""
    while (
        isinstance(document, dict)
        and len(inner := [x for x in document.values() if isinstance(x, list | dict)]) == 1
    ):
        if isinstance(inner[0], list) and not any(isinstance(x, list | dict) for x in inner[0][:1]):
            break
        document = inner[0]
    if isinstance(document, dict):
        columns = {name: column for name, column in document.items() if isinstance(column, list)}
        yield list(columns)
        yield from zip(*columns.values(), strict=True)
    elif isinstance(document, list) and all(isinstance(record, dict) for record in document):
        # Sensor Logger puts all its sensors in one list.
        records = [x for x in document if str(x.get("sensor", "gyroscope")).lower() == "gyroscope"]
        yield (names := list(records[0]) if records else [])
        yield from ([record.get(name, "") for name in names] for record in records)


def _numbers(
    rows: Iterator[tuple[int, Sequence[Any]]], columns: list[int], field: str, row_noun: str, width: int = 0
) -> np.ndarray:
    values, broken = array("d"), None
    for number, row in rows:
        cells = [str(row[column]).strip() if column < len(row) else "" for column in columns]
        # Skip empty rows, comments and rows that belong to another sensor.
        if not any(cells[-3:]) or re.match(r"#(\s|[a-z]|$)", str(row[0])):
            continue
        if broken:
            raise broken
        if width and any(cell.strip() for cell in row[width:]):
            raise InputError(
                field,
                f"{row_noun} {number} has more cells than the header. With decimal commas, separate by semicolons.",
            )
        try:
            numbers = [float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for cell in cells]
        except ValueError:
            numbers = [math.nan]
        if abs(sum(numbers)) < 1e30:
            values.extend(numbers)
        else:
            broken = InputError(
                field, f"{row_noun} {number} must hold finite numbers, but has {', '.join(cells)[:80]!r}."
            )
            # A row with empty cells is forgiven if it is the last, cut short when the logger stopped.
            if all(cells):
                raise broken
    if len(values) < 2 * len(columns):
        raise broken or InputError(field, "it has fewer than two rows of numbers.")
    return np.array(values).reshape(-1, len(columns))
