"""The two Gaussians that the method passes around."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Marginal(NamedTuple):
    """Independent Gaussians, one a row: `mean` and `variance` are both (N,)."""

    mean: jax.Array
    variance: jax.Array


class Posterior(NamedTuple):
    """A Gaussian q(v) over whitened inducing values: `mean` is (M,) and `covariance` (M, M)."""

    mean: Any
    covariance: Any


@jax.custom_jvp
def inverse_root(matrix: jax.Array) -> jax.Array:
    """The inverse of the lower Cholesky factor of a positive definite (M, M) `matrix`."""
    identity = np.eye(len(matrix), dtype=matrix.dtype)
    root = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    return jax.lax.linalg.triangular_solve(root, identity, left_side=True, lower=True)


@inverse_root.defjvp
@jax.default_matmul_precision("highest")
def _inverse_root_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    # Three products, where automatic differentiation takes three slower triangular solves.
    root = inverse_root(*primals)
    lower = np.tri(len(root), dtype=root.dtype) - np.eye(len(root), dtype=root.dtype) / 2
    return root, -(lower * (root @ tangents[0] @ root.T)) @ root


def inverse(matrix: jax.Array) -> jax.Array:
    """The inverse of a positive definite (M, M) `matrix`."""
    root = inverse_root(matrix)
    return jnp.matmul(root.T, root, precision="highest")


@jax.custom_jvp
def _log_determinant(matrix: jax.Array) -> jax.Array:
    return -2 * jnp.sum(jnp.log(jnp.diag(inverse_root(matrix))))


@_log_determinant.defjvp
def _log_determinant_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    # The natural step subtracts this gradient from the same `inverse`, so rounding errors cancel.
    (matrix,), (tangent,) = primals, tangents
    return _log_determinant(matrix), jnp.sum(inverse(matrix) * tangent)


def kl_divergence(posterior: Posterior) -> jax.Array:
    """KL(q(u) || p(u)) of Eq. 5, which after whitening is KL(q(v) || N(0, I))."""
    mean, covariance = posterior
    spread = jnp.trace(covariance) - len(mean) - _log_determinant(covariance)
    return 0.5 * (jnp.sum(mean**2) + spread)
