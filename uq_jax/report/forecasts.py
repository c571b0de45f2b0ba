"""What a regression method said about held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from uq_jax import checks
from uq_jax.metrics import inputs, seeds
from uq_jax.metrics.regression import gaussian_log_prob
from uq_jax.report.estimates import Entries
from uq_jax.rows import alignment


@dataclass(frozen=True, eq=False)
class Forecast:
    """Every array has the shape of `y`, or a first axis of seeds before it.

    All but the interval may be None, and the figures that need them are then left out.
    """

    prediction: ArrayLike | None
    variance: ArrayLike | None  # in squared target units
    interval: tuple[ArrayLike, ArrayLike]  # low and high
    log_prob: ArrayLike | None  # log density at `y`
    level: float = 0.95  # the coverage that `interval` claims


def gaussian(
    y: ArrayLike,
    prediction: ArrayLike,
    variance: ArrayLike | None = None,
    *,
    level: float = 0.95,
    mask: ArrayLike | None = None,
) -> Forecast:
    """The Gaussian forecast of `y`. Without `variance`, it is the constant-variance baseline.

    The constant is the mean squared residual of these very rows, one for each output on the last
    axis. No other constant has a lower NLPD on them, so the baseline errs on the strong side. With
    a `mask`, only the entries where that is true count.
    """
    alignment.check(y=y, prediction=prediction, variance=variance)
    y, level = inputs.real("y", y), checks.level(level)
    each = seeds.apart(y, prediction=prediction, variance=variance)
    counted = Entries.where(mask, y.shape).counted
    found = [_gaussian(y, level, True if counted is None else counted, **seed) for seed in each]
    prediction, variance, low, high, log_prob = found[0] if len(each) == 1 else np.stack(found, 1)
    return Forecast(prediction, variance, (low, high), log_prob, level)


def interval(
    low: ArrayLike, high: ArrayLike, *, prediction: ArrayLike | None = None, level: float = 0.95
) -> Forecast:
    """The forecast of a method that gives no distribution, such as quantile regression."""
    return Forecast(prediction, None, (low, high), None, level)


def checked(name: str, forecast: Forecast, y: np.ndarray) -> list[dict[str, np.ndarray]]:
    """For each seed, those of the forecast's arrays that it has, with `low` and `high` apart."""
    if not isinstance(forecast, Forecast):
        raise TypeError(
            f"forecasts[{name!r}] must be a Forecast, not {type(forecast).__name__}. "
            "`gaussian(y, prediction, variance)` makes one, and so does `interval(low, high)`."
        )
    kinds: dict[str, Any] = {
        "prediction": inputs.real,
        "variance": inputs.variance,
        "log_prob": inputs.unbounded,
    }
    given = {field: value for field in kinds if (value := getattr(forecast, field)) is not None}
    (low, high), found = forecast.interval, []
    for seed in seeds.apart(y, low=low, high=high, **given):
        arrays = {field: kinds[field](f"{field} of {name!r}", seed[field], y) for field in given}
        ends = inputs.interval(seed["low"], seed["high"], y, f" of {name!r}")
        found.append(arrays | dict(zip(("low", "high"), ends, strict=True)))
    return found


def _gaussian(
    y: np.ndarray, level: float, counted: Any, prediction: Any, variance: Any
) -> tuple[Any, ...]:
    prediction = inputs.real("prediction", prediction, y)
    residual = y - prediction
    if variance is None:
        axes, counted = tuple(range(max(y.ndim - 1, 1))), np.broadcast_to(counted, y.shape)
        constant = np.sum(residual**2, axes, where=counted) / counted.sum(axes).clip(1)
        variance = np.full(y.shape, np.maximum(constant, np.finfo(float).tiny))
    variance = inputs.variance("variance", variance, y, zero=False)
    reach = special.ndtri((1 + level) / 2) * np.sqrt(variance)
    log_prob = gaussian_log_prob(residual, variance)
    return prediction, variance, prediction - reach, prediction + reach, log_prob
