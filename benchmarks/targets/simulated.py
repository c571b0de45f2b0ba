"""Targets whose true distribution is known, behind a black box that gives their true mean."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats


class Known(NamedTuple):
    """Rows, with each one's true chance of 0 and the true log mass or density of its target."""

    x: np.ndarray
    y: np.ndarray
    prediction: np.ndarray
    chance_of_zero: np.ndarray
    log_prob: np.ndarray


def poisson(rng: np.random.Generator, rows: int) -> Known:
    """Means from about 0.1 to 20."""
    x = rng.normal(size=(rows, 4))
    mean = np.exp(0.3 + 0.8 * x[:, 0] + 0.5 * np.sin(2 * x[:, 1]))
    y = rng.poisson(mean)
    return Known(x, y, mean, np.exp(-mean), stats.poisson.logpmf(y, mean))


def clipped_normal(rng: np.random.Generator, rows: int) -> Known:
    """About a third of the targets are 0."""
    x = rng.normal(size=(rows, 4))
    centre, deviation = 0.6 + x[:, 0] + 0.5 * np.sin(2 * x[:, 1]), np.exp(0.3 * np.tanh(x[:, 2]))
    y, score = np.maximum(rng.normal(centre, deviation), 0), centre / deviation
    mean = centre * stats.norm.cdf(score) + deviation * stats.norm.pdf(score)
    inside = stats.norm.logpdf(y, centre, deviation)
    return Known(x, y, mean, stats.norm.sf(score), np.where(y, inside, stats.norm.logsf(score)))


SIMULATIONS: dict[str, Callable[[np.random.Generator, int], Known]] = {
    "Poisson counts": poisson,
    "a clipped normal": clipped_normal,
}
