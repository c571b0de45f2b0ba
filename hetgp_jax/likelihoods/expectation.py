"""The expected log likelihood: the term of the bound in which the rows appear."""

import jax
import jax.numpy as jnp
import numpy as np

from hetgp_jax.gp.gaussians import Marginal
from hetgp_jax.gp.tails import log_mass
from hetgp_jax.likelihoods.protocol import Components

_SIDES = np.array([[-1], [1]], np.float32)
_LEAST_VARIANCE = 1e-10  # A root has no derivative at 0.


def expected_log_prob(
    components: Components, residual: jax.Array, mean: Marginal, log_noise: Marginal
) -> jax.Array:
    """E log p(r | f, g) of Eq. 5 for each of N rows, in closed form, since exp(-g) is log-normal.

    It is exact for one component. For more it is the lower bound that the best posterior over each
    row's component gives.
    """
    log_weight, location, variance = (jnp.atleast_2d(field).T for field in components)
    error = (residual - mean.mean)[None]
    precision = jnp.exp(-log_noise.mean + log_noise.variance / 2)[None]
    root_precision = jnp.exp(-log_noise.mean / 2 + log_noise.variance / 8)[None]
    squared = (error**2 + mean.variance[None]) * precision
    squared += location * (location - 2 * error * root_precision)
    each = log_weight - 0.5 * (jnp.log(2 * jnp.pi * variance) + squared / variance)
    return jax.nn.logsumexp(each, axis=0) - 0.5 * log_noise.mean


def expected_log_mass(
    components: Components, edge: jax.Array, width: jax.Array, mean: Marginal, log_noise: Marginal
) -> jax.Array:
    """The same for residuals of which it is only known that they lie within `width` of `edge`.

    The best posterior over each row's residual gives a closed form in g. In f the expectation is
    taken at one deviation on each side: that is exact where the cell is narrow, and since a
    Gaussian's log mass is concave in its mean, natural steps keep the covariance positive.
    """
    log_weight, location, variance = (jnp.atleast_2d(field).T for field in components)
    scale = jnp.exp(-log_noise.mean / 2 + log_noise.variance / 4)[None]
    shrinking = jnp.exp(-log_noise.variance / 8)[None]
    errors = (edge - mean.mean)[None] + _SIDES * jnp.sqrt(mean.variance + _LEAST_VARIANCE)[None]
    precision = jax.lax.rsqrt(variance)
    start = (errors[:, None] * scale[None] - (location * shrinking)[None]) * precision[None]
    masses = log_mass(start, jnp.broadcast_to(width[None] * scale * precision, start.shape)).mean(0)
    each = log_weight + masses - 0.5 * (1 - shrinking**2) * location**2 / variance
    return jax.nn.logsumexp(each, axis=0) - log_noise.variance / 4
