"""The width of a regression's intervals: learned from held-out errors, and wider off the data."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import curve, curve_fit

import cupid_jax as cupid
from cupid_jax.answers.intervals import scale, teaching, widths
from cupid_jax.answers.intervals.scale import Evidence
from uq_jax import metrics

pytestmark = pytest.mark.filterwarnings("ignore:.*as large as `aleatoric`")


def model(x):
    return jnp.tanh(x) @ jnp.ones((3, 1))


def two_noises(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 3)).astype("f")
    noise = np.where(x[:, :1] < 0, 0.05, 0.5)
    return x, rng.normal(np.tanh(x).sum(axis=1, keepdims=True), noise), noise


def fit(x, y):
    return cupid.fit(cupid.split(model, x[:2]), x, y, task="regression", progress=False)


@functools.cache
def memorised():
    """Its training errors are tiny, and largest where new rows' are smallest."""
    x, y, noise = two_noises(300, 0)
    return fit(x, model(x) + 1e-3 * (y - model(x)) / noise**2)


def evidence(rows, rng, outputs=1):
    scores = rng.lognormal(size=(3, rows, outputs))
    return Evidence(*scores, rng.normal(size=rows), rng.normal(size=(rows, 4)))


def test_300_rows_show_a_noise_of_a_tenth_of_the_other():
    x, _, noise = two_noises(300, 1)
    found = np.sqrt(fit(*two_noises(300, 0)[:2]).predict(x).aleatoric) / noise
    for side in (noise == 0.05, noise == 0.5):
        assert 1 / 1.7 < np.median(found[side]) < 1.7


def test_widths_follow_held_out_errors_and_not_memorised_ones():
    x, y, noise = two_noises(2000, 2)
    u = memorised().calibrate(*two_noises(1000, 1)[:2]).predict(x)
    quiet, (low, high) = noise == 0.05, u.interval(0.9)
    assert np.median(u.aleatoric[quiet]) > np.median(u.aleatoric[~quiet])
    for side in (quiet, ~quiet):
        assert 1 / 1.7 < np.median(np.sqrt(u.variance[side]) / noise[side]) < 1.7
    assert 0.87 < metrics.coverage(y, low, high) < 0.93
    constant = np.quantile(np.abs(y - u.prediction), 0.9)
    plain = metrics.interval_score(y, u.prediction - constant, u.prediction + constant, 0.9)
    assert metrics.interval_score(y, low, high, 0.9) < 0.85 * plain


def test_intervals_widen_off_the_data():
    x = np.array([[1.5], [0.5], [3.0], [-3.5]])
    u = curve_fit().predict(x)
    (low, high), mean = u.interval(0.95), 3 * np.sin(1.6 * x) + np.sin(4 * x)
    assert ((high - low)[1:] > 2 * (high - low)[0]).all()
    assert ((low < mean) & (mean < high))[:2].all()


def test_an_interval_leans_back_only_beyond_the_range_of_a_column():
    rng = np.random.default_rng(0)
    known = evidence(1000, rng)._replace(columns=rng.uniform(-1, 1, (1000, 4)))
    known = known._replace(prediction=3 * known.columns[:, :1])
    taught = teaching.fit(known, np.abs(rng.normal(size=(1000, 1))))
    asked = jax.tree.map(lambda leaf: leaf[:4].copy(), known)
    asked.columns[:, 0] = asked.prediction[:, 0] = [0.9, 1.5, -1.5, 100]
    shift, error = scale.expected(taught, asked._replace(prediction=3 * asked.prediction))
    # Half of the way from 4.5 back to the 3 at the end of the range, less what the ridge takes.
    np.testing.assert_allclose(shift[:, 0], [0, -0.8, 0.8, -error[3, 0]], atol=0.06)
    assert shift[0, 0] == 0

    u = curve_fit().predict(np.array([[1.5], [5.0]]))
    below, above = np.abs(np.array(u.interval(0.9)) - u.prediction)[..., 0]
    assert below[0] == pytest.approx(above[0], rel=1e-4) and below[1] != pytest.approx(
        above[1], 0.1
    )
    low, high = u.interval(0.1)
    assert ((low <= u.prediction) & (u.prediction <= high)).all()


def test_a_model_far_more_exact_than_the_plugin_keeps_a_constants_score():
    rng, (x, _, _) = np.random.default_rng(0), two_noises(4000, 3)
    y = rng.normal(model(x), 1e-4)
    u = fit(x[:300], y[:300]).calibrate(x[300:2000], y[300:2000]).predict(x[2000:])
    ideal = 4.125e-4  # Of the central 90% of the normal noise itself.
    assert metrics.interval_score(y[2000:], *u.interval(0.9), 0.9) < 1.06 * ideal


def test_the_level_holds_on_average_though_the_scale_overfits():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        known, residuals = evidence(240, rng), rng.standard_t(3, (240, 1))
        taught = widths.learn(jax.tree.map(lambda leaf: leaf[:40], known), residuals[:40], None)
        shift, error = scale.expected(taught.scale, known)
        inside = np.abs(residuals - shift) <= taught.scores.quantile(0.9) * error
        covered.append(inside[40:].mean())
    assert np.mean(covered) == pytest.approx(19 / 21, abs=0.012)  # Three standard errors.


def test_with_many_rows_the_scale_is_the_gamma_regression_of_each_output():
    rng = np.random.default_rng(0)
    known = evidence(20_000, rng, outputs=2)
    true = np.exp(np.tanh(known.columns[:, :2] / 1.5) * [1.0, -0.5]) * [1, 1e6]
    errors = true * rng.uniform(0, 2, true.shape)
    errors[::2, 1] = np.nan
    fitted = teaching.fit(known, errors)
    found = scale.familiar_error(fitted.weights, scale.features(fitted.units, known))
    assert np.quantile(np.abs(np.log(found / true)), 0.99) < 0.08
    # Its normal equation for the offset: errors over the scale average 1.
    assert np.mean(errors[:, 0] / found[:, 0]) == pytest.approx(1, abs=1e-3)


@pytest.mark.filterwarnings("error:A level")
def test_a_level_that_needs_all_the_rows_is_still_served():
    x, y, _ = two_noises(3000, 2)
    u = memorised().calibrate(*two_noises(120, 1)[:2]).predict(x)
    highs = [u.interval(level)[1] for level in (0.9, 0.98, 0.99)]
    assert np.isfinite(highs).all() and (np.diff(highs, axis=0) >= 0).all()
    assert metrics.coverage(y, *u.interval(0.99)) > 0.97


def test_an_export_and_a_jitted_fit_give_the_same_widths(tmp_path):
    fitted, x = curve_fit(), 2 * curve(20, 3)[0]
    fitted.export(tmp_path / "served")
    ask = lambda u: np.array([u.variance, *u.interval(0.9)])
    expected = ask(fitted.predict(x))
    served = cupid.load_exported(tmp_path / "served").predict(x)
    np.testing.assert_allclose(ask(served), expected, rtol=1e-3, atol=1e-3)
    traced = jax.jit(lambda f, x: (f.apply(x).variance, *f.apply(x).interval(0.9)))(fitted, x)
    np.testing.assert_allclose(traced, expected, rtol=1e-3, atol=1e-3)


def test_one_wild_calibration_row_leaves_no_trace():
    rng = np.random.default_rng(0)
    known, errors = evidence(40, rng), np.abs(rng.normal(size=(40, 1)))
    fits = []
    for wild in (1e3, 1e6):
        known.columns[0], known.prediction[0], errors[0] = wild, wild, wild
        fits.append(teaching.fit(known, errors))
    for first, second in zip(*map(jax.tree.leaves, fits), strict=True):
        np.testing.assert_allclose(first, second, rtol=0.02, atol=2e-3)
