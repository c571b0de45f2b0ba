"""Dates, with or without a time and a zone, and the order of their day, month and year."""

import contextlib
import zoneinfo
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hetgp_jax.cli.cells import clocks, years
from hetgp_jax.cli.cells.text import matches, parts, refuse

_MONTH = (
    "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    "(?:uary|ruary|ch|il|e|y|ust|tember|t|ober|ember)?"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)(?:s|nes|rs?|ur)?(?:day)?[., ]+"
_STAMP = (
    rf"(?i)(?:{_WEEKDAY})?(?P<day>.+?)"
    rf"(?:(?:t|[, ]+(?:at )?)(?P<clock>{clocks.CLOCK}) ?(?P<zone>.*))?"
)
# What may be a date. 10.2018 is a number, and Oct 18 has no year.
_DAY = "|".join(
    [
        r"(\d{4}|\d\d?)[-/.]\d\d?[-/.](\d{4}|\d\d?)",
        r"(19|20)\d\d[-/]\d\d?|\d\d?[-/](19|20)\d\d",
        rf"\d+(st|nd|rd|th)?[-/., ]*{_MONTH}([-/., ]*\d+)?",
        rf"{_MONTH}([-/., ]*(\d\d?(st|nd|rd|th)?[-/., ]+\d\d|\d\d)\d\d|[-/., ]*\d\d?[-/., ]+\d\d)",
        rf"{_MONTH}([-/]| ?')\d\d",
    ]
)
# Once each separator is a hyphen, and each month's name has three letters.
_IN_ANY_ORDER = (
    *("%Y-%m-%d", "%Y-%m", "%m-%Y", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%b-%Y", "%Y-%b"),
    *("%d-%b-%y", "%b-%d-%y", "%b-%y"),
)
_FORMATS = {
    "day-first": ("%d-%m-%Y", "%d-%m-%y"),
    "month-first": ("%m-%d-%Y", "%m-%d-%y"),
    "year-first": ("%y-%m-%d",),
}


class _Reading(NamedTuple):
    """Distinct days in one order. `short` marks years of two digits, of any century as yet."""

    days: np.ndarray
    short: np.ndarray

    @property
    def valid(self) -> np.ndarray:
        return ~np.isnat(self.days)

    @property
    def years(self) -> np.ndarray:
        return self.days.astype("datetime64[Y]").astype(int) + 1970

    @property
    def has_days_for_years(self) -> bool:
        return years.look_like_days(self.years[self.short] % 100)


class Dates:
    """One column's cells, read in every order of day, month and year."""

    def __init__(self, text: pd.Series) -> None:
        found = parts(text, _STAMP)
        self._counts_of_days = matches(text, r"[1-6]\d{4}([.,]\d+)?")
        self._clock, self._zone = found["clock"], found["zone"]
        # Far fewer days than cells are distinct.
        self._codes, distinct = found["day"].str.lower().factorize()
        days = _hyphenated(pd.Series(distinct, dtype="string[pyarrow]"))
        unread = _Reading(np.full(len(days), "NaT", "datetime64[D]"), np.zeros(len(days), bool))
        shared = _read(days, _IN_ANY_ORDER, unread)
        self._readings = {order: _read(days, _FORMATS[order], shared) for order in _FORMATS}

    def could_be(self) -> np.ndarray:
        """(N,) whether a cell is a date in some order."""
        return np.any([reading.valid for reading in self._readings.values()], axis=0)[self._codes]

    def possible_orders(self, allowed: Sequence[str]) -> tuple[str, ...]:
        """Those of `allowed` in which most days are dates, less any whose years look like days."""
        counts = {order: self._readings[order].valid.sum() for order in allowed}
        best = tuple(order for order in allowed if counts[order] == max(counts.values()))
        return tuple(o for o in best if not self._readings[o].has_days_for_years) or best

    def refuse_ambiguity(self, orders: Sequence[str]) -> None:
        """Refuse unless all of `orders` give the same dates, and those have likely years."""
        first, *others = (self._readings[order] for order in orders)
        for other in others:
            refuse(
                ((first.days != other.days) & first.valid)[self._codes],
                "could have its day, month and year in more than one order",
                f"Pass {_options(orders)}.",
            )
        refuse(
            first.short[self._codes] & first.has_days_for_years,
            "seems to have the day where the year is expected",
            f"Pass {_options(_FORMATS)}, or write years with four digits.",
        )

    def refuse_other_orders(self, order: str, why: str) -> None:
        """Refuse dates that are not in `order`. `why` says what called for it."""
        unread = ~self._readings[order].valid
        others = [o for o, reading in self._readings.items() if (unread & reading.valid).any()]
        refuse(
            unread[self._codes] & self.could_be(),
            f"is not {order}, as {why}",
            f"Pass {_options(others)} if all are so, or correct the cell.",
        )

    def middle_year(self, order: str) -> int | None:
        """The year by which those of two digits get their century. None if there are no dates."""
        reading = self._readings[order]
        found = reading.years[self._codes][reading.valid[self._codes]]
        if not reading.short.any():
            return int(np.median(found)) if len(found) else None
        if (middle := years.middle(found % 100)) is None:
            problem = "could be of either of two centuries"
            refuse(reading.short[self._codes], problem, "Write years with four digits.")
        return middle

    def in_utc(self, order: str, middle_year: int | None) -> pd.Series:
        """The times, with NaT for each cell that is no date in this order."""
        refuse(
            self._counts_of_days,
            "seems to be a spreadsheet's count of days, which starts in 1900 or in 1904",
            "Format such cells as dates, and save the file again.",
        )
        reading = self._readings[order]
        days = reading.days.copy()
        if reading.short.any() and middle_year is not None:
            found = pd.DatetimeIndex(days[reading.short])
            year = years.in_full(found.year.to_numpy(), middle_year)
            fields = pd.DataFrame({"year": year, "month": found.month, "day": found.day})
            days[reading.short] = pd.to_datetime(fields, errors="coerce").to_numpy()
        clock = clocks.since_midnight(self._clock.mask(self._clock == "", "0"))
        local = pd.Series(days[self._codes] + clock.to_numpy("timedelta64[us]"), clock.index)
        times = local - clocks.offsets(self._zone).to_numpy("timedelta64[us]")
        for zone in self._zone[matches(self._zone, r"\w+(/[\w+-]+)+")].unique():
            rows = self._zone == zone
            with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError, OSError):
                there = local[rows].dt.tz_localize(zoneinfo.ZoneInfo(zone), "NaT", "NaT")
                times[rows] = there.dt.tz_convert(None)
        refuse(
            times.isna() & local.notna(),
            "has a time zone that is unknown, or could be several",
            "Write it as an offset, such as +05:30.",
        )
        return times


def _hyphenated(days: pd.Series) -> np.ndarray:
    days = days.where(matches(days, _DAY), "").str.replace(_MONTH, r"-\1-", regex=True)
    days = days.str.replace("st|nd|rd|th", "", regex=True)
    return days.str.replace("[-/.,' ]+", "-", regex=True).str.strip("-").to_numpy(object)


def _read(days: np.ndarray, formats: Sequence[str], so_far: _Reading) -> _Reading:
    """`so_far`, and each of the other days in the first of `formats` that it fits."""
    reading = _Reading(so_far.days.copy(), so_far.short.copy())
    for pattern in formats:
        if (unread := ~reading.valid & (days != "")).any():
            found = pd.to_datetime(days[unread], format=pattern, errors="coerce")
            reading.days[unread] = found.to_numpy()
            reading.short[unread] = found.notna() & ("%y" in pattern)
    return reading


def _options(orders: Collection[str]) -> str:
    return " or ".join(f"--dates {order}" for order in orders)
