"""The kernels of the two presets. Any other `tinygp.kernels.Kernel` can take their place.

Both take distances from one matrix product, which needs far less memory than tinygp's pairwise
differences.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from tinygp import kernels

__all__ = ["ColumnKernel", "SquaredExponential"]

_LEAST_SQUARED_DISTANCE = 1e-12  # Rounding can make one negative, and a root needs more than 0.
_LEAST_SQUARED_REACH = 0.01  # So that rows that are all alike still give a length.
# Where `ColumnKernel` starts. A start that is too smooth takes fine structure for noise, and never
# finds it.
_FIRST_AMPLITUDE, _FIRST_LENGTH = 1.0, 0.35
# The medians of its priors, for residuals of unit deviation: most of a residual is noise.
_USUAL_AMPLITUDE, _USUAL_SLOPE = 0.5, 0.3


def _products(a: jax.Array, b: jax.Array, weight: Any) -> tuple[jax.Array, jax.Array]:
    """-2 times the inner products, and the squared distances, of (M, C) `a` and (N, C) `b`."""
    weight = jnp.broadcast_to(weight, b.shape[1:])
    products = (a * (-2 * weight)[None]) @ b.T
    return products, (a**2 @ weight)[:, None] + (b**2 @ weight)[None] + products


@jax.custom_jvp
def _matern32(squared: jax.Array) -> jax.Array:
    """Of a squared distance, in which it is smooth at 0 though the distance is not."""
    distance = jnp.sqrt(3 * jnp.maximum(squared, _LEAST_SQUARED_DISTANCE))
    return (1 + distance) * jnp.exp(-distance)


def _matern32_jvp(tangent: jax.Array, value: jax.Array, squared: jax.Array) -> jax.Array:
    return -1.5 * jnp.exp(-jnp.sqrt(3 * jnp.maximum(squared, _LEAST_SQUARED_DISTANCE))) * tangent


_matern32.defjvps(_matern32_jvp)


class SquaredExponential(kernels.Kernel):
    """The paper's kernel: one amplitude and one length scale, with no priors."""

    log_amplitude: jax.Array | float = 0.0
    log_length: jax.Array | float = 0.0

    def evaluate(self, X1: jax.Array, X2: jax.Array) -> jax.Array:
        return self(X1[None], X2[None])[0, 0]

    def __call__(self, X1: jax.Array, X2: jax.Array | None = None) -> jax.Array:
        variance = jnp.exp(2 * self.log_amplitude)
        if X2 is None:
            return jnp.full(len(X1), variance)
        _, squared = _products(X1, X2, 1.0)
        return jnp.exp(2 * self.log_amplitude - 0.5 * jnp.exp(-2 * self.log_length) * squared)


class ColumnKernel(kernels.Kernel):
    """A Matern-3/2 term plus a linear and a constant one, on columns weighted by their relevance.

    Attributes:
        log_amplitude: Of the Matern term's deviation.
        log_length: Of its length scale, as a multiple of `reach`.
        log_slope: Of the deviation of the linear and constant terms.
        log_relevance: (C,) of each column's weight, so column c's length is length / relevance[c].
        reach: The rows' typical distance from their centre. It is not trained.
    """

    log_amplitude: jax.Array
    log_length: jax.Array
    log_slope: jax.Array
    log_relevance: Any
    reach: jax.Array

    @classmethod
    def create(cls, x: jax.Array) -> Self:
        """The starting kernel for (N, C) inputs whose columns are centred and of like spread."""
        reach = (x.var(axis=0).sum() + _LEAST_SQUARED_REACH) ** 0.5
        first = _FIRST_AMPLITUDE, _FIRST_LENGTH, _USUAL_SLOPE
        amplitude, length, slope = np.log(first).astype(x.dtype)
        return cls(amplitude, length, slope, np.zeros(x.shape[1], x.dtype), reach)

    def evaluate(self, X1: jax.Array, X2: jax.Array) -> jax.Array:
        return self(X1[None], X2[None])[0, 0]

    def __call__(self, X1: jax.Array, X2: jax.Array | None = None) -> jax.Array:
        # The length scale goes into the weights, where it costs C products and not N times M.
        weight = jnp.exp(2 * (self.log_relevance - self.log_length))
        weight /= jax.lax.stop_gradient(self.reach) ** 2
        variance, constant = jnp.exp(2 * self.log_amplitude), jnp.exp(2 * self.log_slope)
        slope = jnp.exp(2 * (self.log_slope + self.log_length))
        if X2 is None:
            return variance + constant + slope * (X1**2 @ weight)
        products, squared = _products(X1, X2, weight)
        return variance * _matern32(squared) + constant + -0.5 * slope * products

    def log_prior(self) -> jax.Array:
        """The priors, up to a constant. They keep a small table from being memorised.

        The scales are log-normal. The log relevances are Student-t, with 2 degrees of freedom and
        scale 1/2: most columns stay alike, and a few can matter a hundred times more.
        """
        return -0.5 * (
            (self.log_amplitude - np.log(_USUAL_AMPLITUDE)) ** 2
            + self.log_length**2
            + (self.log_slope - np.log(_USUAL_SLOPE)) ** 2
            + 3 * jnp.sum(jnp.log1p(2 * self.log_relevance**2))
        )
