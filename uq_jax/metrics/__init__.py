"""Scores for any method's uncertainty, on plain arrays.

Every function takes what happened first and what the method said second, and returns a float.
The arrays have one shape, give or take a last axis of length 1, and each entry counts once, so
per-pixel maps need no flattening. A larger score means less certain. Row order never matters.
What the method said may have a first axis of S seeds, and the result is then an array of S figures.

>>> from uq_jax import metrics
>>> metrics.auroc([False, False, True], [0.1, 0.4, 0.8])
1.0
"""

from uq_jax.metrics.calibration import brier, ece, uce
from uq_jax.metrics.ranking import aupr, aurc, auroc, ause, fpr95, pearson, spearman
from uq_jax.metrics.regression import calibration_error, coverage, crps, interval_score, nlpd

__all__ = [
    "aupr",
    "aurc",
    "auroc",
    "ause",
    "brier",
    "calibration_error",
    "coverage",
    "crps",
    "ece",
    "fpr95",
    "interval_score",
    "nlpd",
    "pearson",
    "spearman",
    "uce",
]
