"""Fits on whole and bounded targets, against the distributions that they were drawn from."""

import chex
import jax
import numpy as np
import pytest
from scipy import stats

import hetgp_jax as hetgp
from benchmarks.targets.simulated import clipped_normal, poisson
from uq_jax import UncertaintyWarning
from uq_jax.hardware.compiling import quick_jit


def rows(simulation, count, seed):
    return simulation(np.random.default_rng(seed), count)


def mostly_zeros(rng, count):
    x = rng.normal(size=(count, 2))
    chance = 0.3 / (1 + np.exp(-x[:, 0]))
    y = (rng.random(count) < chance) * rng.lognormal(0.5 * x[:, 1], 1)
    return x, y, chance * np.exp(0.5 * x[:, 1] + 0.5)


def shares(rng, count):
    x = rng.normal(size=(count, 2))
    mean = 1 / (1 + np.exp(-x[:, 0]))
    return x, rng.beta(6 * mean, 6 * (1 - mean)).clip(1e-9, 1 - 1e-9), 0.5 + 0.25 * x[:, 0]


@pytest.fixture(scope="module")
def counts():
    return hetgp.fit(*rows(poisson, 1000, 0)[:3])


@pytest.fixture(scope="module")
def clipped():
    return hetgp.fit(*rows(clipped_normal, 1000, 0)[:3])


@pytest.mark.parametrize(("fit", "simulation"), [("counts", poisson), ("clipped", clipped_normal)])
def test_the_chance_of_zero_and_the_log_mass_are_near_the_truth(request, fit, simulation):
    new = rows(simulation, 3000, 1)
    u = request.getfixturevalue(fit).predict(new.x, new.prediction)
    assert np.mean(np.abs(u.cdf(0) - new.chance_of_zero)) < 0.04
    assert np.mean(new.log_prob - u.log_prob(new.y)) < 0.05
    np.testing.assert_allclose(np.exp(u.log_prob(0)), u.cdf(0), atol=1e-3)
    assert u.prediction.sum() == pytest.approx(new.y.sum(), rel=0.08)
    assert min(u.prediction.min(), u.quantile(0.001).min(), u.sample(0, 8).min()) >= 0
    assert np.all(u.cdf(-0.1) == 0) and np.all(u.log_prob(-1) == -np.inf)


def test_the_masses_of_counts_give_all_the_other_answers(counts):
    new, values = rows(poisson, 8, 1), np.arange(150)[:, None]
    u = counts.predict(new.x, new.prediction)
    mass = np.exp([u.log_prob(value.item()) for value in values])
    below = mass.cumsum(0)
    np.testing.assert_allclose(below[-1], 1, atol=1e-3)
    np.testing.assert_allclose(u.cdf(2.7), below[2], atol=1e-3)
    for level in (0.1, 0.5, 0.95):
        np.testing.assert_array_equal(u.quantile(level), np.argmax(below >= level, axis=0))
    np.testing.assert_allclose(u.centre, np.sum(values * mass, 0), rtol=0.01)
    np.testing.assert_allclose(u.variance, np.sum((values - u.centre) ** 2 * mass, 0), atol=0.06)
    draws = u.sample(0, 4000)
    np.testing.assert_allclose(np.mean(draws == 1, axis=0), mass[1], atol=0.03)
    assert not np.any(draws % 1) and np.all(u.log_prob(1.5) == -np.inf)


def test_mass_on_the_bound_and_density_above_it_add_up_to_one(clipped):
    y = np.linspace(1e-9, 25, 5000)
    u = clipped.predict(np.zeros((5000, 4)), np.full(5000, 0.8))
    density = np.exp(u.log_prob(y))
    assert u.cdf(0)[0] + np.trapezoid(density, y) == pytest.approx(1, abs=3e-3)
    assert np.trapezoid(y * density, y) == pytest.approx(u.centre[0], rel=5e-3)


def test_a_target_that_is_zero_in_85_percent_of_rows():
    gp, (x, y, prediction) = hetgp.fit(*rows(mostly_zeros, 1000, 0)), rows(mostly_zeros, 8000, 1)
    calibrated = gp.calibrate(*rows(mostly_zeros, 2000, 2))
    for u in (gp.predict(x, prediction), calibrated.predict(x, prediction)):
        low, high = u.interval(0.95)
        assert np.mean((low <= y) & (y <= high)) >= 0.95
        assert np.mean(y > u.quantile(0.95)) == pytest.approx(0.05, abs=0.02)
    assert np.mean((y - u.prediction) ** 2) < 1.02**2 * np.mean((y - prediction) ** 2)


def test_bounds_that_no_row_is_on_get_next_to_no_mass():
    gp = hetgp.fit(*rows(shares, 1000, 0), support=(0, 1))
    x, y, prediction = rows(shares, 3000, 1)
    u = gp.predict(x, prediction)
    assert prediction.min() < 0 <= u.prediction.min() and u.quantile(0.999).max() <= 1
    assert np.mean(u.cdf(0)) < 0.005 and np.all(u.cdf(1) == 1)
    mean = 1 / (1 + np.exp(-x[:, 0]))
    assert np.mean(stats.beta.logpdf(y, 6 * mean, 6 * (1 - mean)) - u.log_prob(y)) < 0.08


@pytest.mark.parametrize(("scale", "shift"), [(1000, 50_000), (5, 200)])
def test_a_target_that_happens_to_be_rounded_and_positive_loses_nothing(
    gp, draw, new, scale, shift
):
    x, y, prediction = draw(1000)
    whole = hetgp.fit(x, np.round(scale * y + shift), scale * prediction + shift)
    assert whole.support == hetgp.Support(0, None, whole=True)
    u = whole.predict(new.x, scale * new.prediction + shift)
    plain = gp.predict(new.x, new.prediction)
    found = u.log_prob(np.round(scale * new.y + shift)) + np.log(scale)
    assert np.mean(plain.log_prob(new.y) - found) < 0.03
    assert np.median(np.abs((u.prediction - shift) / scale - plain.prediction)) < 0.03


def test_fit_says_what_it_found_and_can_be_told_that_there_is_none(capsys):
    x, y, prediction = rows(poisson, 100, 0)[:3]
    assert "whole numbers from 0 up" in repr(hetgp.fit(x, y, prediction, max_steps=20))
    assert "takes y for whole numbers from 0 up" in capsys.readouterr().err
    free = hetgp.fit(x, y, prediction, support=(None, None), max_steps=20)
    assert free.predict(x, prediction).quantile(0.001).min() < 0
    assert not capsys.readouterr().err


def test_each_output_has_its_own_support(draw):
    x, y, prediction = draw(100)
    pair = lambda values: np.column_stack([values, np.maximum(values, 0)])
    gp = hetgp.fit(x, pair(y), pair(prediction), max_steps=20)
    assert gp.support == (hetgp.Support(), hetgp.Support(0))
    lowest = gp.predict(x, pair(prediction)).quantile([0.05, 0.5]).min(axis=(0, 1))
    assert lowest[0] < -1 and lowest[1] == 0


def test_a_saved_fit_and_a_traced_one_give_the_same_answers(counts, tmp_path):
    x, y, prediction = rows(poisson, 8, 1)[:3]
    counts.save(tmp_path)
    chex.assert_trees_all_equal(hetgp.load(tmp_path), counts)
    answers = lambda u: (u.prediction, u.variance, u.quantile(0.9), u.cdf(y), u.log_prob(y))

    def traced(gp, x):
        slopes = jax.grad(lambda x: gp.apply(x, prediction).log_prob(y).sum())(x)
        return answers(gp.apply(x, prediction)), slopes

    found, slopes = quick_jit(traced)(counts, x)
    np.testing.assert_allclose(found, answers(counts.predict(x, prediction)), rtol=5e-3, atol=2e-3)
    assert np.isfinite(slopes).all() and np.any(slopes)


def test_an_odd_row_is_not_corrected(counts):
    x, y, prediction = rows(poisson, 1000, 1)[:3]
    x[:, 1] = -999
    u = counts.predict(x, prediction)
    np.testing.assert_allclose(u.prediction, prediction)
    low, high = u.interval(0.9)
    assert np.mean((low <= y) & (y <= high)) > 0.9


def test_new_targets_outside_the_support_are_pointed_out(clipped):
    x, y, prediction = rows(clipped_normal, 200, 1)[:3]
    y[7] = -1
    for call in (clipped.calibrate, clipped.report):
        with pytest.warns(UncertaintyWarning, match="outside.*numbers from 0 up"):
            call(x, y, prediction)


def test_the_link_holds_no_row_s_target():
    x, y, prediction = rows(mostly_zeros, 1000, 0)
    y[0] = 5000
    link = hetgp.fit(x, y, prediction, max_steps=20)._link
    assert np.abs(link.knots.reshape(-1, 1) - y[y > 0][None]).min() > 1e-6
    assert link.knots.max() < 1.5 * np.sort(y)[-5]


@pytest.mark.filterwarnings("ignore:Nearly all residuals")
@pytest.mark.parametrize("case", ["exact", "no prediction", "binary", "one event", "wild", "zeros"])
def test_degenerate_counts_give_finite_answers_that_cover(case):
    x, y, prediction = rows(poisson, 100, 0)[:3]
    first = np.arange(100) == 0
    y, prediction = {
        "exact": (y, y),
        "no prediction": (y, 0 * y),
        "binary": (y > 1, 1 - np.exp(-prediction / 2)),
        "one event": (first, prediction / 100),
        "wild": (y + 10**6 * first, prediction),
        "zeros": (0 * y, prediction / 100),
    }[case]
    u = hetgp.fit(x, y, prediction, support="count").predict(x, prediction)
    low, high = u.interval(0.9)
    assert np.isfinite([u.prediction, u.variance, u.log_prob(y)]).all()
    assert np.mean((low <= y) & (y <= high)) >= 0.88
    assert np.median(high - low) <= 5 and np.median(np.abs(u.prediction - y)) < 1.2
