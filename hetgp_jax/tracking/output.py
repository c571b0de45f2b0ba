"""All that is followed of one output: its bias, its noise and its coverage."""

from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.tracking.bias import Bias, Shift
from hetgp_jax.tracking.blocks import GAUSSIAN_SIZE, Between, Cues, Span
from hetgp_jax.tracking.coverage import Coverage
from hetgp_jax.tracking.noise import Noise, Size
from hetgp_jax.tracking.series import LEAST_ROWS

# In expected errors: a larger one counts as this, so that one wild target moves little. If most of
# a block's errors are large the limit rises with them, so that a jump is followed at once.
_WILDEST = 5.0
# A mean absolute error is 0.8 deviations for Gaussian noise, and fewer for heavier tails.
_SIZE_PER_DEVIATION = (0.4, 0.9)
_MOST_COLUMNS, _ROWS_A_COLUMN = 16, 10
# A column is regressed on only if this share of rows differ from its commonest value. The averages
# of a column that is nearly always 0 would be those of its last few rows.
_LEAST_VARYING = 0.1


class Forecast(NamedTuple):
    """The mean and the two variances of N residuals, and how they were arrived at."""

    mean: Any
    aleatoric: Any
    epistemic: Any
    shift: Shift
    size: Size


class Output(NamedTuple):
    """The state for one output.

    Attributes:
        columns: (K,) the places of the inputs that the bias is regressed on.
        size_per_deviation: The mean absolute error of the GP's distributions, in their deviations.
    """

    columns: Any
    size_per_deviation: Any
    bias: Bias
    noise: Noise
    coverage: Coverage

    @classmethod
    def first(cls, columns: np.ndarray, series: int, cues: Cues, residual: Between) -> Self:
        """Before any row is replayed, with the sizes of the GP's errors on its own rows."""
        deviation = np.sqrt(cues.aleatoric + cues.epistemic)
        typical = GAUSSIAN_SIZE * deviation
        errors = residual.spread_out(cues.correction, typical) - cues.correction[:, None]
        errors = np.where(np.isnan(residual.low), typical, np.abs(errors).mean(1))
        sizes = np.minimum(errors, _WILDEST * deviation)

        def means(values: np.ndarray) -> np.ndarray:
            rows = np.bincount(cues.series, minlength=series)
            totals = np.bincount(cues.series, values, series)
            return np.where(rows >= LEAST_ROWS, totals / np.maximum(rows, 1), values.mean())

        return cls(
            columns=columns,
            size_per_deviation=np.clip(np.mean(sizes / deviation), *_SIZE_PER_DEVIATION),
            bias=Bias.empty(series, cues.inputs.shape[1]),
            noise=Noise.of(means(sizes), means(np.log(cues.aleatoric) / 2)),
            coverage=Coverage.first(),
        )

    def forecast(self, cues: Cues, xp: Any) -> Forecast:
        size = self.noise.forecast(cues, xp)
        shift = self.bias.forecast(cues, size.calm, xp)
        factor = self.size_per_deviation**-2.0
        doubt = size.expected**2 - size.noise**2 + shift.doubt
        return Forecast(shift.mean, factor * size.noise**2, factor * doubt, shift, size)

    def learned(
        self, span: Span, cues: Cues, said: Forecast, residual: Between, ranks: Between | None
    ) -> Self:
        """With (N,) residuals, and unless None their `ranks`: the `cdf` that they were given."""
        shift, size = said.shift, said.size
        expected = np.sqrt(size.expected**2 + shift.doubt)
        errors, usual_errors = (
            residual.spread_out(said.mean, each) - said.mean[:, None]
            for each in (expected, size.usual)
        )
        sizes = np.abs(errors).mean(1)
        surprise = np.median(sizes / expected) if len(sizes) > 2 else 1
        limit = _WILDEST * expected * max(surprise, 1)
        tamed = said.mean + errors.mean(1).clip(-limit, limit)
        return self._replace(
            bias=self.bias.learned(cues, shift, tamed, expected, size.usual, span),
            noise=self.noise.learned(
                cues, size, np.minimum(np.abs(usual_errors).mean(1), limit), sizes / expected, span
            ),
            coverage=self.coverage if ranks is None else self.coverage.learned(ranks, span),
        )


def regressors(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(D, K) for each output in `y`, the places of the (N, C) `inputs` that follow it most."""
    commonest = np.array([np.unique(column, return_counts=True)[1].max() for column in inputs.T])
    varying = np.flatnonzero(commonest <= (1 - _LEAST_VARYING) * len(inputs))
    centred = inputs[:, varying] - inputs[:, varying].mean(0)
    likeness = np.abs((y - y.mean(0)).T @ centred) / np.linalg.norm(centred, axis=0)
    count = min(_MOST_COLUMNS, len(inputs) // _ROWS_A_COLUMN)
    return varying[np.argsort(-likeness, axis=1)[:, :count]]
