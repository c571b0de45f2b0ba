"""Results: their distribution, their conformal intervals, and both under transformations."""

import jax
import numpy as np
import pytest
from scipy import integrate

import hetgp_jax as hetgp
from uq_jax import UncertaintyWarning
from uq_jax.hardware.compiling import quick_jit

# Several tests calibrate on noisier rows than were fitted, to see the intervals change.
pytestmark = pytest.mark.filterwarnings("ignore:As fitted")


def coverage(u, y, level=0.95, **strata):
    low, high = u.interval(level, **strata)
    return (low <= y) & (y <= high)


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


def test_calibration_mends_intervals_in_each_stratum_and_changes_nothing_else(gp, draw):
    def shifted(seed):
        x, y, prediction = draw(2000, seed)
        site = np.where(np.arange(2000) % 2, "noisy", "usual")
        return (
            x,
            y + (site == "noisy") * np.random.default_rng(seed + 9).normal(0, 2, 2000),
            prediction,
            site,
        )

    *held_out, site = shifted(2)
    x, y, prediction, site_new = shifted(3)
    before, after = (
        gp.predict(x, prediction),
        gp.calibrate(*held_out, strata=site).predict(x, prediction),
    )
    assert coverage(before, y, 0.9).mean() < 0.75
    assert coverage(after, y, 0.9).mean() == pytest.approx(0.9, abs=0.025)
    within = coverage(after, y, 0.9, strata=site_new)
    for name in ("noisy", "usual"):
        assert within[site_new == name].mean() == pytest.approx(0.9, abs=0.035)
    np.testing.assert_array_equal(before.variance, after.variance)
    np.testing.assert_array_equal(before.log_prob(y), after.log_prob(y))


def test_too_few_calibration_rows_give_an_infinite_interval(gp, draw, new):
    u = gp.calibrate(*draw(5, seed=2)).predict(new.x, new.prediction)
    with pytest.warns(UserWarning, match="at least 9 calibration rows"):
        low, high = u.interval(0.9)
    assert np.all((low == -np.inf) & (high == np.inf))


def test_a_stratum_with_too_few_calibration_rows_is_named(gp, draw, new):
    calibrated = gp.calibrate(*draw(100, seed=2), strata=["town"] * 94 + ["farm"] * 6)
    u = calibrated.predict(new.x[:2], new.prediction[:2])
    with pytest.warns(UncertaintyWarning, match="stratum 'farm', and there are 6"):
        _, high = u.interval(0.9, strata=["town", "farm"])
    assert np.isfinite(high).tolist() == [True, False]


def test_calibrating_again_does_not_retrace_a_user_s_jit(gp, draw):
    x, _, prediction = draw(8, seed=3)
    traces = []

    @quick_jit
    def interval(gp, x, prediction):
        traces.append(None)
        return gp.apply(x, prediction).interval(0.9)

    held_out, found = draw(100, seed=2), []
    for stretch in (1, 3):
        calibrated = gp.calibrate(held_out.x, stretch * held_out.y, held_out.prediction)
        found.append(interval(calibrated, x, prediction))
        expected = calibrated.predict(x, prediction).interval(0.9)
        np.testing.assert_allclose(found[-1], expected, rtol=2e-3, atol=2e-3)
    assert len(traces) == 1
    assert np.all(found[1][1] > found[0][1] + 0.5)


@pytest.mark.parametrize("way", ["predict", "jit", "vmap"])
def test_a_result_keeps_its_calibration_when_it_is_returned_and_sliced(gp, draw, way):
    held_out, (x, _, prediction) = draw(100, seed=2), draw(8, seed=3)
    calibrated = gp.calibrate(held_out.x, 3 * held_out.y, held_out.prediction)
    expected = np.array(calibrated.predict(x, prediction).interval(0.9))

    def one_row(gp, row, prediction):
        return jax.tree.map(lambda leaf: leaf[0], gp.apply(row[None], prediction[None]))

    answer = {
        "predict": hetgp.FittedGP.predict,
        "jit": quick_jit(hetgp.FittedGP.apply),
        "vmap": quick_jit(jax.vmap(one_row, (None, 0, 0))),
    }[way]
    u = answer(calibrated, x, prediction)
    np.testing.assert_allclose(u.interval(0.9), expected, rtol=2e-3, atol=2e-3)
    some = jax.tree.map(lambda leaf: leaf[2:5], u)
    np.testing.assert_allclose(some.interval(0.9), expected[:, 2:5], rtol=2e-3, atol=2e-3)
