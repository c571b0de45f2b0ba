"""One whitened sparse variational GP (Hensman et al. 2015). HetGP has two."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import tinygp

from hetgp_jax.gp.gaussians import Marginal, Posterior, inverse_root

# As a share of each inducing value's prior variance: enough for a Cholesky factor in float32.
JITTER = 3e-5
_ROUNDING = 1e-7  # Of float32: no share of the prior variance below this is known.
_FIRST_VARIANCE = 0.1  # As a share of the prior's. The whole would make the first steps violent.


class SparseGP(NamedTuple):
    """A zero-mean GP, summarised by its values u = L v at M inducing points, with K = L L^T.

    Attributes:
        kernel: A tinygp kernel on (N, C) inputs. Its array leaves are trained.
        inducing: (M, C) inducing points, T in the paper.
        posterior: q(v).
    """

    kernel: tinygp.kernels.Kernel
    inducing: Any
    posterior: Posterior


def init(kernel: tinygp.kernels.Kernel, inducing: jax.Array) -> SparseGP:
    """A GP that is flat at zero, and less uncertain than its prior."""
    size = len(inducing)
    posterior = Posterior(np.zeros(size), _FIRST_VARIANCE * np.eye(size))
    return SparseGP(kernel, inducing, posterior)


class Covariances(NamedTuple):
    """The kernel among M inducing points, (M, N) from them to the rows, and (N,) at each row.

    Rows are on the last axis, where sums over the inducing points are quick on a CPU.
    """

    gram: jax.Array
    cross: jax.Array
    prior: jax.Array


@jax.default_matmul_precision("highest")
def covariances(gp: SparseGP, x: jax.Array) -> Covariances:
    """All that q(f) needs of the kernel, at each row of (N, C) `x`."""
    return Covariances(_gram(gp), gp.kernel(gp.inducing, x), gp.kernel(x))


def root(gp: SparseGP) -> jax.Array:
    """(M, M) the inverse of L, which is the same for all rows."""
    return inverse_root(_gram(gp))


@jax.default_matmul_precision("highest")
def marginal_at(gp: SparseGP, root: jax.Array, x: jax.Array) -> Marginal:
    """`marginal` at (N, C) `x`, given the GP's `root`."""
    return _moments(root @ gp.kernel(gp.inducing, x), gp.kernel(x), gp.posterior, 1.0)[0]


@jax.default_matmul_precision("highest")
def _gram(gp: SparseGP) -> jax.Array:
    gram = gp.kernel(gp.inducing, gp.inducing)
    return gram * (1 + JITTER * np.eye(len(gram), dtype=gram.dtype))


@jax.default_matmul_precision("highest")
def loadings(gp: SparseGP, x: jax.Array) -> jax.Array:
    """(N, M) rows whose inner products are the covariance that q(v) gives f at (N, C) `x`."""
    kernel = covariances(gp, x)
    variances, axes = jnp.linalg.eigh(gp.posterior.covariance)
    features = inverse_root(kernel.gram) @ kernel.cross
    return features.T @ (axes * jnp.sqrt(jnp.maximum(variances, 0))[None])


@jax.custom_jvp
def marginal(kernel: Covariances, posterior: Posterior, strictness: Any = 1.0) -> Marginal:
    """q(f) at each row: the integral of p(f | v) q(v) in Eq. 4.

    `strictness` multiplies the variance that the inducing points leave unexplained.
    """
    return _marginal(kernel, posterior, strictness)[0]


@jax.default_matmul_precision("highest")
def _marginal(kernel: Covariances, posterior: Posterior, strictness: Any) -> tuple[Marginal, Any]:
    root = inverse_root(kernel.gram)
    features = root @ kernel.cross
    found, unexplained = _moments(features, kernel.prior, posterior, strictness)
    return found, (root, features, unexplained)


def _moments(
    features: jax.Array, prior: jax.Array, posterior: Posterior, strictness: Any
) -> tuple[Marginal, jax.Array]:
    """q(f) from whitened (M, N) `features`, and the variance that they leave unexplained."""
    # Rounding alone can make either variance negative.
    unexplained = jnp.maximum(prior - jnp.sum(features**2, axis=0), _ROUNDING * prior)
    uncertain = jnp.maximum(jnp.sum((posterior.covariance @ features) * features, axis=0), 0)
    return Marginal(posterior.mean @ features, strictness * unexplained + uncertain), unexplained


@marginal.defjvp
@jax.default_matmul_precision("highest")
def _marginal_jvp(primals: tuple, tangents: tuple) -> tuple[Marginal, Marginal]:
    # The features change by `root @ change.cross - turn @ features`. Multiplying the small
    # matrices first leaves the gradient two large products and one pass over an (M, N) array.
    (_, (mean, covariance), strictness), (change, moved, tightened) = primals, tangents
    found, (root, features, unexplained) = _marginal(*primals)
    identity = np.eye(len(root), dtype=root.dtype)
    turn = (np.tri(len(root), dtype=root.dtype) - identity / 2) * (root @ change.gram @ root.T)
    twice = covariance + covariance.T - 2 * strictness * identity
    mean_change = jnp.sum((mean @ root)[:, None] * change.cross, axis=0)
    mean_change += (moved.mean - mean @ turn) @ features
    inner = (twice @ root) @ change.cross + (moved.covariance - twice @ turn) @ features
    outer = strictness * change.prior + tightened * unexplained
    return found, Marginal(mean_change, jnp.sum(inner * features, axis=0) + outer)
