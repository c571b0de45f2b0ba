"""Noise whose shape follows the input."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from hetgp_jax.likelihoods.mixture import Mixture
from hetgp_jax.likelihoods.protocol import Components

# A slope is `_SCALE sinh(leaf)`, with a prior that is sharp within that scale and wide beyond. So
# it stays near 0 unless the rows ask for more by about `2 sqrt(_SPARSITY)` standard errors.
_SCALE, _SPARSITY = np.array([[0.08], [0.04]], np.float32), 3.0
_MOST = np.array([2.0, 2.0], np.float32)  # That the input may add to `tail` and to `skew`.


class LocalMixture(NamedTuple):
    """A `Mixture` whose `tail` and `skew` are sums of a smooth step and a dip in each column.

    Attributes:
        overall: The shape at the centre of the inputs.
        slopes: (2, 2 C) for `tail` and `skew`, of the C columns' steps and then of their dips.
    """

    overall: Mixture
    slopes: Any

    @classmethod
    def create(cls, columns: int) -> Self:
        """With one shape everywhere."""
        return cls(Mixture.create(), np.zeros((2, 2 * columns), np.float32))

    def components(self) -> Components:
        return self.overall.components()

    @jax.default_matmul_precision("highest")
    def components_at(self, x: jax.Array) -> Components:
        step = jnp.tanh(x)
        sums = jnp.hstack([step, step**2]) @ (_SCALE * jnp.sinh(self.slopes)).T

        def one(sums: jax.Array) -> Components:
            tail, skew = _MOST * jnp.tanh(sums / _MOST)
            overall = self.overall
            return overall._replace(tail=overall.tail + tail, skew=overall.skew + skew).components()

        return jax.vmap(one)(sums)

    def log_prior(self) -> jax.Array:
        return self.overall.log_prior() - _SPARSITY * jnp.sum(jnp.log(jnp.cosh(self.slopes)))
