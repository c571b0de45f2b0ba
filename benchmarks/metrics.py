"""Metrics that only the comparisons with papers need. Arguments are as in `uq_jax.metrics`."""

import numpy as np
from numpy.typing import ArrayLike

from uq_jax import metrics
from uq_jax.metrics import inputs
from uq_jax.metrics.ranking import running_risk


def raulc(error: ArrayLike, score: ArrayLike) -> float:
    """Relative area under the lift curve: 1 for a perfect ranking, 0 for a constant score."""
    error = inputs.error("error", error)
    if np.ptp(error) == 0:
        raise ValueError("error is the same in every row, so no ranking can improve on another.")
    chance = float(error.mean())
    return (chance - metrics.aurc(error, score)) / (chance - metrics.aurc(error, error))


def augrc(error: ArrayLike, score: ArrayLike) -> float:
    """Area under the generalised risk-coverage curve, from coverage 0 (Traub et al. 2024).

    The generalised risk is the accepted rows' error as a share of all rows. Lower is better.
    """
    error = inputs.error("error", error)
    coverage = np.linspace(0, 1, error.size + 1)
    risk = np.append(0, running_risk(error, inputs.real("score", score, error)))
    return float(np.trapezoid(risk * coverage, coverage))


def ood_uce(foreign: ArrayLike, score: ArrayLike, bins: int = 10) -> float:
    """Calibration error of a score, scaled to span 0 to 1, as the chance that a row is foreign.

    The CUPID paper reports a metric of this name without defining it. This definition is ours,
    and its figures cannot be compared with the paper's.
    """
    foreign = inputs.binary("foreign", foreign)
    score = inputs.real("score", score, foreign)
    if np.ptp(score) == 0:
        raise ValueError("score is the same in every row, so it cannot be scaled to span 0 to 1.")
    return metrics.ece(foreign, (score - score.min()) / np.ptp(score), bins)
