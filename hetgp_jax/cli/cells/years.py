"""Years of two digits: whether they are years at all, and of which century."""

import datetime

import numpy as np

# Years that run from 2009 or before to 2028 or after, but never past 2031, are days of the month.
_EARLY_DAY, _LATE_DAY, _MANY_DAYS = 9, 28, 10
# A column's years must leave a gap this long in the century, to show where they start.
_MIN_GAP = 10
# Years whose middle lies this far ahead are to come. From the second on, they are a century past.
_SURELY_AHEAD, _SURELY_PAST = 15, 20


def look_like_days(years: np.ndarray) -> bool:
    """Whether these numbers from 0 to 99 are spread as days of the month are."""
    distinct = np.unique(years)
    if len(distinct) < _MANY_DAYS:
        return False
    return bool(1 <= distinct[0] <= _EARLY_DAY and _LATE_DAY <= distinct[-1] <= 31)


def middle(years: np.ndarray) -> int | None:
    """The full year in the middle of these numbers from 0 to 99, or None if that is doubtful.

    They are taken to lie as close together as they can, so 40 to 99 and 00 to 05 are 1940 to 2005.
    """
    distinct = np.unique(years)
    gaps = np.diff(distinct, append=distinct[0] + 100)
    last, span = distinct[gaps.argmax()], 100 - gaps.max()
    now = datetime.date.today().year
    ahead = int(last - span // 2 - now) % 100
    if gaps.max() < _MIN_GAP or _SURELY_AHEAD < ahead < _SURELY_PAST:
        return None
    return now + ahead - 100 * (ahead >= _SURELY_PAST)


def in_full(years: np.ndarray, middle: int) -> np.ndarray:
    """Each in the century that puts it nearest to the year `middle`."""
    return middle + (years - middle + 50) % 100 - 50
