"""The defaults, on simulations whose truth is known."""

import numpy as np
import pytest
from scipy import stats

import hetgp_jax as hetgp


def cubic(rng, rows):
    x = rng.uniform(-4, 4, rows)
    mean = 0.5 * x**2 + 0.25 * x**3
    return x, mean, np.abs(2 * x * np.sin(x)), 0.8 * mean + 1


def sinc(rng, rows):
    x = rng.uniform(-10, 10, rows)
    mean = np.sinc(x / np.pi)
    deviation = 0.05 + 0.2 * (1 + 1 / (1 + np.exp(-0.2 * x))) * (1 + np.sin(2 * x))
    return x, mean, deviation, 0.7 * mean + 0.1


def coverage(u, y, level=0.95, **strata):
    low, high = u.interval(level, **strata)
    return (low <= y) & (y <= high)


def width(gp, rows):
    low, high = gp.predict(rows.x, rows.prediction).interval()
    return high - low


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("simulation", "nlpd_gap"), [(cubic, 0.15), (sinc, 0.08)])
def test_the_paper_s_simulations(simulation, nlpd_gap, seed):
    rng = np.random.default_rng(seed)
    x, mean, deviation, prediction = simulation(rng, 1000)
    gp = hetgp.fit(x, rng.normal(mean, deviation), prediction)
    x, mean, deviation, prediction = simulation(rng, 4000)
    y, u = rng.normal(mean, deviation), gp.predict(x, prediction)
    assert np.median(np.abs(np.sqrt(u.aleatoric) / deviation - 1)) < 0.2
    assert 0.93 <= coverage(u, y).mean() <= 0.975
    assert np.mean(stats.norm.logpdf(y, mean, deviation) - u.log_prob(y)) < nlpd_gap
    assert np.mean((u.prediction - mean) ** 2) < 0.5 * np.mean((prediction - mean) ** 2)
    assert gp.predict([3 * x.max()], [prediction.mean()]).epistemic > 5 * u.epistemic.mean()


def test_100_rows_with_abrupt_noise_and_a_prediction_of_zero():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 60, 2100)
    y = rng.normal(np.where(x < 20, 0, 60 * np.sin((x - 20) / 5)), np.where(x < 20, 1.5, 20))
    u = hetgp.fit(x[:100], y[:100], np.zeros(100)).predict(x, np.zeros(2100))
    assert 0.91 <= coverage(u, y)[100:].mean() <= 0.98
    assert np.median(u.aleatoric[x < 15]) ** 0.5 < 3
    assert 14 < np.median(u.aleatoric[x > 25]) ** 0.5 < 28


def test_aleatoric_follows_the_noise_and_epistemic_rises_off_the_data():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1000)
    gp = hetgp.fit(x, rng.normal(0, 0.1 + np.abs(x)), np.zeros(1000))
    at = np.array([-1.5, -0.5, 0.5, 1.5, 10, 1e30])
    u = gp.predict(at, np.zeros(6))
    np.testing.assert_allclose(np.sqrt(u.aleatoric[:4]), 0.1 + np.abs(at[:4]), rtol=0.2)
    assert np.all(u.epistemic[4:] > 5 * u.epistemic[:4].max())
    assert np.isfinite(u.interval()).all()


@pytest.mark.parametrize("learned_noise_shape", [True, False])
def test_noise_from_a_hundredth_to_ten_with_unit_natural_steps(learned_noise_shape):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 1, 5000)
    preset = hetgp.Preset(step_size=1, learned_noise_shape=learned_noise_shape)
    gp = hetgp.fit(x, rng.normal(0, 10**x), np.zeros(5000), preset=preset)
    at = np.linspace(-1.9, 0.9, 8)
    np.testing.assert_allclose(np.sqrt(gp.predict(at, 0 * at).aleatoric), 10**at, rtol=0.2)


def test_skewed_noise_gets_lopsided_intervals_and_does_not_bias_the_prediction():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(4000, 2)), rng.lognormal(0, 0.8, 4000) - np.exp(0.32)
    u = hetgp.fit(x[:1000], y[:1000], np.zeros(1000)).predict(x[1000:], np.zeros(3000))
    low, high = u.interval()
    assert np.mean(high) > -1.8 * np.mean(low)
    assert np.mean((y[1000:] - u.prediction) ** 2) < 1.02 * np.mean(y[1000:] ** 2)
    assert u.log_prob(y[1000:]).mean() > stats.norm.logpdf(y, 0, y.std()).mean() + 0.3


def test_a_target_that_is_mostly_zeros_does_not_spoil_a_perfect_black_box():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 2))
    chance = 1 / (1 + np.exp(1 - 2 * x[:, 0]))
    y, prediction = (rng.random(5000) < chance) * rng.gamma(8, 1, 5000), 8 * chance
    u = hetgp.fit(x[:1000], y[:1000], prediction[:1000]).predict(x, prediction)
    assert np.mean((y - u.prediction)[1000:] ** 2) < 1.02**2 * np.mean((y - prediction)[1000:] ** 2)


@pytest.mark.parametrize("field", ["x", "y", "prediction"])
def test_one_wild_value_hardly_moves_the_other_intervals(gp, draw, new, field):
    rows = draw(1000)
    getattr(rows, field).flat[0] += 1000 * getattr(rows, field).std()
    change = np.abs(width(hetgp.fit(*rows), new) / width(gp, new) - 1)
    assert np.median(change) < 0.02
    assert np.quantile(change, 0.99) < 0.12


def test_a_falling_noise_is_not_carried_on_beyond_the_data():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 1000)
    gp = hetgp.fit(x, np.exp(-3 * x) * rng.normal(size=1000), np.zeros(1000))
    edge, far, other_side = gp.predict([1, 10, -1], np.zeros(3)).aleatoric ** 0.5
    assert edge == pytest.approx(np.exp(-3), rel=0.3)
    assert far >= edge and other_side > 1


def test_a_prediction_far_beyond_all_that_were_checked_is_doubted(gp):
    low, high = gp.predict(np.zeros((1, 3)), [500.0]).interval()
    assert low < 100 < 500 < high


def test_each_output_gets_its_own_model(small_gp, draw, new):
    x, y, prediction = draw(100)
    pair = lambda values: np.column_stack([values, 1000 * values])
    gp = hetgp.fit(x, pair(y), pair(prediction)).calibrate(new.x, pair(new.y), pair(new.prediction))
    u = gp.predict(new.x, pair(new.prediction))
    single = small_gp.calibrate(*new).predict(new.x, new.prediction)
    np.testing.assert_allclose(
        u.interval()[1] / [1, 1000], pair(single.interval()[1]) / [1, 1000], atol=0.05
    )
    shift = u.log_prob(pair(new.y)) - single.log_prob(new.y)[:, None]
    np.testing.assert_allclose(shift.mean(0), [0, -np.log(1000)], atol=0.01)


def test_the_paper_s_preset_learns_the_noise_and_ignores_the_prediction(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 128)
    hetgp.fit(x, rng.normal(0, 0.1 + x), np.zeros(128), preset="paper").save(tmp_path)
    u = hetgp.load(tmp_path).predict([0.1, 0.9, 0.9], [0, 0, 50])
    np.testing.assert_allclose(np.sqrt(u.aleatoric[:2]), [0.2, 1.0], rtol=0.35)
    assert u.variance[1] == pytest.approx(u.variance[2])
