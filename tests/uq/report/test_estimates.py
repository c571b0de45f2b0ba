"""The intervals of a report's figures, against SciPy and against repeated draws."""

import numpy as np
import pytest
from scipy import stats

from uq_jax import report


def classified(rows, rng):
    chance = rng.beta(0.5, 2, rows)
    scores = {"risk": chance, "blurred": chance + 0.1 * rng.normal(size=rows)}
    return report.classification(rng.random(rows) < chance, scores, probabilities="risk")


def regressed(rows, rng):
    deviation = rng.uniform(0.3, 1, rows)
    y, zero = rng.normal(0, deviation), np.zeros(rows)
    forecasts = {"true": deviation**2, "flat": zero + 0.5}
    return report.regression(y, {k: report.gaussian(y, zero, v) for k, v in forecasts.items()})


@pytest.mark.parametrize("draw", [classified, regressed])
def test_intervals_hold_the_truth_about_95_times_in_100(draw):
    rng = np.random.default_rng(0)
    truth = draw(200_000, rng).to_frame()
    frames = [draw(500, rng).to_frame() for _ in range(60)]
    held = np.mean(
        [(f.low - 1e-9 <= truth.value) & (truth.value <= f.high + 1e-9) for f in frames], 0
    )
    assert 0.91 < held.mean() < 0.985 and held.min() > 0.8


@pytest.mark.parametrize("rows", [2000, 50_000])
def test_a_mean_and_a_paired_difference_agree_with_students_t(rows):
    rng = np.random.default_rng(0)
    y, zero = rng.normal(size=rows), np.zeros(rows)
    one, other = (report.gaussian(y, zero, zero + variance) for variance in (1, 1.1))
    result = report.regression(y, {"one": one, "other": other})
    paired = stats.ttest_rel(other.log_prob, one.log_prob).confidence_interval()
    found = result.estimate("one", "NLPD", minus="other")
    assert found.value == pytest.approx(np.mean(paired))
    assert np.ptp(found) == pytest.approx(np.ptp(paired), rel=0.4)
    assert np.ptp(found) < 0.2 * np.ptp(result.estimate("one", "NLPD"))


@pytest.mark.parametrize("inside", [0, 37, 40])
def test_a_share_has_wilsons_interval(inside):
    y = np.arange(40.0)
    found = report.regression(y, {"m": report.interval(0 * y - 1, 0 * y + inside - 0.5)})
    expected = stats.binomtest(inside, 40).proportion_ci(method="wilson")
    assert found.estimate("m", "coverage")[1:] == pytest.approx(expected)


def test_pixels_that_err_together_count_as_one_row():
    y = np.random.default_rng(0).normal(size=200)
    once, copied = (
        report.regression(each, {"m": report.gaussian(each, 0 * each, 0 * each + 1)})
        for each in (y, np.repeat(y[:, None], 50, axis=1))
    )
    for figure in "NLPD", "coverage":
        widths = [np.ptp(each.estimate("m", figure)) for each in (once, copied)]
        assert widths[1] == pytest.approx(widths[0], rel=0.4)


def test_the_order_of_the_rows_changes_no_interval():
    rng = np.random.default_rng(0)
    wrong, score = rng.random(300) < 0.3, rng.integers(9, size=300)
    one, other = (
        report.classification(wrong[rows], {"m": score[rows]}).to_frame()[["low", "high"]]
        for rows in (np.arange(300), rng.permutation(300))
    )
    np.testing.assert_allclose(one, other)
