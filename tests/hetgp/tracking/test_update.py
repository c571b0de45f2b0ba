"""`fit(time=)` and `update`, on series whose truth is known."""

import jax
import numpy as np
import pytest

import hetgp_jax as hetgp
from hetgp_jax import fitted
from uq_jax import UncertaintyWarning, metrics

ROWS = 1333  # The GP then has 1,000, as in most tests.


@pytest.fixture(scope="module")
def tracked(draw):
    return hetgp.fit(*draw(ROWS), time=np.arange(ROWS))


def walk(gp, x, y, prediction, block=8):
    """The last fit, and for each row the corrected prediction and the 90% interval before it."""
    said = []
    for start in range(0, len(y), block):
        rows = slice(start, start + block)
        u = gp.predict(x[rows], prediction[rows])
        said.append([u.prediction, *u.interval(0.9)])
        gp = gp.update(x[rows], y[rows], prediction[rows])
    return gp, *np.concatenate(said, axis=1)


def truth(x):
    return x[:, 0] + np.sin(2 * x[:, 1]), 0.1 + 0.4 * np.abs(x[:, 0])


STEPS = np.arange(600)
DRIFTS = {  # What is added to the mean, and the factor on the noise.
    "none": lambda x: (0, 1),
    "a jump in the bias": lambda x: (30, 1),
    "a trend": lambda x: (STEPS / 100, 1),
    "a new slope": lambda x: (2 * x[:, 2], 1),
    "more noise": lambda x: (0, 8),
    "less noise": lambda x: (0, 0.5),
}


@pytest.mark.parametrize("drift", DRIFTS)
def test_intervals_come_near_those_of_the_truth_after_a_drift(drift, tracked, draw):
    x, y, prediction = draw(len(STEPS), 1)
    (mean, deviation), (shift, factor) = truth(x), DRIFTS[drift](x)
    y = mean + shift + factor * (y - mean)
    _, _, low, high = walk(tracked, x, y, prediction)
    best = mean + shift + np.outer([-1.645, 1.645], factor * deviation)
    ours, ideal = (
        metrics.interval_score(y[300:], a[300:], b[300:], 0.9) for a, b in [(low, high), best]
    )
    assert metrics.coverage(y, low, high) == pytest.approx(0.9, abs=0.03)
    assert ours < (1.12 if drift == "none" else 1.4) * ideal


def test_a_series_that_turns_against_each_forecast_is_covered_in_the_end(tracked, draw):
    """Each block's bias and noise are the opposite of the last one's."""
    x, y, prediction = draw(1200, 1)
    block = np.arange(1200) // 8
    y = truth(x)[0] + (y - truth(x)[0]) * np.where(block % 3, 0.1, 20) + 3 * (-1.0) ** block
    _, _, low, high = walk(tracked, x, y, prediction)
    assert metrics.coverage(y[240:], low[240:], high[240:]) == pytest.approx(0.9, abs=0.02)


def test_a_series_that_stood_still_is_followed_again(tracked, draw):
    x, y, prediction = draw(1600, 1)
    y[:1000] = prediction[:1000]
    _, _, low, high = walk(tracked, x, y, prediction)
    assert metrics.coverage(y[1100:], low[1100:], high[1100:]) > 0.85
    assert np.mean((high - low)[1300:]) < 4


def test_each_series_of_a_table_is_followed_by_itself():
    rng = np.random.default_rng(0)
    day, shop = np.divmod(np.arange(8 * 330), 8)
    x = np.column_stack([shop, day % 7, rng.normal(size=len(day))])
    moved, noisy = (shop == 2) & (day > 175), (shop == 5) & (day > 175)
    y = 6 * moved + rng.normal(0, np.where(noisy, 5, 1))
    known, prediction = day < 167, np.zeros(len(y))
    gp = hetgp.fit(x[known], y[known], prediction[known], time=day[known])
    _, mean, low, high = walk(gp, x[~known], y[~known], prediction[~known], block=8)
    mean, width = (values[-480:].reshape(-1, 8).mean(0) for values in (mean, high - low))
    np.testing.assert_allclose(mean, 6 * (np.arange(8) == 2), atol=1)
    np.testing.assert_allclose(width, np.where(np.arange(8) == 5, 16.5, 3.3), rtol=0.35)


def test_one_wild_target_or_input_moves_little(tracked, draw, new):
    usual = tracked.update(*draw(10, 2)).predict(new.x, new.prediction)
    for wild in ("x", "y"):
        rows = draw(10, 2)
        getattr(rows, wild)[9] = 1e6
        u = tracked.update(*rows).predict(new.x, new.prediction)
        assert np.abs(u.prediction - usual.prediction).mean() < 0.2
        assert np.median(u.variance / usual.variance) ** 0.5 == pytest.approx(1, abs=0.35)


def test_an_odd_row_gets_a_wide_interval_and_no_wild_correction(tracked, new):
    odd = new.x.copy()
    odd[:, 1] = -999
    u, usual = (tracked.predict(x, new.prediction) for x in (odd, new.x))
    assert np.abs(u.prediction - new.prediction).max() < 1
    assert np.all(u.variance > usual.variance)
    assert metrics.coverage(new.y, *u.interval(0.9)) > 0.9


def test_catching_up_at_once_is_like_going_block_by_block(tracked, draw, new):
    x, y, prediction = draw(600, 2)
    at_once = tracked.update(x, y + 10, prediction).predict(new.x, new.prediction)
    assert metrics.coverage(new.y + 10, *at_once.interval(0.9)) == pytest.approx(0.9, abs=0.06)
    assert np.abs(at_once.prediction - truth(new.x)[0] - 10).mean() < 0.3


def test_the_order_and_the_unit_of_the_rows_do_not_matter(tracked, draw, new):
    order = np.random.default_rng(0).permutation(ROWS)
    x, y, prediction = (array[order] for array in draw(ROWS))
    gp = hetgp.fit(x, 2.0**40 * y, 2.0**40 * prediction, time=order)
    ends = gp.predict(new.x, 2.0**40 * new.prediction).interval()
    expected = tracked.predict(new.x, new.prediction).interval()
    np.testing.assert_allclose(np.divide(ends, 2.0**40), expected, atol=0.02)


def test_each_output_is_followed_by_itself_where_it_is_known(draw):
    x, y, prediction = draw(333)
    y, prediction = np.column_stack([y, 100 * y]), np.column_stack([prediction, 100 * prediction])
    y[::9, 1] = y[200:260, 1] = np.nan
    gp = hetgp.fit(x[:133], y[:133], prediction[:133], time=np.arange(133))
    u = gp.update(x[133:], y[133:] + np.array([9, 0]), prediction[133:]).predict(x, prediction)
    np.testing.assert_allclose(np.nanmean(u.prediction - y, 0) / [1, 100], [9, 0], atol=0.7)


def test_all_answers_describe_one_distribution(tracked, draw, new):
    x, y, prediction = draw(600, 2)
    skewed = y + np.random.default_rng(0).exponential(size=600) ** 2
    u = tracked.update(x, skewed, prediction).predict(new.x[:8], new.prediction[:8])
    levels = [0.001, 0.05, 0.3, 0.5, 0.95, 0.999]
    quantiles, draws = u.quantile(levels), u.sample(0, 20_000)
    assert np.mean((quantiles[4] - quantiles[3]) / (quantiles[3] - quantiles[1])) > 2
    np.testing.assert_allclose(u.interval(0.9), quantiles[[1, 4]])
    for level, quantile in zip(levels, quantiles, strict=True):
        np.testing.assert_allclose(u.cdf(quantile), level, atol=1e-4)
        np.testing.assert_allclose(np.mean(draws <= quantile, axis=0), level, atol=0.012)
    for at in u.quantile([0.002, 0.15, 0.6, 0.93]):
        slope = (u.cdf(at + 0.005) - u.cdf(at - 0.005)) / 0.01
        np.testing.assert_allclose(np.exp(u.log_prob(at)), slope, rtol=0.02)


def test_a_saved_fit_carries_on_as_the_one_in_memory(tracked, draw, new, tmp_path):
    gp = tracked.update(*draw(10, 2))
    gp.save(tmp_path)
    ends = (
        each.update(*draw(10, 3)).predict(new.x, new.prediction).interval()
        for each in (gp, hetgp.load(tmp_path))
    )
    np.testing.assert_array_equal(*ends)


def test_an_update_changes_no_shape_and_leaves_the_old_fit_alone(tracked, draw, new):
    traces, before = [], tracked.predict(new.x[:8], new.prediction[:8]).interval()

    @jax.jit
    def interval(gp):
        traces.append(gp)
        return gp.apply(new.x[:8], new.prediction[:8]).interval()

    x, y, prediction = draw(300, 2)
    later = tracked.update(x, y + 3, prediction)
    np.testing.assert_allclose(interval(tracked), before, atol=2e-3)
    after = later.predict(new.x[:8], new.prediction[:8]).interval()
    np.testing.assert_allclose(interval(later), after, atol=2e-3)
    assert len(traces) == 1


def test_no_row_can_be_read_off_the_saved_averages(tracked, draw):
    """Every way of reading the regressions' sums as rows misses the rows, a lone outlier too."""
    x, y, prediction = draw(60, 2)
    x[-1] = 40, -70, 90
    gp = walk(tracked, x, y, prediction, block=1)[0]
    arrays = fitted.contents(gp).arrays
    rows = np.column_stack([gp._scaling.x(x), gp._scaling.prediction(prediction[:, None])])
    rows = rows[:, arrays["tracker/columns"][0]]
    apart = np.sort(np.linalg.norm(rows[:, None] - rows, axis=-1))[:, 1]
    quick, slow = (arrays[f"tracker/bias/{name}/gram"][0] for name in ("quick", "slow"))
    for gram in (quick, slow, quick / quick[0, 0] - slow / slow[0, 0]):
        guesses = np.vstack([gram, np.linalg.eigh(gram)[1].T])
        guesses = guesses[guesses[:, 0] != 0]
        distances = np.linalg.norm(guesses[:, None, 1:] / guesses[:, None, :1] - rows, axis=-1)
        assert np.all(distances > apart / 5)


def test_update_needs_a_series_and_sound_rows(tracked, small_gp, draw):
    x, y, prediction = draw(10, 2)
    with pytest.raises(ValueError, match="Fit again with time="):
        small_gp.update(x, y, prediction)
    with pytest.raises(ValueError, match="the fit has 3 columns"):
        tracked.update(x[:, :2], y, prediction)
    with pytest.raises(ValueError, match="row 4"):
        tracked.update(x, np.where(np.arange(10) == 4, np.inf, y), prediction)


def test_calibration_leaves_out_held_back_rows_and_ends_with_an_update(tracked, draw, new):
    with pytest.raises(ValueError, match="all given to `fit`"):
        tracked.calibrate(*(array[-100:] for array in draw(ROWS)))
    with pytest.warns(UncertaintyWarning, match="drops the scores of calibrate"):
        assert "calibrated=False" in repr(tracked.calibrate(*new).update(*draw(10, 2)))


def test_a_result_can_be_sliced(tracked, draw):
    x, _, prediction = draw(8, seed=5)
    u = tracked.predict(x, prediction)
    np.testing.assert_allclose(u[5:].interval(), np.array(u.interval())[:, 5:], rtol=1e-6)
