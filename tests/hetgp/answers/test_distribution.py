"""`quantile`, `cdf` and `sample` describe the distribution of `interval` and `log_prob`."""

import jax
import numpy as np
import pytest
from scipy import integrate

import hetgp_jax as hetgp
from hetgp_jax.gp import sparse
from uq_jax.hardware.compiling import quick_jit

pytestmark = pytest.mark.filterwarnings("ignore:As fitted")
LEVELS = np.array([0.05, 0.3, 0.5, 0.8, 0.95])
SITES = np.resize(["noisy", "usual"], 8)


@pytest.fixture(scope="module")
def calibrated(gp, draw):
    x, y, prediction = draw(2000, seed=2)
    sites = np.resize(SITES, 2000)
    y = y + (sites == "noisy") * np.random.default_rng(0).normal(0, 2, 2000)
    return gp.calibrate(x, y, prediction, strata=sites)


@pytest.mark.parametrize("way", ["plain", "calibrated", "strata"])
def test_intervals_quantiles_chances_and_draws_agree(gp, calibrated, draw, way):
    x, _, prediction = draw(8, seed=3)
    u = (gp if way == "plain" else calibrated).predict(x, prediction)
    options = {"strata": SITES} if way == "strata" else {}
    quantiles, draws = u.quantile(LEVELS, **options), u.sample(0, 4000, **options)
    assert quantiles.shape == (5, 8) and draws.shape == (4000, 8)
    np.testing.assert_allclose(u.interval(0.9, **options), quantiles[[0, -1]], atol=1e-5)
    np.testing.assert_array_equal(u.quantile(0.8, **options), quantiles[3])
    for level, quantile in zip(LEVELS, quantiles, strict=True):
        np.testing.assert_allclose(u.cdf(quantile, **options), level, atol=2e-3)
        np.testing.assert_allclose(np.mean(draws <= quantile, axis=0), level, atol=0.03)


def test_the_cdf_is_the_integral_of_the_density(gp):
    y = np.linspace(-12, 15, 2000)
    u = gp.predict(np.tile([1.5, 0.3, 0.0], (2000, 1)), np.full(2000, 1.5))
    below = integrate.cumulative_trapezoid(np.exp(u.log_prob(y)), y, initial=0)
    np.testing.assert_allclose(u.cdf(y), below, atol=5e-4)
    np.testing.assert_array_equal(u.cdf(2), u.cdf(np.full(2000, 2.0)))


def test_a_total_has_the_spread_of_the_gp_s_own_covariance(small_gp, new):
    x, prediction = new.x[:1000] / 2, new.prediction[:1000] / 2
    u, scaling = small_gp.predict(x, prediction), small_gp._scaling
    gp = jax.tree.map(lambda leaf: leaf[0], small_gp.params.mean)
    kernel = sparse.covariances(gp, np.hstack(scaling.inputs(x, prediction[:, None])))
    summed = np.linalg.solve(np.linalg.cholesky(np.float64(kernel.gram)), kernel.cross).sum(1)
    shared = summed @ gp.posterior.covariance @ summed * scaling.inflation * scaling.unit**2
    assert shared > 5 * u.variance.sum()
    totals = u.sample(0, 4000).sum(1)
    assert totals.var() == pytest.approx(shared.item() + u.variance.sum(), rel=0.1)


def test_draws_of_a_slice_and_of_several_outputs(draw):
    x, y, prediction = draw(100)
    pair = lambda values: np.column_stack([values, 100 * values])
    gp = hetgp.fit(x, pair(y), pair(prediction))
    u = jax.tree.map(lambda leaf: leaf[2:10], gp.predict(x, pair(prediction)))
    draws = u.sample(jax.random.key(1), 4000)
    np.testing.assert_allclose(draws.std(0), u.variance**0.5, rtol=0.15)
    assert abs(np.corrcoef(draws.sum(1).T)[0, 1]) < 0.06
    np.testing.assert_array_equal(draws, u.sample(1, 4000))


def test_all_three_work_under_jit(calibrated, draw):
    x, y, prediction = draw(8, seed=3)

    def answers(u, key):
        median = jax.numpy.median(u.sample(key, 4000, strata=SITES), axis=0)
        return u.quantile(0.9, strata=SITES), u.cdf(y, strata=SITES), u.cdf(median, strata=SITES)

    key = jax.random.key(0)
    traced = quick_jit(lambda gp, key: answers(gp.apply(x, prediction), key))(calibrated, key)
    np.testing.assert_allclose(traced, answers(calibrated.predict(x, prediction), key), atol=0.04)


def test_bad_arguments_are_refused(gp, calibrated, draw):
    x, _, prediction = draw(8, seed=3)
    u, conformal = gp.predict(x, prediction), calibrated.predict(x, prediction)
    for call, message in [
        (lambda: u.quantile([0.5, 90]), "between 0 and 1"),
        (lambda: u.quantile([]), "a list of some"),
        (lambda: u.cdf(np.zeros(5)), "y has shape"),
        (lambda: u.cdf(np.nan), "y has NaN"),
        (lambda: u.sample(0, 0), "count must be at least 1"),
        (lambda: conformal.cdf(0, strata=["other"] * 8), "stratum 'other'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
