"""Series of counts, and those that outgrow their bounds."""

import jax
import numpy as np
import pytest
from scipy.stats import poisson, truncnorm

import hetgp_jax as hetgp
from hetgp_jax.tracking.blocks import GAUSSIAN_SIZE, Between
from uq_jax import UncertaintyWarning, metrics

ROWS = 1333


def counts(rows, seed, factor=1.0):
    """Often 0. The black box knows the rate but for `factor`."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 3))
    rate = np.exp(0.6 * x[:, 0])
    return x, rng.poisson(factor * rate), rate


@pytest.fixture(scope="module")
def tracked():
    return hetgp.fit(*counts(ROWS, 0), time=np.arange(ROWS), progress=False)


@pytest.mark.parametrize("factor", [0.3, 1, 4])
def test_the_chances_of_counts_follow_a_change_of_rate(factor, tracked):
    gp, said = tracked.update(*counts(600, 1, factor)), []
    x, y, rate = counts(400, 2, factor)
    for rows in np.split(np.arange(400), 50):
        u = gp.predict(x[rows], rate[rows])
        said.append([u.cdf(0), u.log_prob(y[rows]), u.prediction])
        gp = gp.update(x[rows], y[rows], rate[rows])
    (of_zero, log_mass, mean), truth = np.concatenate(said, axis=1), poisson(factor * rate)
    assert np.abs(of_zero - truth.pmf(0)).mean() < 0.08
    assert np.mean(truth.logpmf(y) - log_mass) < 0.12
    assert mean.sum() / y.sum() == pytest.approx(1, abs=0.15)


def test_all_answers_are_one_distribution_of_counts(tracked):
    gp, (x, y, rate) = tracked.update(*counts(200, 1, 2)), counts(8, 2)
    u, values = gp.predict(x, rate), np.arange(12)
    at_most = np.array([u.cdf(value) for value in values])
    masses = np.exp([u.log_prob(value) for value in values])
    np.testing.assert_allclose(masses.cumsum(0), at_most, atol=2e-3)
    np.testing.assert_array_equal(u.quantile(0.8), np.sum(at_most < 0.8, axis=0))
    draws = u.sample(0, 20_000)
    assert draws.min() == 0 and not np.any(draws % 1)
    np.testing.assert_allclose(np.mean(draws <= values[:, None, None], 1), at_most, atol=0.015)
    traced = jax.jit(lambda gp: gp.apply(x, rate).log_prob(y))(gp)
    np.testing.assert_allclose(traced, u.log_prob(y), atol=2e-3)


def test_a_support_that_was_found_yields_to_later_rows(tracked, tmp_path):
    x, y, rate = counts(1000, 1)
    y = y - 5 + np.random.default_rng(0).normal(size=1000)
    with pytest.warns(UncertaintyWarning, match="from now on they are any numbers"):
        tracked.update(x[:600], y[:600], rate[:600]).save(tmp_path)
    gp = hetgp.load(tmp_path)
    ends = gp.predict(x[600:], rate[600:]).interval(0.9)
    assert gp.support == hetgp.Support()
    assert metrics.coverage(y[600:], *ends) == pytest.approx(0.9, abs=0.07)


def test_a_support_that_was_given_does_not():
    x, y, rate = counts(133, 0)
    gp = hetgp.fit(x, y, rate, time=np.arange(133), support="count")
    with pytest.raises(ValueError, match="y has -1 in row 2, but its support is whole numbers"):
        gp.update(x[:3], [1, 0, -1], rate[:3])


def test_the_support_is_found_from_the_held_back_rows_too():
    x, y, rate = counts(133, 0)
    y[-5] = -2
    assert hetgp.fit(x, y, rate, time=np.arange(133), progress=False).support.low != 0


def test_rows_of_weight_0_do_not_count(draw):
    x, y, prediction = draw(150)
    weights, kept = np.arange(150) < 133, slice(133)
    spoiled = hetgp.fit(
        x, np.where(weights, y, 1e4), prediction, time=np.arange(150), weights=weights
    )
    clean = hetgp.fit(x[kept], y[kept], prediction[kept], time=np.arange(133))
    np.testing.assert_allclose(*(gp.predict(x, prediction).interval() for gp in (spoiled, clean)))


def test_the_spread_of_a_censored_residual_is_the_truncated_normals():
    low, high = np.array([-np.inf, 0.5, 30, 2]), np.array([0.3, 1.5, 31, 2])
    values = Between(low, high).spread_out(np.ones(4), np.full(4, 2 * GAUSSIAN_SIZE))
    expected = truncnorm((low[:2] - 1) / 2, (high[:2] - 1) / 2, 1, 2).mean()
    np.testing.assert_allclose(values.mean(1), [*expected, 30, 2], atol=0.03)
