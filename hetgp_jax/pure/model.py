"""HetGP on residuals as pure functions of its parameters: the bound, and the predictive."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from hetgp_jax.answers import predictive, sharing
from hetgp_jax.answers.latent import Latent
from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.gp import sparse
from hetgp_jax.gp.gaussians import Marginal, Posterior, kl_divergence
from hetgp_jax.gp.sparse import Covariances, SparseGP
from hetgp_jax.likelihoods import Components, Likelihood
from hetgp_jax.likelihoods.expectation import expected_log_mass, expected_log_prob
from hetgp_jax.likelihoods.warp import Warp

# Far from the data a linear kernel term would take exp(g) past what floats can hold.
_MAX_LOG_NOISE, _MAX_LOG_NOISE_VARIANCE = 30, 4

Posteriors = tuple[Posterior, Posterior]


class Params(NamedTuple):
    """Everything that is trained.

    Attributes:
        mean: The GP of the residual mean, f.
        noise: The GP of the log noise variance, g, less `noise_level`.
        noise_level: The prior mean of g, which is 0 in the paper.
        likelihood: The shape of the noise.
        warp: Only while `fit` trains on whole or bounded targets. Residuals are then its `Cells`.
    """

    mean: SparseGP
    noise: SparseGP
    noise_level: Any
    likelihood: Likelihood
    warp: Warp | None = None


class Priors(NamedTuple):
    """All that the bound needs of a batch and of `Params`, but for the two posteriors."""

    mean: Covariances
    noise: Covariances
    noise_level: jax.Array
    components: Components
    warp: Warp | None
    log_prior: jax.Array


def priors(params: Params, x: jax.Array) -> Priors:
    """The kernels at (N, C) `x`, and the rest that both gradients of a training step share."""
    chex.assert_shape(x, (None, params.mean.inducing.shape[1]))
    parts: Any = params.mean.kernel, params.noise.kernel, params.likelihood, params.warp
    return Priors(
        sparse.covariances(params.mean, x),
        sparse.covariances(params.noise, x),
        params.noise_level,
        components(params.likelihood, x),
        params.warp,
        jnp.asarray(sum(part.log_prior() for part in parts if hasattr(part, "log_prior")), float),
    )


def components(likelihood: Likelihood, x: jax.Array) -> Components:
    """The noise's shape at (N, C) `x`: (N, K), or (K,) if it is the same everywhere."""
    local = getattr(likelihood, "components_at", None)
    return likelihood.components() if local is None else local(x)


def posteriors(params: Params) -> Posteriors:
    """Of the mean and of the noise."""
    return params.mean.posterior, params.noise.posterior


def marginals(params: Params, x: jax.Array, strictness: float = 1.0) -> tuple[Marginal, Marginal]:
    """q(f) and q(g) at each row of (N, C) `x`. `loss` explains `strictness`."""
    return _marginals(priors(params, x), posteriors(params), strictness)


def _marginals(
    priors: Priors, posteriors: Posteriors, strictness: Any
) -> tuple[Marginal, Marginal]:
    mean, variance = sparse.marginal(priors.noise, posteriors[1])
    log_noise = Marginal(mean + priors.noise_level, variance)
    return sparse.marginal(priors.mean, posteriors[0], strictness), log_noise


def expected(priors: Priors, residual: Any, latent: tuple[Marginal, Marginal]) -> jax.Array:
    """(N,) each row's expected log likelihood, given q(f) and q(g) there."""
    if priors.warp is not None:
        edge, width = priors.warp.residuals(residual)
        return expected_log_mass(priors.components, edge, width, *latent)
    chex.assert_shape(residual, priors.mean.prior.shape)
    return expected_log_prob(priors.components, residual, *latent)


def negative_bound(
    priors: Priors, posteriors: Posteriors, residual: Any, weight: Any, strictness: Any
) -> jax.Array:
    """Eq. 5, negated, less the log priors."""
    chex.assert_shape(jnp.asarray(weight), priors.mean.prior.shape if jnp.ndim(weight) else ())
    fit = jnp.sum(weight * expected(priors, residual, _marginals(priors, posteriors, strictness)))
    return kl_divergence(posteriors[0]) + kl_divergence(posteriors[1]) - fit - priors.log_prior


def loss(
    params: Params,
    x: jax.Array,
    residual: jax.Array,
    weight: jax.Array | float = 1.0,
    *,
    strictness: jax.Array | float = 1.0,
) -> jax.Array:
    """The negative of the bound (Eq. 5), summed over rows, and of any parts' `log_prior`.

    Args:
        params: From `init(...).params`.
        x: (N, C) inputs.
        residual: (N,) targets less the black box's predictions.
        weight: How many rows each row stands for, one number or (N,). For a minibatch it is the
            number of all rows over the number in the batch; for padding it is 0.
        strictness: Below 1, forgives part of the mean's variance that its inducing points miss.
            That is no longer a bound, but as a warm-up it keeps the mean from being switched off
            before its kernel has found the columns that matter.
    """
    return negative_bound(priors(params, x), posteriors(params), residual, weight, strictness)


def apply(params: Params, x: jax.Array) -> Uncertainty:
    """The predictive distribution of the residual (Eq. 6) at each row of (N, C) `x`."""
    latent = _latent(params, x, *marginals(params, x))
    shared = sharing.Known(sparse.loadings(params.mean, x) / jnp.sqrt(latent.epistemic)[:, None])
    return Uncertainty(*latent[:3], centre=latent.centre, _latent=latent, _shared=shared)


def roots(params: Params) -> tuple[jax.Array, jax.Array]:
    """What `apply_beyond` needs of the two kernels, whatever the rows."""
    return sparse.root(params.mean), sparse.root(params.noise)


def apply_beyond(
    params: Params,
    roots: tuple[jax.Array, jax.Array],
    x: jax.Array,
    seen: jax.Array,
    loudest: jax.Array,
) -> Latent:
    """`apply`, where rows outside the (2, C) box `seen` are at least as noisy as its nearest point.

    A linear kernel term would carry a falling noise on, and narrow the intervals far from the data.
    The noise's GP gives at most `loudest`.
    """
    mean = sparse.marginal_at(params.mean, roots[0], x)
    log_noise = sparse.marginal_at(params.noise, roots[1], x)
    nearest = sparse.marginal_at(params.noise, roots[1], jnp.clip(x, seen[:1], seen[1:]))
    held = params.noise_level + jnp.minimum(jnp.maximum(log_noise.mean, nearest.mean), loudest)
    return _latent(params, x, mean, log_noise._replace(mean=held))


def _latent(params: Params, x: jax.Array, mean: Marginal, log_noise: Marginal) -> Latent:
    log_noise = Marginal(
        jnp.clip(log_noise.mean, -_MAX_LOG_NOISE, _MAX_LOG_NOISE),
        jnp.minimum(log_noise.variance, _MAX_LOG_NOISE_VARIANCE),
    )
    parts = components(params.likelihood, x)
    shape = Components(*(jnp.broadcast_to(part, (len(x), part.shape[-1])) for part in parts))
    aleatoric = predictive.aleatoric(shape, log_noise)
    return Latent(mean.mean, aleatoric, mean.variance, log_noise.variance, shape)
