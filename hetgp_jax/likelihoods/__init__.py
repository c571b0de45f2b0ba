"""Noise distributions: residual = f + exp(g / 2) * noise, where noise is a mixture of Gaussians."""

from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from hetgp_jax.gp.gaussians import Marginal

__all__ = ["Components", "Gaussian", "Likelihood", "Mixture"]


class Components(NamedTuple):
    """A mixture of K Gaussians with overall mean zero. Each field is (K,)."""

    log_weight: jax.Array
    location: jax.Array
    variance: jax.Array


class Likelihood(Protocol):
    """A pytree whose leaves are trained, and which describes the noise before it is scaled."""

    def components(self) -> Components: ...

    def log_prior(self) -> jax.Array: ...


class Gaussian(NamedTuple):
    """The paper's noise (Eq. 3)."""

    def components(self) -> Components:
        return Components(jnp.zeros(1), jnp.zeros(1), jnp.ones(1))

    def log_prior(self) -> jax.Array:
        return jnp.zeros(())


# A ladder of eight deviations, and then two shoulders that can flatten the top.
_DEVIATIONS = np.array([1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 1 / 2, 1 / 2])
_LOCATIONS = np.array([0, 0, 0, 0, 0, 0, 0, 0, -1.25, 1.25])
_WEIGHTS = np.array([0.003, 0.01, 0.1, 0.75, 0.08, 0.006, 6e-4, 6e-5, 0.03, 0.03])
_IN_HEAVY_TAILS = np.array([3, 2, 0, 0, 1, 2, 3, 4, -1.5, -1.5])
# Wild rows fall to these. Their weights are fixed and fall faster than their variances rise, so a
# wild row changes neither the intervals nor the variance of the others.
_WILD_DEVIATIONS = 4.0 ** np.arange(3, 7)
_WILD_WEIGHTS = 0.3 * _WILD_DEVIATIONS**-3


class Mixture(NamedTuple):
    """Noise of a learned shape: flat, peaked, heavy-tailed or skewed, as far as the rows show it.

    It mixes ten Gaussians with fixed deviations from 1/8 to 16. With all fields zero its tails are
    mildly heavy. Its mean is always zero, so f stays the mean residual under skew, where a
    symmetric heavy-tailed likelihood would drift to the mode.

    Attributes:
        tail: Moves weight from the shoulders to the narrowest and widest Gaussians.
        skew: Moves each Gaussian in proportion to its deviation.
        logits: (10,) changes to single log weights.
        shifts: (10,) changes to single locations, in their own deviations.
    """

    tail: jax.Array
    skew: jax.Array
    logits: jax.Array
    shifts: jax.Array

    @classmethod
    def create(cls) -> Self:
        """The shape at the centre of the prior."""
        return cls(*np.zeros(2, np.float32), *np.zeros((2, len(_WEIGHTS)), np.float32))

    def components(self) -> Components:
        logits = np.log(_WEIGHTS) + self.tail * _IN_HEAVY_TAILS + self.logits
        log_weight = jax.nn.log_softmax(logits)
        location = _LOCATIONS + (self.skew + self.shifts) * _DEVIATIONS
        location -= jnp.sum(jnp.exp(log_weight) * location)
        return Components(
            jnp.concatenate([log_weight + np.log1p(-_WILD_WEIGHTS.sum()), np.log(_WILD_WEIGHTS)]),
            jnp.concatenate([location, np.zeros_like(_WILD_DEVIATIONS)]),
            jnp.asarray(np.concatenate([_DEVIATIONS, _WILD_DEVIATIONS]) ** 2),
        )

    def log_prior(self) -> jax.Array:
        whole = (self.tail / 0.7) ** 2 + (self.skew / 0.5) ** 2
        return -0.5 * (whole + jnp.sum(self.logits**2 + (self.shifts / 0.3) ** 2))


def expected_log_prob(
    components: Components, residual: jax.Array, mean: Marginal, log_noise: Marginal
) -> jax.Array:
    """E log p(r | f, g) of Eq. 5 for each of N rows, in closed form, since exp(-g) is log-normal.

    It is exact for one component. For more it is the lower bound that the best posterior over each
    row's component gives.
    """
    log_weight, location, variance = (field[:, None] for field in components)
    error = (residual - mean.mean)[None]
    precision = jnp.exp(-log_noise.mean + log_noise.variance / 2)[None]
    root_precision = jnp.exp(-log_noise.mean / 2 + log_noise.variance / 8)[None]
    squared = (error**2 + mean.variance[None]) * precision
    squared += location * (location - 2 * error * root_precision)
    each = log_weight - 0.5 * (jnp.log(2 * jnp.pi * variance) + squared / variance)
    return jax.nn.logsumexp(each, axis=0) - 0.5 * log_noise.mean
