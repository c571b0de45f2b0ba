"""Scores of a predictive distribution, whatever its shape, and their summaries over seeds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats

from benchmarks.common.regression.methods import Outcome
from uq_jax.metrics.calibration import bin_means

LEVELS = np.linspace(0.05, 0.95, 10)
TIMES = "Times are the first seed's processor seconds, with compilation wherever a shape is new."

Scores = Mapping[str, Mapping[str, Sequence[float]]]  # by method and figure, over seeds
Records = dict[str, Any]  # by problem; each has its `Scores` under "scores"


class Losses(NamedTuple):
    """For each of N rows: its squared error, its negative log density, and (N, 10) whether the
    central interval of each of `LEVELS` holds it."""

    squared: np.ndarray
    nlpd: np.ndarray
    covered: np.ndarray

    @classmethod
    def of(cls, said: Any, y: np.ndarray, unit: float = 1.0) -> Self:
        """From `said.prediction`, `.log_prob` and `.interval`, with targets measured in `unit`."""
        covered = [(low <= y) & (y <= high) for low, high in map(said.interval, LEVELS)]
        squared = ((y - said.prediction) / unit) ** 2
        return cls(squared, -said.log_prob(y) - np.log(unit), np.transpose(covered))

    def figures(self, outcome: Outcome, rows: Any = slice(None)) -> dict[str, float]:
        """The means over `rows`, and the times of `outcome`."""
        coverage = self.covered[rows].mean(axis=0)
        return {
            "RMSE": np.sqrt(self.squared[rows].mean()),
            "NLPD": self.nlpd[rows].mean(),
            "calibration error": np.abs(coverage - LEVELS).mean(),
            "95% coverage": coverage[-1],
            "training time": outcome.training,
            "test time": outcome.test,
        }


def binned_bias(y: np.ndarray, prediction: np.ndarray) -> float:
    """The HetGP authors' ECE: the bias in each tenth of [0, 1] and beyond each end, averaged."""
    observed, stated, counts = bin_means(y, prediction, 12, -0.1, 1.1)
    return float(np.average(np.abs(observed - stated), weights=counts))


def paired(ours: np.ndarray, theirs: np.ndarray) -> dict[str, float]:
    """The mean of `ours - theirs`, two losses of the same rows, and its two-sided t-test."""
    difference = ours - theirs
    p = stats.ttest_1samp(difference, 0).pvalue if np.ptp(difference) else 1.0
    return {"difference": difference.mean(), "p": p}


def over_seeds(runs: Sequence[Mapping[str, Mapping[str, float]]]) -> Scores:
    """From each seed's figures by method, the lists over seeds. Only the first seed is timed."""
    return {
        method: {
            figure: [run[method][figure] for run in runs[: 1 if figure.endswith("time") else None]]
            for figure in figures
        }
        for method, figures in runs[0].items()
    }


def mean(scores: Scores, method: str, figure: str) -> float:
    return float(np.mean(np.array(scores[method][figure], float)))


def means(records: Records, method: str, figure: str) -> np.ndarray:
    """For each problem, the mean over seeds."""
    return np.array([mean(record["scores"], method, figure) for record in records.values()])
