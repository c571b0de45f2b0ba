"""CUPID's scores on held-out rows, beside what the model gives without it."""

import numpy as np

from cupid_jax.answers import risk
from cupid_jax.answers.uncertainty import Uncertainty
from cupid_jax.rows import checks as inputs
from cupid_jax.rows.checks import Rows
from uq_jax import report as reports


def report(result: Uncertainty, rows: Rows, level: float) -> reports.Report:
    """The report for `result`, which was predicted for `rows`."""
    counted = inputs.counted(rows.mask, rows.y.shape)
    keep = slice(None) if counted.all() else counted
    calibrated, y = result._calibration is not None, rows.y[keep]
    if result._logits is None:
        prediction = result.prediction[keep]
        ours = reports.gaussian(y, prediction, result.aleatoric[keep], level=level)
        if calibrated:
            low, high = result.interval(level)
            interval = low[keep], high[keep]
            ours = reports.Forecast(prediction, ours.variance, interval, ours.log_prob, level)
        plain = reports.gaussian(y, prediction, level=level)
        return reports.regression(y, {"CUPID": ours, "constant variance": plain})

    odds = risk.log_odds_against(result._logits.astype(np.float64)).min(axis=-1)
    chances = {"risk": result.risk} if calibrated else {}
    chances["max softmax"] = np.exp(-np.logaddexp(0, -odds))
    scores = chances | {"aleatoric": result.aleatoric, "epistemic": result.epistemic}
    wrong = result._logits.argmax(axis=-1)[keep] != y
    return reports.classification(
        wrong, {name: score[keep] for name, score in scores.items()}, probabilities=list(chances)
    )
