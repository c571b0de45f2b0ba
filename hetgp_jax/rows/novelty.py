"""How unlike the fitted rows a row is: the Mahalanobis distance of its inputs and predictions.

It is large where each cell is usual but they do not go together. Dates and times of day are left
out, since new rows are expected to have new ones.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.rows.layout import Layout
from hetgp_jax.rows.scaled import Output
from hetgp_jax.rows.scaling import Scaling

_ROWS = 8192  # Show the covariance well enough.
# Each principal axis is an average over many rows, so that none of them can be read from it.
_MOST_AXES, _ROWS_AN_AXIS = 64, 20
_ROUNDS = 3  # Of subspace iteration, which is exact at once if all axes are kept.
_RIDGE = 0.01  # Added to each variance, so that a tenth of a deviation is never far.
_WILD = 4  # In deviations. A fitted value beyond it counts as this.


class Novelty(NamedTuple):
    """Of P scaled values, with K axes.

    Attributes:
        centre, axes, variances: (P,), (P, K) and (K,).
        rest: The variance along each other direction.
        size: The mean squared distance of the fitted rows.
    """

    centre: Any
    axes: Any
    variances: Any
    rest: Any
    size: Any

    @classmethod
    def of(cls, outputs: list[Output], layout: Layout) -> Self:
        """From the scaled sample."""
        rows = outputs[0].order[:_ROWS]
        predictions = np.column_stack([output.as_input[rows] for output in outputs])
        values = _joined(outputs[0].x[rows], predictions, layout).clip(-_WILD, _WILD)
        centre, (count, width) = values.mean(axis=0), values.shape
        centred, kept = values - centre, min(width, _MOST_AXES, count // _ROWS_AN_AXIS)
        basis = np.random.default_rng(0).normal(size=(width, kept))
        for _ in range(_ROUNDS):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
        along = centred @ basis
        variances, turn = np.linalg.eigh(along.T @ along / count)
        rest = max(centred.var(axis=0).sum() - variances.sum(), 0) / max(width - kept, 1)
        found = cls(centre, basis @ turn, variances + _RIDGE, np.asarray(rest + _RIDGE), None)
        return found._replace(size=np.asarray(max(found._squared_distances(values).mean(), 1.0)))

    def _squared_distances(self, values: np.ndarray) -> np.ndarray:
        centred = values - np.asarray(self.centre)
        along = (centred @ np.asarray(self.axes)) ** 2
        others = np.maximum(np.sum(centred**2, axis=1) - along.sum(axis=1), 0)
        return np.sum(along / np.asarray(self.variances), axis=1) + others / float(self.rest)


def scores(
    novelty: Novelty | None, scaling: Scaling, layout: Layout, x: np.ndarray, prediction: np.ndarray
) -> np.ndarray:
    """(N,) for the GP's inputs: standard normal, if the fitted rows were Gaussian.

    A fit of format version 1 has no `novelty`, and takes its columns to be independent.
    """
    values = _joined(*scaling.inputs(x, prediction), layout)
    if novelty is None:
        width = values.shape[1]
        novelty = Novelty(np.zeros(width), np.zeros((width, 0)), np.zeros(0), 1, width)
    # The cube root of a chi-squared variable is nearly normal (Wilson and Hilferty 1931).
    variance = 2 / (9 * float(novelty.size))
    root = np.cbrt(novelty._squared_distances(values) / float(novelty.size))
    return (root - 1 + variance) / np.sqrt(variance)


def timeless(layout: Layout) -> dict[str, slice]:
    """Where the inputs of each column lie, but for dates and times of day."""
    table = layout.table
    spans = table.spans
    return {c.name: spans[c.name] for c in table.columns if c.kind not in ("date", "time")}


def _joined(x: np.ndarray, predictions: np.ndarray, layout: Layout) -> np.ndarray:
    return np.hstack(
        [*(x[:, span] for span in timeless(layout).values()), predictions], dtype=float
    )
