"""Are stated probabilities and variances the right size? Lower is better."""

import numpy as np
from numpy.typing import ArrayLike

from uq_jax import checks
from uq_jax.metrics import inputs, seeds
from uq_jax.rows import alignment

MAX_BINS = 1_000_000
# A value this little below an edge is on it: 0.7 in float32 and 1 - 0.9 in any precision lie just
# below. It is a few roundings of float32 at the range's end, but never much of a bin.
_ROUNDING, _MOST_OF_A_BIN = 2**-22, 0.01


@seeds.for_each
def brier(outcome: ArrayLike, probability: ArrayLike) -> float:
    """Mean squared difference between whether an event happened and its stated probability."""
    alignment.check(outcome=outcome, probability=probability)
    outcome = inputs.binary("outcome", outcome)
    return float(np.mean((inputs.probability("probability", probability, outcome) - outcome) ** 2))


@seeds.for_each
def ece(outcome: ArrayLike, probability: ArrayLike, bins: int = 10) -> float:
    """Expected calibration error, in bins of equal width from 0 to 1 (Naeini et al. 2015).

    Pass whether each row was right with the confidence, or whether it was wrong with the risk.
    """
    alignment.check(outcome=outcome, probability=probability)
    outcome = inputs.binary("outcome", outcome)
    probability = inputs.probability("probability", probability, outcome)
    return _mean_gap(*bin_means(outcome, probability, bins, 0, 1))


@seeds.for_each
def uce(error: ArrayLike, variance: ArrayLike, bins: int = 10) -> float:
    """Uncertainty calibration error (Laves et al. 2020), in the units of `variance`.

    `error` is the squared error. Bins have equal width, from the least variance to the greatest.
    """
    alignment.check(error=error, variance=variance)
    error = inputs.error("error", error)
    variance = inputs.variance("variance", variance, error)
    return _mean_gap(*bin_means(error, variance, bins, variance.min(), variance.max()))


def bin_means(
    observed: np.ndarray, stated: np.ndarray, bins: int, low: float, high: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean observed value, mean stated value and count in each bin of `stated` that has entries.

    A bin holds its lower edge, and the last bin its upper edge too.
    """
    if checks.positive_int("bins", bins) > MAX_BINS:
        raise ValueError(f"bins must be at most {MAX_BINS:,}, not {bins:,}. Ten is usual.")
    inner_edges = low + (high - low) * np.arange(1, bins) / bins
    slack = min(_ROUNDING * max(abs(low), abs(high)), _MOST_OF_A_BIN * (high - low) / bins)
    index = np.searchsorted(inner_edges - slack, stated.ravel(), side="right")
    counts = np.bincount(index)
    filled = counts > 0
    observed, stated = (np.bincount(index, v.ravel())[filled] for v in (observed, stated))
    return observed / counts[filled], stated / counts[filled], counts[filled]


def _mean_gap(observed: np.ndarray, stated: np.ndarray, counts: np.ndarray) -> float:
    return float(np.average(np.abs(observed - stated), weights=counts))
