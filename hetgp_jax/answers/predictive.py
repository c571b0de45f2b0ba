"""The predictive distribution of a residual (Eq. 6): a scale mixture, with no closed form."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

from hetgp_jax.gp import tails
from hetgp_jax.gp.gaussians import Marginal
from hetgp_jax.likelihoods import Components

# Densities use an even grid of g, in its standard scores: from where its own density is negligible
# to well past the integrand's peak, in steps that stay under one deviation up to the last peak.
_GRID_POINTS, _GRID_START, _PAST_PEAK, _LAST_PEAK = 64, -6, 8, 50


class Spread(NamedTuple):
    """How one residual is distributed about its mean: the variance of f, and q(g). All scalars."""

    epistemic: jax.Array
    log_noise: Marginal


def aleatoric(components: Components, log_noise: Marginal) -> jax.Array:
    """The expected noise variance, E exp(g) times the variance of the unscaled noise."""
    log_weight, location, variance = components
    unscaled = jnp.sum(jnp.exp(log_weight) * (variance + location**2), axis=-1)
    return unscaled * jnp.exp(log_noise.mean + log_noise.variance / 2)


def spread(
    components: Components, noise: jax.Array, epistemic: jax.Array, log_noise_variance: jax.Array
) -> Spread:
    """The spread whose `aleatoric` variance is `noise`."""
    unit = aleatoric(components, Marginal(jnp.zeros(()), log_noise_variance))
    return Spread(epistemic, Marginal(jnp.log(noise / unit), log_noise_variance))


def given_noise(
    components: Components, spread: Spread, nodes: jax.Array | np.ndarray
) -> tuple[jax.Array, jax.Array]:
    """Locations and deviations, (K, Q), of the Gaussians at Q standard scores of g."""
    scale = jnp.exp((spread.log_noise.mean + jnp.sqrt(spread.log_noise.variance) * nodes) / 2)
    variance = spread.epistemic + jnp.outer(components.variance, scale**2)
    return jnp.outer(components.location, scale), jnp.sqrt(variance)


def log_prob(components: Components, spread: Spread, error: jax.Array) -> jax.Array:
    """The log density of a residual that lies `error` from its mean."""
    return _over_noise(components, spread, error, lambda *normal: norm.logpdf(error, *normal))


def log_mass(
    components: Components, spread: Spread, cell: tuple[jax.Array, jax.Array]
) -> jax.Array:
    """The log chance of the errors in a `cell`: one end, and the way from there to the other."""
    edge, width = cell

    def given(location: jax.Array, deviation: jax.Array) -> jax.Array:
        return tails.log_mass((edge - location) / deviation, width / deviation)

    nearest = jnp.clip(0, edge + jnp.minimum(width, 0), edge + jnp.maximum(width, 0))
    return _over_noise(components, spread, nearest, given)


def _over_noise(
    components: Components, spread: Spread, error: jax.Array, given: Callable[..., jax.Array]
) -> jax.Array:
    """The log of the mean of exp(`given`) over the Gaussians, for an event about `error`.

    A far error is explained by a g far out in its own tail, where Gauss-Hermite has no nodes. So
    the trapezoid rule is used, on a grid that stretches past the integrand's peak.
    """
    mean, variance = spread.log_noise
    # For unit noise the peak is at W(surprise) / sqrt(variance), and Lambert's W is under log1p.
    surprise = 0.5 * variance * error**2 * jnp.exp(-mean) / jnp.max(components.variance)
    peak = jax.lax.stop_gradient(jnp.minimum(jnp.log1p(surprise) / jnp.sqrt(variance), _LAST_PEAK))
    step = (_PAST_PEAK - _GRID_START + peak) / (_GRID_POINTS - 1)
    nodes = _GRID_START + step * np.arange(_GRID_POINTS)
    each = given(*given_noise(components, spread, nodes))
    each += components.log_weight[:, None] + norm.logpdf(nodes)[None]
    return jax.nn.logsumexp(each) + jnp.log(step)


def drawn(components: Components, spread: Spread, chance: tuple[jax.Array, ...]) -> jax.Array:
    """(S,) residuals.

    Args:
        chance: The (S,) part of f's standard error that rows share, the share of its variance that
            is this row's own, and then (2, S) normal and (S,) uniform draws.
    """
    shared, own, (for_scale, for_noise), choice = chance
    passed = jnp.cumsum(jnp.exp(components.log_weight))[:-1, None] < choice[None]
    which = jnp.sum(passed, axis=0)
    scale = jnp.exp((spread.log_noise.mean + jnp.sqrt(spread.log_noise.variance) * for_scale) / 2)
    deviation = jnp.sqrt(own * spread.epistemic + scale**2 * components.variance[which])
    mean = jnp.sqrt(spread.epistemic) * shared + scale * components.location[which]
    return mean + deviation * for_noise
