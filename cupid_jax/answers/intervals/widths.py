"""From calibration rows to the reach of an interval, with the split conformal guarantee.

Rows that taught the scale cannot also size it, so the others vouch for it. Where those are too few
for a level, all rows size the plug-in's own deviation, which none of them taught. That choice
depends only on counts, so the guarantee stays exact.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cupid_jax.answers.intervals import scale, teaching
from cupid_jax.answers.intervals.scale import Evidence, Scale
from uq_jax.conformal import Scores
from uq_jax.rows import batches

_FEWEST_VOUCHING = 20  # Enough for 95%.
_FEWEST_TEACHING = 10  # So that what is kept of them is an average over several.
_MOST_TEACHING = 4000  # More would not move a few dozen weights.
# A score counts for at most so many times this quantile of the scores in a variance: for normal
# errors 6.6 deviations. It has a floor, since a model may make no error at all.
_WILD, _WILD_QUANTILE, _LEAST_MEAN_SQUARE = 4, 0.9, 1e-12


class Widths(NamedTuple):
    """The `scale` that some calibration rows taught, and the `scores` of the others under it."""

    scale: Scale
    scores: Scores


def evidence(found: Any, columns: Any) -> Evidence:
    """From anything that has a prediction and the three scores, such as `Measures`."""
    shape = len(found.novelty), math.prod(found.prediction.shape[1:])
    return Evidence(
        prediction=found.prediction.reshape(shape),
        aleatoric=found.aleatoric.reshape(shape),
        epistemic=found.epistemic.reshape(shape),
        novelty=found.novelty,
        columns=columns,
    )


def learn(known: Evidence, residuals: np.ndarray, strata: np.ndarray | None) -> Widths | None:
    """From the targets less the predictions (N, ...), NaN if masked. None if the rows are few."""
    rows = len(residuals)
    count = min(rows // 2, rows - _FEWEST_VOUCHING, _MOST_TEACHING)
    if count < _FEWEST_TEACHING:
        return None
    teaches, vouches = np.split(np.random.default_rng(0).permutation(rows), [count])
    flat = residuals.reshape(rows, -1)
    taught = teaching.fit(batches.take(known, teaches), np.abs(flat[teaches]))
    shift, error = scale.expected(taught, batches.take(known, vouches))
    scores = np.abs(flat[vouches] - shift) / error
    order = np.argsort(scores[:, 0])  # So that a saved fit does not tell whose each score is.
    values = scores[order].reshape(-1, *residuals.shape[1:])
    return Widths(taught, Scores.of(values, batches.take(strata, vouches[order])))


def mean_square(scores: Scores) -> Any:
    """Of each output's scores: what turns a squared scale into a variance."""
    values = scores.values
    xp = values.__array_namespace__()
    values = xp.where(xp.isnan(values).all(axis=0, keepdims=True), 1, values)
    most = _WILD * xp.nanquantile(values, _WILD_QUANTILE, axis=0, keepdims=True)
    return xp.nanmean(xp.minimum(values, most) ** 2, axis=0).clip(_LEAST_MEAN_SQUARE)
