"""Among very many columns, picks those on which the kernels start.

Idle columns swamp the distances between rows, and then no gradient points to the few that matter.
"""

import numpy as np

_MANY_COLUMNS = 48
ROWS = 8192  # Show any column that is worth starting on.
_BINS = 6
_FALSE_FINDS = 0.5  # Idle columns that are expected to pass.
_SHARE_OF_DISTANCE = 0.9  # That the columns which pass start with, unless they have more anyway.


def log_relevance(x: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """(C,) for (N, C) `x`: raised where a column alone tells of the residuals."""
    variance = x.var(0)
    if (columns := np.count_nonzero(variance)) <= _MANY_COLUMNS:
        return np.zeros(x.shape[1])
    from scipy.special import chdtri  # It is slow to import.

    # Ranks of the residuals show a change of their mean, and ranks of their sizes one of the noise.
    signs = [_scores(residual), _scores(np.abs(residual - np.median(residual)))]
    evidence = np.array([[_explained(column, sign) for sign in signs] for column in x.T]).max(1)
    passed = evidence > chdtri(_BINS - 1, _FALSE_FINDS / (2 * columns))
    if not passed.any():
        return np.zeros(x.shape[1])
    odds = _SHARE_OF_DISTANCE / (1 - _SHARE_OF_DISTANCE)
    return passed * np.log(max(odds * variance[~passed].sum() / variance[passed].sum(), 1)) / 2


def _scores(values: np.ndarray) -> np.ndarray:
    """Ranks of mean 0 and variance 1."""
    ranks = np.searchsorted(np.sort(values), values)
    return (ranks - ranks.mean()) / (ranks.std() or 1)


def _explained(column: np.ndarray, scores: np.ndarray) -> float:
    """The sum of squares that bins of `column` explain. For an idle one it is chi-squared."""
    bins = np.searchsorted(np.quantile(column, np.arange(1, _BINS) / _BINS), column)
    return np.sum(np.bincount(bins, scores) ** 2 / np.maximum(np.bincount(bins), 1))
