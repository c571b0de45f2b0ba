"""Each likelihood's expectation and density, against Monte Carlo and numerical integration."""

import jax
import numpy as np
import pytest
from scipy import stats

from hetgp_jax.answers import predictive
from hetgp_jax.gp.gaussians import Marginal
from hetgp_jax.likelihoods import Gaussian, Mixture
from hetgp_jax.likelihoods.expectation import expected_log_mass, expected_log_prob
from uq_jax.hardware.compiling import quick_jit

SKEWED = Mixture(np.float32(0.4), np.float32(0.6), *np.zeros((2, 10), np.float32))


LIKELIHOODS = pytest.mark.parametrize("likelihood", [Gaussian(), SKEWED], ids=["normal", "skewed"])


log_prob = quick_jit(predictive.log_prob)


def components_of(likelihood):
    return jax.device_get(quick_jit(lambda each: each.components())(likelihood))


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


@LIKELIHOODS
def test_the_expected_log_mass_of_a_cell_is_that_of_its_points_added_up(likelihood):
    components, points = components_of(likelihood), np.linspace(0.3, 1.8, 1501)
    latent = lambda rows, v: [Marginal(np.full(rows, m), np.full(rows, v)) for m in (0.2, -0.4)]
    density = lambda v: quick_jit(expected_log_prob)(components, points, *latent(1501, v))
    mass = lambda width, v: quick_jit(expected_log_mass)(
        components, points[:1], np.array([width]), *latent(1, v)
    ).item()
    assert mass(1e-5, 0.3) - np.log(1e-5) == pytest.approx(density(0.3)[0].item(), abs=1e-3)
    assert mass(1.5, 1e-6) == pytest.approx(
        np.log(np.trapezoid(np.exp(density(1e-6)), points)), abs=1e-3
    )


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
