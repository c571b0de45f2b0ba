"""The centre and the range of a column, as averages: a median or a maximum is one row's value."""

import numpy as np

from hetgp_jax.hiding.stand_ins import SEVERAL

# A range is estimated from the outermost rows on each side, but for the four that could be wild.
_TAIL_ROWS = 25
_ROWS_FOR_EACH_WILD = 8  # A table of under 32 rows cannot spare four.
# The range ends so many of the tail's own widths past its first row. Of new rows about one in
# 2 N lies beyond, whether the column is bounded or has an exponential tail.
_TAIL_WIDTHS = 3


def centre(ordered: np.ndarray) -> float:
    """The mean of the middle few of a rising column."""
    count = min(SEVERAL, len(ordered) - 2)
    return mean(ordered[(len(ordered) - count + 1) // 2 :][:count])


def mean(values: np.ndarray) -> float:
    """A mean that is exact if the values are all alike."""
    return values[0] + np.mean(values - values[0])


def extremes(values: np.ndarray) -> np.ndarray:
    """The least and the greatest rows of each column of `values`, rising: all that `ends` reads."""
    if len(values) <= 2 * _TAIL_ROWS:
        return np.sort(values, axis=0)
    kept = np.r_[:_TAIL_ROWS, -_TAIL_ROWS:0]
    return np.column_stack([np.sort(column)[kept] for column in values.T])


def ends(ordered: np.ndarray) -> np.ndarray:
    """(2, C) the range in which new rows are to be expected, from the `extremes` of C columns."""
    return _reaching(ordered, _TAIL_WIDTHS)


def ends_for(ordered: np.ndarray, rows: int, chance: float) -> np.ndarray:
    """`ends` of so many `rows`, but so wide that a new row passes each with at most this `chance`.

    It passes the tail's first row with the chance (wild + 1) / rows. For an exponential tail whose
    width is the mean of m gaps, it goes k widths further with the chance (1 + k / m)^-m.
    """
    wild, count = _tail(ordered)
    gaps = count - wild - 1
    return _reaching(
        ordered, max(gaps * (((wild + 1) / rows / chance) ** (1 / gaps) - 1), _TAIL_WIDTHS)
    )


def _tail(ordered: np.ndarray) -> tuple[int, int]:
    """The places, counted from either end, at which a tail starts and stops."""
    wild = int(np.clip(len(ordered) // _ROWS_FOR_EACH_WILD, 1, SEVERAL - 1))
    return wild, max(len(ordered) // 2, wild + 2)


def _reaching(ordered: np.ndarray, widths: float) -> np.ndarray:
    tails = (side[slice(*_tail(ordered))] for side in (ordered, ordered[::-1]))
    return np.stack([tail[0] + widths * np.mean(tail - tail[-1:], axis=0) for tail in tails])
