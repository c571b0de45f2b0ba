"""Units in which unlike columns, and unlike distances, can be compared."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

FEWEST_ROWS = 5  # The bank keeps nothing that fewer rows share.
# Of anything in a fit at telling new rows from its own. Under `_STEADY_ROWS` a trial is so noisy
# that it must stay further below, by twice what its standard error is larger.
MOST_AUROC, _STEADY_ROWS = 0.64, 300
_FOLDS, _ENOUGH = 5, 500  # A fifth of the rows is left out at a time, until so many have been.
_EXTREME_SHARE = 0.002  # At each end. So many rows are pulled in before a deviation is taken.
_TOO_FEW_TO_PULL_IN = 8
_LEAST_SPREAD = 0.05  # Of a log distance: a change of 5% is never more than one deviation.
_DEVIATIONS_IN_RANGE = 6  # A sparse column's range counts for at most so many units.
# A flattened image is told by this many columns that come this near the same two ends.
_FEWEST_PIXELS, _END_TOLERANCE = 16, 0.05


def usual(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the deviation along the first axis, with the most extreme rows pulled in."""
    scores = _pulled_in(scores)
    spread = np.maximum(scores.std(axis=0), _LEAST_SPREAD, dtype=np.float32)
    return scores.mean(axis=0, dtype=np.float32), spread


def most_auroc(rows: int) -> float:
    """What a trial with so many new `rows` may show, in place of `MOST_AUROC`."""
    error, steady = ((12 * count) ** -0.5 for count in (rows, _STEADY_ROWS))
    return MOST_AUROC - 2 * max(error - steady, 0)


def folds(rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The numbers of most of `rows` rows and of the rest, which stand for new rows."""
    numbers = np.arange(rows)
    for fold in range(min(_FOLDS, rows, math.ceil(_ENOUGH * _FOLDS / rows))):
        yield numbers[numbers % _FOLDS != fold], numbers[fold::_FOLDS]


def without_lone_values(view: np.ndarray) -> np.ndarray:
    """`view` with each column cut to the range that `FEWEST_ROWS` reach, or an eighth of a few.

    A value far from all others would show through any average or axis that it is part of.
    """
    outer = min(FEWEST_ROWS - 1, len(view) // _TOO_FEW_TO_PULL_IN)
    columns = view.T.copy()  # They sort far quicker as rows.
    columns.sort()
    low, high = columns[..., [outer, -1 - outer]].T
    del columns
    return view.clip(low, high)


def of_columns(view: np.ndarray, channels: Sequence[np.ndarray]) -> np.ndarray:
    """(width,) the unit of each column of `view`. `channels` are the groups that share one."""
    units, low, high = np.ones(view.shape[1]), view.min(axis=0), view.max(axis=0)
    for columns in channels:
        units[columns] = _unit(view[:, columns].ravel())
    # The columns of a flattened image reach the same two ends, and share a unit. Its rarely inked
    # corners would otherwise be magnified.
    graded = ((view > low) & (view < high)).any(axis=0)
    if graded.sum() >= _FEWEST_PIXELS:
        bottom, top = np.median(low[graded]), np.median(high[graded])
        margin = _END_TOLERANCE * (top - bottom)
        full = graded & (low == bottom) & (high >= top - margin)
        if full.sum() > graded.sum() / 2 and high.max() <= top + margin:
            units[low == bottom] = _unit(view[:, full].ravel())
    return units


def _unit(values: np.ndarray) -> float:
    """One column's unit: its deviation, but a whole step for a flag, and more for a sparse one."""
    low, high = values.min(), values.max()
    if np.all((values == low) | (values == high)):
        return (high - low) or abs(high) or 1.0
    inner = _pulled_in(values)
    return max(inner.std(), np.ptp(inner) / _DEVIATIONS_IN_RANGE) or high - low


def _pulled_in(values: np.ndarray) -> np.ndarray:
    """`values` with the largest and smallest few, and at least one of each, moved to the rest."""
    if len(values) < _TOO_FEW_TO_PULL_IN:
        return values
    low = np.quantile(values, _EXTREME_SHARE, axis=0, method="higher")
    return np.clip(values, low, np.quantile(values, 1 - _EXTREME_SHARE, axis=0, method="lower"))
