"""Whole fits of a boosted Gaussian on the same residuals that HetGP gets."""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.common.timing.measuring import medians, timed

PATIENCE = 50
_ONE_ROW_REPEATS = 90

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


def one_row(fit: Callable[[Rows, Rows, int], Forecaster], table: str) -> dict[str, Any]:
    """The seconds from one row to its 95% interval, for a fit like those of `measure`."""
    rows = dict(np.load(table))
    columns = np.column_stack([rows["x"], rows["prediction"]])
    residual, first = rows["y"] - rows["prediction"], len(columns) // 5
    residual /= residual.std()
    forecast = fit((columns[first:], residual[first:]), (columns[:first], residual[:first]), 0)
    scores = stats.norm.ppf([0.025, 0.975])

    def interval() -> np.ndarray:
        mean, deviation = forecast(columns[:1])
        return mean + scores * deviation

    return medians({"s": interval}, _ONE_ROW_REPEATS)
