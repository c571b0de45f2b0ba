"""GP(r) of the HetGP paper: a sparse GP with one noise level and a squared exponential kernel.

With Gaussian noise the best posterior has a closed form, where natural steps would end. So the
bound is the collapsed one (Titsias 2009, written from general knowledge), and L-BFGS maximises it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy import optimize

from benchmarks.baselines.variance_networks import Predictive, normal
from uq_jax.hardware.compiling import quick_jit

INDUCING_POINTS = 50
_ITERATIONS, _JITTER = 150, 1e-6


class HomoscedasticGP(NamedTuple):
    """A fit to N residuals, which it sees in units of their root mean square.

    Attributes:
        flat: The logs of the signal variance, length scale and noise variance, and then the
            inducing points, row by row.
    """

    flat: np.ndarray
    x: np.ndarray
    residual: np.ndarray
    unit: float

    def predict(self, x: np.ndarray, prediction: np.ndarray) -> Predictive:
        with jax.enable_x64():
            mean, variance = jax.device_get(_posterior(self.flat, self.x, self.residual, x))
        noise = np.exp(self.flat[2])
        return normal(prediction + self.unit * mean, self.unit**2 * noise, self.unit**2 * variance)


def fit(x: np.ndarray, y: np.ndarray, prediction: np.ndarray, seed: int) -> HomoscedasticGP:
    """Model `y - prediction` at (N, C) `x`, whose columns the caller has scaled."""
    unit = float(np.sqrt(np.mean((y - prediction) ** 2)))
    residual = (y - prediction) / unit
    inducing = np.random.default_rng(seed).permutation(np.unique(x, axis=0))[:INDUCING_POINTS]
    start = np.r_[np.log([0.5, 0.5 * np.sqrt(x.var(0).sum()), 0.5]), inducing.ravel()]
    with jax.enable_x64():
        found = optimize.minimize(
            lambda flat: jax.device_get(_with_gradient(flat, x, residual)),
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-12, 8)] * 3 + [(None, None)] * inducing.size,
            options={"maxiter": _ITERATIONS},
        )
    return HomoscedasticGP(found.x, x, residual, unit)


def _features(flat: Any, x: Any) -> jax.Array:
    """(M, N), with inner products that are the inducing points' approximation of the kernel."""
    inducing = flat[3:].reshape(-1, x.shape[1])

    def correlation(b: jax.Array) -> jax.Array:
        squared = jnp.sum(inducing**2, 1)[:, None] + jnp.sum(b**2, 1)[None] - 2 * inducing @ b.T
        return jnp.exp(-0.5 * squared * jnp.exp(-2 * flat[1]))

    eye = jnp.eye(len(inducing))
    root = jnp.linalg.cholesky(correlation(inducing) + _JITTER * eye)
    return jnp.exp(flat[0] / 2) * solve_triangular(root, eye, lower=True) @ correlation(x)


def _solved(flat: Any, x: Any, residual: Any) -> tuple[jax.Array, jax.Array]:
    """A root of the weights' posterior precision, and that root's transpose times their mean."""
    features, noise = _features(flat, x), jnp.exp(flat[2])
    root = jnp.linalg.cholesky(jnp.eye(len(features)) + features @ features.T / noise)
    return root, solve_triangular(root, features @ residual / noise, lower=True)


def loss(flat: Any, x: Any, residual: Any) -> jax.Array:
    """The negative of the bound, for one row."""
    root, weights = _solved(flat, x, residual)
    rows, noise = len(x), jnp.exp(flat[2])
    unexplained = rows * jnp.exp(flat[0]) / noise - (jnp.sum(root**2) - len(root))
    misfit = residual @ residual / noise - weights @ weights + unexplained
    return 0.5 * jnp.log(2 * jnp.pi * noise) + (jnp.log(jnp.diag(root)).sum() + misfit / 2) / rows


_with_gradient = quick_jit(jax.value_and_grad(loss))


@quick_jit
def _posterior(flat: Any, x: Any, residual: Any, new: Any) -> tuple[jax.Array, jax.Array]:
    root, weights = _solved(flat, x, residual)
    features = _features(flat, new)
    whitened = solve_triangular(root, features, lower=True)
    return weights @ whitened, jnp.exp(flat[0]) + jnp.sum(whitened**2 - features**2, axis=0)
