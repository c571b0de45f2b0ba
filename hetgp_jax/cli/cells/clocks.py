"""Times of day, durations and time zones."""

import re

import numpy as np
import pandas as pd

from hetgp_jax.cli.cells.text import floats, matches, parts

_HALF = r" ?[ap]\.?m\b\.?"
CLOCK = rf"\d\d?(?:(?::\d\d?:\d\d?(?:[.,]\d+)?|:\d\d)(?:{_HALF})?|{_HALF})"
# How a duration such as 45:30 is meant.
HOURS_AND_MINUTES, MINUTES_AND_SECONDS = "h:mm", "m:ss"

_DAY = pd.Timedelta(days=1)
_CLOCK_PARTS = (
    r"(?P<hours>\d\d?)(?::(?P<minutes>[0-5]?\d))?(?::(?P<seconds>[0-5]?\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
)
# UTC+5:30 is ahead of UTC, as people mean it. POSIX, which dateutil follows, has it behind.
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])(0?\d|1[0-4]):?([0-5]\d)?")
# In hours. The likes of IST, BST and CST stand for several zones, and so are left out.
_ZONES = {"": 0, "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2}
_ZONES |= {"eest": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "est": -5, "edt": -4, "mst": -7}
_ZONES |= {"mdt": -6, "pst": -8, "pdt": -7}

_COUNT = r"\d+(?:\.\d+)?"
_IN_WORDS = rf"-?(?:{_COUNT} ?(?:d|days?|h|hrs?|hours?|m|mins?|minutes?|ms|s|secs?|seconds?),? ?)+"
_WITH_COLONS = r"(?:-?\d+ days?,? \+?|[+-])?\d+:[0-5]\d:[0-5]\d(?:\.\d+)?"
_ISO = rf"P\d+D|P(?:\d+D)?T(?:\d+H)?(?:\d+M)?(?:{_COUNT}S)?"
_TWO_PARTS = r"[+-]?\d+:[0-5]\d"


def since_midnight(clock: pd.Series) -> pd.Series:
    """The durations that cells such as 18:36:40 and 6:36 PM stand for, or NaT."""
    found = parts(clock.str.lower(), _CLOCK_PARTS)
    hours = floats(found["hours"])
    minutes = np.nan_to_num(floats(found["minutes"]))
    seconds = np.nan_to_num(floats(found["seconds"].str.replace(",", ".")))
    of_twelve, afternoon = found["half"].ne("").to_numpy(bool), found["half"].isin(["p"]).to_numpy()
    hours = np.where(of_twelve, np.where(hours <= 12, hours % 12, np.nan), hours) + 12 * afternoon
    microseconds = np.round(1e6 * (3600 * hours + 60 * minutes + seconds))
    elapsed = pd.Series(pd.to_timedelta(microseconds, "us"), clock.index)
    return elapsed.where(elapsed <= _DAY)


def offsets(zones: pd.Series) -> pd.Series:
    """How far each zone, such as +0530, GMT-5 or CET, is ahead of UTC. NaT if that is not known."""
    codes, distinct = zones.factorize()
    hours = np.array([_hours_ahead(zone.lower()) for zone in distinct], float)[codes]
    return pd.Series(pd.to_timedelta(np.round(60 * hours), "min"), zones.index)


def times(text: pd.Series) -> pd.Series:
    """Times of day, in UTC if they have a zone. NaT for other cells."""
    found = parts(text, rf"(?i)(?P<clock>{CLOCK}) ?(?P<zone>.*)")
    return (since_midnight(found["clock"]) - offsets(found["zone"])) % _DAY


def durations(text: pd.Series, two_parts: str) -> pd.Series:
    """Of cells such as 1 days 03:55:00, 27:10, 1h 30m and PT90M, or a zone. NaT for others."""
    clock = r"\1\2:\3:00" if two_parts == HOURS_AND_MINUTES else r"\1 0:\2:\3"
    spelled = text.str.replace(r"^([+-]?)(\d+):(\d\d)$", clock, regex=True)
    # With decimals, the second of two parts is seconds.
    spelled = spelled.str.replace(r"^([+-]?)(\d+):(\d\d\.\d+)$", r"\1 0:\2:\3", regex=True)
    known = matches(text, rf"{_IN_WORDS}|{_WITH_COLONS}|{_ISO}|{_TWO_PARTS}(?:\.\d+)?")
    spelled = spelled.where(known, "").str.replace(r"(hr|min|sec)s", r"\1", regex=True)
    spelled = spelled.str.replace(r"d(ays?)?", "days", regex=True)
    zones = offsets(text.where(matches(text, r"(?i)(utc|gmt).*"), "?"))
    return pd.to_timedelta(spelled.astype(object), errors="coerce").fillna(zones)


def two_parts_of(text: pd.Series) -> str:
    """Beside 1:02:10, a stopwatch's 59:30 is minutes and seconds. Alone it is taken for hours."""
    longer = matches(text, r"\d+:\d\d(?::\d\d(?:\.\d+)?|\.\d+)").any()
    stopwatch = longer and matches(text, _TWO_PARTS).any()
    return MINUTES_AND_SECONDS if stopwatch else HOURS_AND_MINUTES


def _hours_ahead(zone: str) -> float:
    zone = re.sub(r" ?[(\[].*[)\]]$", "", zone)  # As in GMT+0530 (India Standard Time).
    if offset := _OFFSET.fullmatch(zone):
        sign, hours, minutes = offset.groups("0")
        return (int(hours) + int(minutes) / 60) * (-1 if sign == "-" else 1)
    return _ZONES.get(zone, np.nan)
