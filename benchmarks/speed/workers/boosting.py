"""Whole fits of a boosted Gaussian on the same residuals that HetGP gets."""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.common.timing.measuring import timed

PATIENCE = 50

Rows = tuple[np.ndarray, np.ndarray]
Forecaster = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From columns to means and deviations."""


def measure(
    fit: Callable[[Rows, Rows, int], Forecaster], table: str, seeds: list[int]
) -> dict[str, Any]:
    """For each seed, `fit` on 80% of the rows, stopping early on the others."""
    rows = dict(np.load(table))
    columns = np.column_stack([rows["x"], rows["prediction"]])
    test_columns = np.column_stack([rows["test_x"], rows["test_prediction"]])
    residual, test_residual = (
        rows["y"] - rows["prediction"],
        rows["test_y"] - rows["test_prediction"],
    )
    unit, times, scores = residual.std(), [], []
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(residual))
        stop, train = ((columns[i], residual[i] / unit) for i in np.split(order, [len(order) // 5]))
        seconds, forecast = timed(fit, train, stop, seed)
        mean, deviation = forecast(test_columns)
        times.append(seconds)
        scores.append(-stats.norm.logpdf(test_residual, unit * mean, unit * deviation).mean())
    return {"fit s": statistics.median(times), "NLPD": np.mean(scores)}
