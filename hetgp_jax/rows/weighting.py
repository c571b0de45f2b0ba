"""How much each row counts: by the weight that it was given, and by how like its group it is."""

from collections.abc import Iterable

import numpy as np

from hetgp_jax.hiding.stand_ins import averages


def of(
    columns: Iterable[np.ndarray], residual: np.ndarray, given: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """(N,) weights that add up to the number of independent rows that these are worth.

    Only the ratios of the `given` weights matter: they are scaled to Kish's effective number. Rows
    with one label in `groups` are then divided by Moulton's design effect, 1 + (n - 1) a b for n
    rows, where a and b are the shares of variance that lie between the groups in the residuals and
    in the column that shows groups most. So n copies of a row count as one.
    """
    given = given / given.max()
    weights = given * given.sum() / np.sum(given**2)
    _, labels, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) in (1, len(labels)):
        return weights
    ranks = np.searchsorted(np.sort(residual), residual)  # So that a wild row cannot decide.
    alike = _between(labels, ranks) * max(_between(labels, column) for column in columns)
    return weights / (1 + (sizes[labels] - 1) * alike)


def _between(labels: np.ndarray, values: np.ndarray) -> float:
    """The intraclass correlation: the share of the variance that is not within the groups."""
    within = np.sum((values - averages(labels, values)[labels]) ** 2)
    within /= len(labels) - labels.max() - 1
    return max(1 - within / np.var(values, ddof=1), 0) if np.ptp(values) else 0.0
