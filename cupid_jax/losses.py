"""The paper's equations. Losses are unreduced, and `masks.mean` reduces them."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

__all__ = ["aleatoric_loss", "brier_error", "epistemic_loss", "softmax_distance", "total_loss"]

# A squared error this many times its variance is an outlier: five deviations.
OUTLIER = 25.0


def aleatoric_loss(squared_error: jax.Array, log_variance: jax.Array) -> jax.Array:
    """Eq. 10: the Gaussian negative log likelihood, less its constant."""
    chex.assert_equal_shape([squared_error, log_variance])
    return 0.5 * jnp.exp(-log_variance) * squared_error + 0.5 * log_variance


def epistemic_loss(
    inconsistency: jax.Array, deviation: jax.Array, lambda_1: ArrayLike
) -> jax.Array:
    """Eq. 12, from the means of |y - y'| and |m' - m|. Below 0, lambda_1 asks for m' = m."""
    return inconsistency - lambda_1 * deviation


def total_loss(epistemic: jax.Array, aleatoric: jax.Array, lambda_2: ArrayLike) -> jax.Array:
    """Eq. 16."""
    return epistemic + lambda_2 * aleatoric


def robust_aleatoric_loss(
    squared_error: jax.Array, log_variance: jax.Array, outlier: float = OUTLIER
) -> jax.Array:
    """Eq. 10, growing only logarithmically past `outlier` variances, so no row sets the scale."""
    ratio = jnp.maximum(squared_error * jnp.exp(-log_variance) / outlier, 1.0)
    tamed = outlier * (1 + jnp.log(ratio)) * jnp.exp(log_variance)
    return aleatoric_loss(jnp.where(ratio > 1, tamed, squared_error), log_variance)


def weighted_aleatoric_loss(squared_error: jax.Array, log_variance: jax.Array) -> jax.Array:
    """The loss whose gradient is Eq. 10's times the variance (beta-NLL, with beta = 1).

    Its minimum is the same. A confident mistake, whose Brier error is thousands of times its
    variance, no longer drowns every other row.
    """
    chex.assert_equal_shape([squared_error, log_variance])
    return 0.5 * (jnp.exp(log_variance) - squared_error * log_variance)


def log_softmax(logits: jax.Array) -> jax.Array:
    """Log probabilities that keep the top class's distance from 1 when it is below rounding."""
    shifted = logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True))
    top = jax.nn.one_hot(logits.argmax(axis=-1), logits.shape[-1], dtype=bool)
    rest = jnp.where(top, jnp.expm1(shifted), jnp.exp(shifted)).sum(axis=-1, keepdims=True)
    return shifted - jnp.log1p(rest)


def label_variance(logits: jax.Array) -> jax.Array:
    """The sum of p (1 - p): the Brier error to expect if the probabilities were true."""
    log_p = log_softmax(logits)
    return -(jnp.exp(log_p) * jnp.expm1(log_p)).sum(axis=-1)


def brier_error(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The squared error of Eq. 10 for classes: from the probabilities to the one-hot label."""
    chex.assert_shape(labels, logits.shape[:-1])
    one_hot = jax.nn.one_hot(labels, logits.shape[-1])
    return jnp.square(jax.nn.softmax(logits) - one_hot).sum(axis=-1)


def softmax_distance(logits: jax.Array, perturbed: jax.Array) -> jax.Array:
    """Eq. 13 in softmax space: the L1 distance between two sets of class probabilities."""
    chex.assert_equal_shape([logits, perturbed])
    a, b = log_softmax(logits), log_softmax(perturbed)
    return -(jnp.exp(jnp.maximum(a, b)) * jnp.expm1(-jnp.abs(a - b))).sum(axis=-1)
