"""Off the data, the correction fades to nothing and the interval widens.

A GP carries its trends on past the rows that it has seen, and is sure of them. That is wrong when
a cell is in another unit, mistyped, or a code such as -999, while the prediction is still good.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np


class Fading(NamedTuple):
    """Where one output's data end. All is in scaled units, for P columns with the prediction last.

    A row is off the data if a cell lies outside its column's range, or if its prediction does not
    go with its other cells. The second catches a wrong value that happens to lie within range.

    Attributes:
        rates: (P,) the share of the way to no correction, for each unit beyond a column's range.
        line: (P,) a linear guess at the prediction: the other columns' weights, then a constant.
        agreeing: (2,) the range of the prediction less that guess.
        variance: What is added off the data, for the black box's error when nothing corrects it.
        loudest: The most that the log noise's GP may give.
    """

    rates: Any
    line: Any
    agreeing: Any
    variance: Any
    loudest: Any

    @classmethod
    def never(cls, outputs: int, columns: int) -> Self:
        """For so many outputs, along a first axis."""
        shapes = (outputs, columns), (outputs, columns), (outputs, 2), (outputs,)
        rates, line, agreeing, variance = (np.zeros(shape, np.float32) for shape in shapes)
        return cls(rates, line, agreeing, variance, loudest=variance + np.inf)

    def oddness(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        """(N,) from 0 on the data to 1 well off it, for (N, P) rows and their (2, P) range."""
        guess = jnp.sum(x[:, :-1] * self.line[None, :-1], axis=1) + self.line[-1]
        by_column = jnp.max(self.rates[None] * _beyond(x, seen[:1], seen[1:]), axis=1)
        by_guess = jnp.max(self.rates) * _beyond(x[:, -1] - guess, *self.agreeing)
        way = jnp.minimum(jnp.maximum(by_column, by_guess), 1)
        return way**2 * (3 - 2 * way)  # Smooth at both ends, so a row just outside loses little.


def added_variance(oddness: Any, correction: Any, uncorrected: Any) -> Any:
    """The epistemic variance that odd rows gain, given that of the `uncorrected` errors.

    The correction that is left out may have been right, so two deviations reach as far as it.
    """
    return oddness * (uncorrected + (correction / 2) ** 2)


def unchecked_variance(beyond: Any) -> Any:
    """Epistemic variance for a prediction so far `beyond` all that were checked against targets.

    Such a prediction may be right, or may belong back among the others. The GPs cannot express
    that, since they see it on a logarithmic scale.
    """
    return (beyond / 2) ** 2  # Two deviations reach back to those.


def _beyond(values: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    return jnp.abs(values - jnp.clip(values, low, high))
