"""Scores for Gaussian predictions, and for intervals of any origin."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from uq_jax import checks
from uq_jax.metrics import inputs, seeds
from uq_jax.rows import alignment


@seeds.for_each
def nlpd(y: ArrayLike, prediction: ArrayLike, variance: ArrayLike) -> float:
    """Mean negative log density of a Gaussian, in nats. Lower is better.

    For a method with a density of its own, take `-log_prob(y).mean()` instead.
    """
    return float(-gaussian_log_prob(*_residuals(y, prediction, variance, zero=False)).mean())


@seeds.for_each
def crps(y: ArrayLike, prediction: ArrayLike, variance: ArrayLike) -> float:
    """Continuous ranked probability score of a Gaussian, in the units of `y`. Lower is better.

    At zero variance it is the absolute error.
    """
    residual, variance = _residuals(y, prediction, variance)
    deviation = np.sqrt(variance)
    z = residual / np.where(deviation > 0, deviation, 1)
    spread = deviation * (np.sqrt(2) * np.exp(-(z**2) / 2) - 1) / np.sqrt(np.pi)
    score = residual * special.erf(z / np.sqrt(2)) + spread
    return float(np.where(deviation > 0, score, np.abs(residual)).mean())


@seeds.for_each
def calibration_error(y: ArrayLike, prediction: ArrayLike, variance: ArrayLike) -> float:
    """Mean gap between level and coverage over 100 central Gaussian intervals, from 0 to 1."""
    residual, variance = _residuals(y, prediction, variance, zero=False)
    z = np.sort(np.abs(residual) / np.sqrt(variance), axis=None)
    levels = np.linspace(0, 1, 100)
    covered = np.searchsorted(z, special.ndtri((1 + levels) / 2), side="right") / z.size
    return float(np.abs(covered - levels).mean())


@seeds.for_each
def coverage(y: ArrayLike, low: ArrayLike, high: ArrayLike) -> float:
    """The share of `y` inside its interval, ends included. The ends may be infinite."""
    alignment.check(y=y, low=low, high=high)
    y = inputs.real("y", y)
    low, high = inputs.interval(low, high, y)
    return float(np.mean((low <= y) & (y <= high)))


@seeds.for_each
def interval_score(y: ArrayLike, low: ArrayLike, high: ArrayLike, level: float = 0.95) -> float:
    """Width plus 2 / (1 - level) times the miss, in the units of `y`. Lower is better.

    `level` is the coverage that the intervals claim (Gneiting and Raftery 2007).
    """
    alignment.check(y=y, low=low, high=high)
    y = inputs.real("y", y)
    low, high = inputs.interval(low, high, y)
    return float(interval_scores(y, low, high, checks.level(level)).mean())


def interval_scores(y: np.ndarray, low: np.ndarray, high: np.ndarray, level: float) -> np.ndarray:
    return widths(low, high) + 2 / (1 - level) * np.abs(y - np.clip(y, low, high))


def widths(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.subtract(high, low, out=np.zeros_like(low), where=low < high)


def gaussian_log_prob(residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -(np.log(2 * np.pi * variance) + residual**2 / variance) / 2


def _residuals(
    y: ArrayLike, prediction: ArrayLike, variance: ArrayLike, zero: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    alignment.check(y=y, prediction=prediction, variance=variance)
    y = inputs.real("y", y)
    residual = y - inputs.real("prediction", prediction, y)
    return residual, inputs.variance("variance", variance, y, zero=zero)
