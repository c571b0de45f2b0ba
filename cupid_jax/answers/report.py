"""CUPID's scores on held-out rows, beside what the model gives without it."""

import dataclasses

import numpy as np

from cupid_jax import masks
from cupid_jax.answers.calibration import warn_if_underestimated
from cupid_jax.answers.uncertainty import Uncertainty
from cupid_jax.rows.checks import Rows
from uq_jax import report


def of(result: Uncertainty, rows: Rows, level: float) -> report.Report:
    """The report for `result`, which was predicted for `rows`."""
    counted = masks.counted(rows.mask, rows.y.shape)
    keep = slice(None) if counted.all() else counted
    if "interval" in result._kind.offers:
        return _of_intervals(result, rows.y[keep], keep, level)
    return _of_errors(result, rows.y[keep], keep)


def _of_intervals(
    result: Uncertainty, y: np.ndarray, keep: slice | np.ndarray, level: float
) -> report.Report:
    prediction = result.prediction[keep]
    variance = result.aleatoric if result._calibration is None else result.variance
    ours = report.gaussian(y, prediction, variance[keep], level=level)
    if result._calibration is not None:
        low, high = result.interval(level)
        ours = dataclasses.replace(ours, interval=(low[keep], high[keep]))
    else:
        scores = result._kind.nonconformity(prediction, y, result.aleatoric[keep])
        warn_if_underestimated(scores, len(result.novelty), "reported")
    plain = report.gaussian(y, prediction, level=level)
    return report.regression(y, {"CUPID": ours, "constant variance": plain})


def _of_errors(result: Uncertainty, y: np.ndarray, keep: slice | np.ndarray) -> report.Report:
    odds = result._clues.odds.astype(np.float64)
    chances = {} if result._calibration is None else {"risk": result.risk}
    chances["max softmax"] = np.exp(-np.logaddexp(0, -odds))
    scores = chances | {"aleatoric": result.aleatoric, "epistemic": result.epistemic}
    wrong = result._clues.label[keep] != y
    return report.classification(
        wrong, {name: score[keep] for name, score in scores.items()}, probabilities=list(chances)
    )
