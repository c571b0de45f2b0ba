"""The expected log likelihood: the term of the bound in which the rows appear."""

import jax
import jax.numpy as jnp

from hetgp_jax.gp.gaussians import Marginal
from hetgp_jax.likelihoods.protocol import Components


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
