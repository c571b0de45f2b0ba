"""The sparse GP and its derivatives, against tinygp and the plain formulas."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import tinygp

import hetgp_jax as hetgp
from hetgp_jax.gp import sparse
from hetgp_jax.gp.gaussians import Posterior, inverse_root
from hetgp_jax.kernels import SquaredExponential
from hetgp_jax.likelihoods import Gaussian
from uq_jax.hardware.compiling import quick_jit


def test_constant_noise_and_an_inducing_point_on_every_row_give_the_exact_gp():
    rng = np.random.default_rng(0)
    x, x_new = np.float32(rng.normal(size=(2, 25, 2)))
    y = np.sin(x[:, 0]) + np.float32(0.3 * rng.normal(size=25))
    kernel = tinygp.kernels.Matern52(1.3, tinygp.kernels.L2Distance())
    quiet = SquaredExponential(log_amplitude=-15.0)

    @quick_jit
    def both():
        state = hetgp.init(
            jax.random.key(0),
            x,
            kernel=kernel,
            noise_kernel=quiet,
            likelihood=Gaussian(),
            optimizer=optax.set_to_zero(),
        )
        prior = Posterior(np.zeros(25, np.float32), np.eye(25, dtype=np.float32))
        params = state.params._replace(
            noise=state.params.noise._replace(posterior=prior), noise_level=np.log(np.float32(0.09))
        )
        state = dataclasses.replace(state, params=params)
        params = hetgp.train_step(state, x, y, step_size=1.0)[0].params
        exact = tinygp.GaussianProcess(kernel, x, diag=0.09).condition(y, x_new, diag=0.0)
        ours = hetgp.apply(params, x_new), -hetgp.loss(params, x, y)
        return *ours, exact.gp.mean, exact.gp.variance, exact.log_probability

    u, bound, mean, variance, evidence = both()
    np.testing.assert_allclose(u.prediction, mean, atol=1e-3)
    np.testing.assert_allclose(u.epistemic, variance, atol=1e-3)
    np.testing.assert_allclose(u.aleatoric, 0.09, rtol=1e-4)
    assert float(bound) == pytest.approx(float(evidence), abs=0.02)


def test_inverse_root_has_the_derivative_of_the_plain_formula():
    a, b = np.random.default_rng(0).normal(size=(2, 5, 5))
    matrix, direction = a @ a.T + np.eye(5), b + b.T
    plain = lambda step: np.linalg.inv(np.linalg.cholesky(matrix + step * direction))
    _, found = quick_jit(lambda m, d: jax.jvp(inverse_root, (m,), (d,)))(matrix, direction)
    np.testing.assert_allclose(found, (plain(1e-6) - plain(-1e-6)) / 2e-6, atol=1e-4)


def test_the_marginal_has_the_first_and_second_derivatives_of_the_plain_formula():
    rng = np.random.default_rng(0)

    def plain(kernel, posterior, strictness):
        features = jnp.linalg.solve(jnp.linalg.cholesky(kernel.gram), kernel.cross)
        variance = jnp.einsum("an,ab,bn->n", features, posterior.covariance, features)
        unexplained = kernel.prior - jnp.sum(features**2, axis=0)
        return posterior.mean @ features, variance + strictness * unexplained

    def through(marginal, at):
        posterior = Posterior(at[6:9], jnp.outer(at[9:12], at[9:12]) + np.eye(3))
        gp = sparse.SparseGP(SquaredExponential(at[12], at[13]), at[:6].reshape(3, 2), posterior)
        mean, variance = marginal(sparse.covariances(gp, rows), posterior, at[14] ** 2)
        return jnp.sum(jnp.sin(mean) * variance)

    def derivatives(marginal, at):
        return jax.jvp(jax.grad(lambda at: through(marginal, at)), (at,), (at[::-1],))

    rows, at = rng.normal(size=(5, 2)), jnp.asarray(rng.normal(0, 0.7, 15))
    found, expected = (
        quick_jit(derivatives, static_argnums=0)(m, at) for m in (sparse.marginal, plain)
    )
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-4)


def test_variances_stay_positive_at_the_inducing_points_with_almost_no_noise():
    z = np.linspace(-1, 1, 40, dtype=np.float32)[:, None]
    posterior = Posterior(np.zeros(40, np.float32), 1e-12 * np.eye(40, dtype=np.float32))
    gp = sparse.SparseGP(SquaredExponential(), z, posterior)
    variance = quick_jit(lambda gp: sparse.marginal(sparse.covariances(gp, z), posterior))(gp)[1]
    assert np.all((variance > 0) & (variance < 1e-4))
