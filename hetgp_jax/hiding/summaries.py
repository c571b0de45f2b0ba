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
    wild = np.clip(len(ordered) // _ROWS_FOR_EACH_WILD, 1, SEVERAL - 1)
    count = max(len(ordered) // 2, wild + 2)
    tails = ordered[wild:count], ordered[::-1][wild:count]
    return np.stack([tail[0] + _TAIL_WIDTHS * np.mean(tail - tail[-1:], axis=0) for tail in tails])
