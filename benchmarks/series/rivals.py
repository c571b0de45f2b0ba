"""Adaptive conformal intervals (Gibbs and Candès 2021), on four kinds of residual.

Each series of a table gets intervals of its own. The settings are searched on the rows that HetGP
is fitted on, by walking through their later half.
"""

import itertools
from typing import NamedTuple

import numpy as np

from benchmarks.series.problems import BLOCK, Forecasts
from uq_jax import metrics

# Whether residuals are taken less a moving mean, and over a moving scale.
RIVALS = {
    "plain": (False, False),
    "moving scale": (False, True),
    "moving mean": (True, False),
    "both": (True, True),
}
_STEPS, _WINDOWS, _HALF_LIVES = (0.005, 0.02), (100, 500), (2, 10, 50)


class Setting(NamedTuple):
    """The step of the level, how many scores are kept, and half-lives in steps, or None."""

    step: float
    window: int
    mean_life: float | None
    scale_life: float | None


def intervals(problem: Forecasts, rival: str, level: float) -> np.ndarray:
    """(2, T, S) the ends of the intervals for the steps after those that are known."""
    means, scales = (_HALF_LIVES if moving else [None] for moving in RIVALS[rival])
    settings = itertools.starmap(Setting, itertools.product(_STEPS, _WINDOWS, means, scales))
    residuals, known = problem.y - problem.prediction, problem.known
    start = known - known // 2 // BLOCK * BLOCK

    def score(setting: Setting) -> float:
        low, high = walk(residuals[:known], start, setting, level)
        return metrics.interval_score(residuals[start:known], low, high, level)

    ends = walk(residuals, start, min(settings, key=score), level)
    return problem.prediction[known:] + ends[:, known - start :]


def walk(residuals: np.ndarray, start: int, setting: Setting, level: float) -> np.ndarray:
    """(2, T - start, S) intervals for (T, S) residuals, each from the blocks before its own."""
    count = residuals.shape[1]
    mean, scale = np.zeros(count), np.abs(residuals[:start]).mean(0)
    scores, ends, miss_rate = np.zeros_like(residuals), [], np.full(count, 1 - level)
    edges = sorted({0, *range(start % BLOCK, len(residuals), BLOCK), len(residuals)})
    for first, last in itertools.pairwise(edges):
        errors = np.abs(residuals[first:last] - mean)
        scores[first:last] = errors / scale
        if first >= start:
            reach = scale * _quantile(scores[max(first - setting.window, 0) : first], miss_rate)
            ends += [(mean - reach, mean + reach)] * (last - first)
            miss_rate = miss_rate + setting.step * (1 - level - (errors > reach)).sum(0)
        scale = _moved(scale, errors, setting.scale_life)
        mean = _moved(mean, residuals[first:last], setting.mean_life)
    return np.swapaxes(ends, 0, 1)


def _quantile(scores: np.ndarray, miss_rate: np.ndarray) -> np.ndarray:
    """The conformal quantile of each column. Where that is infinite, the largest score."""
    rank = np.ceil((len(scores) + 1) * (1 - miss_rate)).astype(int).clip(1, len(scores))
    return np.sort(scores, axis=0)[rank - 1, np.arange(len(rank))]


def _moved(average: np.ndarray, values: np.ndarray, half_life: float | None) -> np.ndarray:
    if half_life is None:
        return average
    kept = 0.5 ** (1 / half_life)
    return (
        kept ** len(values) * average + (1 - kept) * kept ** np.arange(len(values))[::-1] @ values
    )
