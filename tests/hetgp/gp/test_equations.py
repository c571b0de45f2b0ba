"""The algebra, against closed forms, tinygp, Monte Carlo and numerical integration."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import tinygp
from scipy import integrate, stats

import hetgp_jax as hetgp
from hetgp_jax.answers import predictive
from hetgp_jax.gp import sparse as sparse_gp
from hetgp_jax.gp.gaussians import Marginal, Posterior, inverse_root, kl_divergence
from hetgp_jax.kernels import ColumnKernel, SquaredExponential
from hetgp_jax.likelihoods import Gaussian, Mixture, expected_log_prob
from uq_jax.hardware.compiling import quick_jit

SKEWED = Mixture(np.float32(0.4), np.float32(0.6), *np.zeros((2, 10), np.float32))
LIKELIHOODS = pytest.mark.parametrize("likelihood", [Gaussian(), SKEWED], ids=["normal", "skewed"])


def components_of(likelihood):
    return jax.device_get(quick_jit(lambda each: each.components())(likelihood))


def linear_model():
    rng = np.random.default_rng(0)
    features, y = rng.normal(size=(30, 4)), rng.normal(size=30)

    def loss(q, shift=0.0):
        squared = (y - shift - features @ q.mean) ** 2 + ((features @ q.covariance) * features).sum(
            1
        )
        return squared.sum() / (2 * 0.25) + kl_divergence(q)

    covariance = np.linalg.inv(np.eye(4) + features.T @ features / 0.25)
    start = Posterior(np.ones(4, np.float32), 0.5 * np.eye(4, dtype=np.float32) + 0.1)
    return loss, start, Posterior(covariance @ features.T @ y / 0.25, covariance)


def one_step(optimizer, loss, params):
    def step(params):
        updates, _ = optimizer.update(jax.grad(loss)(params), optimizer.init(params), params)
        return optax.apply_updates(params, updates)

    return quick_jit(step)(params)


def test_one_unit_natural_step_reaches_the_conjugate_posterior():
    loss, start, exact = linear_model()
    reached = one_step(hetgp.natural_gradient(1.0), loss, start)
    np.testing.assert_allclose(reached.mean, exact.mean, atol=1e-5)
    np.testing.assert_allclose(reached.covariance, exact.covariance, atol=1e-6)


def test_natural_step_pairs_with_adam_and_takes_a_schedule_and_a_radius():
    loss, start, exact = linear_model()
    natural = hetgp.natural_gradient(optax.constant_schedule(1.0), radius=0.5)
    both = optax.partition({"q": natural, "shift": optax.adam(0.1)}, {"q": "q", "shift": "shift"})
    moved = one_step(both, lambda p: loss(**p), {"q": start, "shift": 0.0})
    np.testing.assert_allclose(moved["q"].covariance, exact.covariance, atol=1e-6)
    assert np.linalg.norm(moved["q"].mean - start.mean) == pytest.approx(0.5, rel=1e-5)
    assert abs(moved["shift"]) == pytest.approx(0.1, rel=1e-3)


def test_natural_step_refuses_what_is_not_a_posterior():
    optimizer = hetgp.natural_gradient(1.0)
    with pytest.raises(TypeError, match="partition"):
        optimizer.update({"w": 1.0}, optimizer.init(None), {"w": 1.0})
    with pytest.raises(ValueError, match="needs the parameters"):
        optimizer.update({}, optimizer.init(None))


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


def test_kernels_equal_their_tinygp_forms():
    a, b = np.float32(np.random.default_rng(0).normal(size=(2, 7, 3)))
    relevance, k = np.float32([2.0, 0.5, 1.0]), tinygp.kernels
    ours = ColumnKernel(*np.log(np.float32([1.5, 0.8, 0.3])), np.log(relevance), np.float32(2))
    plain = 1.5**2 * k.Matern32(0.8, k.L2Distance()) + 0.3**2 * (k.DotProduct() + k.Constant(1.0))
    pairs = [
        (ours, tinygp.transforms.Linear(relevance / 2, plain)),
        (SquaredExponential(np.log(1.5), np.log(0.8)), 1.5**2 * k.ExpSquared(0.8)),
    ]
    for found, expected in quick_jit(lambda: [[(k(a, b), k(a)) for k in p] for p in pairs])():
        np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
        np.testing.assert_allclose(found[1], expected[1], atol=1e-5)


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
        gp = sparse_gp.SparseGP(SquaredExponential(at[12], at[13]), at[:6].reshape(3, 2), posterior)
        mean, variance = marginal(sparse_gp.covariances(gp, rows), posterior, at[14] ** 2)
        return jnp.sum(jnp.sin(mean) * variance)

    def derivatives(marginal, at):
        return jax.jvp(jax.grad(lambda at: through(marginal, at)), (at,), (at[::-1],))

    rows, at = rng.normal(size=(5, 2)), jnp.asarray(rng.normal(0, 0.7, 15))
    found, expected = (
        quick_jit(derivatives, static_argnums=0)(m, at) for m in (sparse_gp.marginal, plain)
    )
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-4)


def test_variances_stay_positive_at_the_inducing_points_with_almost_no_noise():
    z = np.linspace(-1, 1, 40, dtype=np.float32)[:, None]
    posterior = Posterior(np.zeros(40, np.float32), 1e-12 * np.eye(40, dtype=np.float32))
    gp = sparse_gp.SparseGP(SquaredExponential(), z, posterior)
    variance = quick_jit(lambda gp: sparse_gp.marginal(sparse_gp.covariances(gp, z), posterior))(
        gp
    )[1]
    assert np.all((variance > 0) & (variance < 1e-4))


@LIKELIHOODS
def test_closed_form_expectation_against_monte_carlo(likelihood):
    rng = np.random.default_rng(0)
    components = log_weight, location, variance = components_of(likelihood)
    residual = np.array([-1.0, 0.2, 2.5])
    f, g = rng.normal(0.3, 0.2**0.5, 200_000), rng.normal(-0.4, 0.3**0.5, 200_000)
    mean, noise = (Marginal(np.full(3, m), np.full(3, v)) for m, v in [(0.3, 0.2), (-0.4, 0.3)])
    found = quick_jit(expected_log_prob)(components, residual, mean, noise)
    for row, value in enumerate(residual):
        scale = np.exp(g / 2)[:, None]
        each = log_weight + stats.norm.logpdf(
            value, f[:, None] + scale * location, scale * variance**0.5
        )
        assert found[row] == pytest.approx(np.logaddexp.reduce(each.mean(0)), rel=0.01)
        assert found[row] <= np.logaddexp.reduce(each, axis=1).mean() + 0.03


def test_the_mixture_has_unit_mass_and_zero_mean():
    log_weight, location, _ = components_of(SKEWED)
    assert np.exp(log_weight).sum() == pytest.approx(1, abs=1e-6)
    assert np.exp(log_weight) @ location == pytest.approx(0, abs=1e-6)
    assert np.exp(log_weight) @ location**3 > 0.1


@LIKELIHOODS
@pytest.mark.parametrize("log_noise_variance", [1e-4, 0.1, 1.5])
def test_log_prob_agrees_with_integration_out_to_30_deviations(likelihood, log_noise_variance):
    components = log_weight, location, variance = components_of(likelihood)
    spread = predictive.Spread(0.2, Marginal(-0.5, log_noise_variance))
    z = np.linspace(-12, 60, 20_001)
    scale = np.exp((-0.5 + log_noise_variance**0.5 * z) / 2)[:, None]
    for error in [0.0, -2.0, 30.0, -30.0]:
        each = stats.norm.logpdf(error, scale * location, np.sqrt(0.2 + scale**2 * variance))
        each += log_weight + stats.norm.logpdf(z)[:, None]
        expected = np.logaddexp.reduce(each, axis=None) + np.log(z[1] - z[0])
        assert log_prob(components, spread, error) == pytest.approx(expected, rel=2e-3)


log_prob = quick_jit(predictive.log_prob)


def test_density_interval_and_moments_describe_one_distribution(gp):
    x = np.array([[1.5, 0.3, 0.0]])
    one = gp.predict(x, x[:, 0])
    y = one.prediction + np.sqrt(one.variance) * np.sinh(np.linspace(-7, 7, 4001))
    density = np.exp(gp.predict(np.repeat(x, len(y), 0), np.full(len(y), 1.5)).log_prob(y))
    below = integrate.cumulative_trapezoid(density, y, initial=0)
    assert below[-1] == pytest.approx(1, abs=1e-3)
    assert np.trapezoid(density * y, y) == pytest.approx(one.prediction[0], abs=1e-3)
    second_moment = np.trapezoid(density * (y - one.prediction) ** 2, y)
    assert second_moment == pytest.approx(one.variance[0], rel=5e-3)
    for level in (0.5, 0.95, 0.999):
        tails = np.interp(np.ravel(one.interval(level)), y, below)
        np.testing.assert_allclose(tails, [(1 - level) / 2, (1 + level) / 2], atol=1e-4)
