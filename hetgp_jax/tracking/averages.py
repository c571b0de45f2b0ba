"""Running averages that forget. All that a tracker knows of past rows is in these two."""

from typing import Any, NamedTuple, Self

import numpy as np


class Averages(NamedTuple):
    """For each of S series, the averages of one quantity at L half-lives.

    Attributes:
        values: (S, L) the averages.
        counts: (S, L) the rows behind each, as far as they are remembered.
    """

    values: Any
    counts: Any

    @classmethod
    def of(cls, values: np.ndarray, half_lives: int) -> Self:
        """From (S,) `values`, which each count as one row."""
        repeated = np.repeat(values[:, None], half_lives, axis=1)
        return cls(repeated, np.ones_like(repeated))

    def added(self, series: np.ndarray, values: np.ndarray, half_lives: np.ndarray) -> Self:
        """With the next (N,) `values`, oldest first. Half-lives count the rows of one series."""
        kept = 0.5 ** (1 / half_lives)
        rows = np.bincount(series, minlength=len(self.values))
        later = np.empty_like(series)  # For each row, those of its series that follow it.
        order = np.argsort(series, kind="stable")
        later[order] = np.cumsum(rows)[series[order]] - 1 - np.arange(len(series))
        weights = kept ** later[:, None]

        counts = self.counts * kept ** rows[:, None]
        totals = self.values * counts
        np.add.at(counts, series, weights)
        np.add.at(totals, series, weights * values[:, None])
        return type(self)(totals / counts, counts)


class Regression(NamedTuple):
    """Ridge regression of T targets on K features, in which old rows count less and less.

    Attributes:
        gram: (K, K) the weighted sum of the products of features.
        cross: (K, T) that of the features times the targets.
        coefficients: (K, T) the solution.
        whitening: (K, K) gives a row's features the length of its prediction's standard error.
    """

    gram: Any
    cross: Any
    coefficients: Any
    whitening: Any

    @classmethod
    def empty(cls, features: int, targets: int) -> Self:
        zeros = np.zeros((features, targets))
        return cls(np.zeros((features, features)), zeros, zeros, np.eye(features))

    def added(
        self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, kept: float, ridge: Any
    ) -> Self:
        """With (N, K) features and (N, T) targets. A share `kept` of the older rows remains."""
        gram = kept * self.gram + (x.T * weights) @ x
        cross = kept * self.cross + (x.T * weights) @ y
        sizes, axes = np.linalg.eigh(gram + ridge * np.eye(len(gram)))
        whitening = axes / np.sqrt(np.maximum(sizes, np.min(ridge)))
        return type(self)(gram, cross, whitening @ (whitening.T @ cross), whitening)
