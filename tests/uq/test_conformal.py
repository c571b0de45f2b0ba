import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

from uq_jax import conformal


@pytest.mark.parametrize(("rows", "level", "rank"), [(9, 0.9, 9), (19, 0.95, 19), (100, 0.9, 91)])
def test_the_quantile_is_the_finite_sample_order_statistic(rows, level, rank):
    values = np.random.default_rng(0).permutation(rows) + 1.0
    assert conformal.Scores.of(values).quantile(level) == rank


def test_too_few_rows_give_infinity_and_say_how_many_are_needed():
    with pytest.warns(UserWarning, match="at least 9 calibration rows"):
        assert conformal.Scores.of(np.arange(5.0)).quantile(0.9) == np.inf


def test_strata_are_calibrated_apart():
    values = np.r_[np.arange(1.0, 10), 100 * np.arange(1.0, 10)]
    scores = conformal.Scores.of(values, [1] * 9 + [2] * 9)
    np.testing.assert_array_equal(scores.quantile(0.9, [2.0, 1.0, 2.0]), [900, 9, 900])
    with pytest.warns(UserWarning, match="stratum '3'"):
        assert scores.quantile(0.9, [3])[0] == np.inf
    with pytest.raises(ValueError, match="row 1"):
        scores.quantile(0.9, [1, np.nan])
    with pytest.raises(ValueError, match="not to `calibrate`"):
        conformal.Scores.of(values).quantile(0.9, [1])


def test_p_values_count_ties_against_the_alarm():
    p = conformal.p_value(np.array([1.0, 2, 2, 3]), np.array([0.0, 2, 9]))
    np.testing.assert_allclose(p, [1, 4 / 5, 1 / 5])


def test_many_small_strata_get_one_warning_with_their_count():
    strata = np.arange(400) // 5
    with pytest.warns(UserWarning, match="one of 80 with too few., and there are 5") as caught:
        assert np.isinf(conformal.Scores.of(np.arange(400.0), strata).quantile(0.9, strata)).all()
    assert len(caught) == 1


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT])
@pytest.mark.parametrize("kind", [list, pd.Series, lambda v: pd.Series(v, dtype="string")])
def test_a_row_with_no_stratum_is_named(gap, kind):
    with pytest.raises(ValueError, match="no value in row 2"):
        conformal.Scores.of(np.ones(4), kind(["a", "b", gap, "a"]))


def test_traced_scores_give_each_stratum_and_output_its_own_order_statistic():
    rng = np.random.default_rng(0)
    values, strata = rng.random((90, 2), "f"), rng.integers(3, size=90)
    own = [np.sort(values[strata == s], axis=0) for s in (2, 0)]
    expected = [rows[-(-(len(rows) + 1) * 4 // 5) - 1] for rows in own]
    both = jax.jit(lambda scores: (scores.quantile(0.8, [2, 0]), scores.quantile(0.8)))
    by_stratum, pooled = both(conformal.Scores.of(values, strata))
    np.testing.assert_array_equal(by_stratum, expected)
    np.testing.assert_array_equal(pooled, np.sort(values, axis=0)[72])


def test_the_names_of_rare_strata_are_not_kept_but_their_rows_count_overall():
    scores = conformal.Scores.of(np.arange(10.0), ["ann@example.org", *["town"] * 8, "zed"])
    assert scores.names == ("town", None)
    assert scores.quantile(0.9) == 9 and scores.quantile(0.8, ["town"]) == 8
    with pytest.warns(UserWarning, match="'zed', and there are under 5"):
        assert scores.quantile(0.5, ["zed"]) == np.inf


def test_masked_scores_leave_each_output_its_own_quantile():
    values = np.c_[np.arange(1.0, 20), np.r_[100 * np.arange(1.0, 10), [np.nan] * 10]]
    scores = conformal.Scores.of(values[::-1], np.zeros(19))
    np.testing.assert_array_equal(scores.quantile(0.8), [16, 800])
    np.testing.assert_array_equal(scores.quantile(0.8, [0]), [[16, 800]])
    with pytest.warns(UserWarning, match="there are 9"):
        np.testing.assert_array_equal(scores.quantile(0.95), [19, np.inf])


def test_the_pixels_of_new_images_are_covered_on_average():
    # Each image has a scale of its own, so 20 images of 50 pixels are far from 1,000 examples.
    rng, rows = np.random.default_rng(0), np.arange(1000) // 50
    draw = lambda images: np.abs(rng.normal(size=(images, 50)) * rng.lognormal(size=(images, 1)))
    new = np.sort(draw(4000), axis=None)
    held = [draw(20).ravel() for _ in range(300)]
    by_image, pooled = (
        np.searchsorted(new, [conformal.Scores.of(h, None, each).quantile(0.9) for h in held])
        for each in (rows, None)
    )
    assert pooled.mean() / len(new) < 0.9 < by_image.mean() / len(new) < 0.95
    with pytest.warns(UserWarning, match="at least 19 .* these count as 5"):
        assert conformal.Scores.of(held[0][:250], None, rows[:250]).quantile(0.95) == np.inf


def test_with_shares_a_row_of_few_scores_counts_as_much_as_one_of_many():
    # Ten rows have nine small scores each, and ten have one large score.
    values, rows = np.r_[np.zeros(90), 1 + np.arange(10)], np.r_[np.arange(90) // 9, 10:20]
    pooled = conformal.Scores.of(values, np.zeros(100), rows)
    scores = dataclasses.replace(pooled, shares=np.float32(1 / np.bincount(rows)[rows]))
    assert pooled.quantile(0.8) == 0
    # Of 20 + 1 rows, 16.8 must be covered: the ten, and seven more.
    assert scores.quantile(0.8) == scores.quantile(0.8, [0, 0])[1] == 7
    assert jax.jit(lambda scores: scores.quantile(0.8))(scores) == 7


@pytest.mark.filterwarnings("error")
def test_the_nearest_quantile_is_a_groups_own_largest_score_where_rows_are_too_few():
    scores = conformal.Scores.of(np.arange(1.0, 26), ["a"] * 5 + ["b"] * 20)
    found, too_few = scores.nearest(0.9, ["a", "b", "c"])
    assert (found.tolist(), too_few.tolist()) == ([5, 24, 0], [True, False, True])
    assert scores.nearest(0.9) == (24, False)
    assert scores.nearest(0.99) == (25, True)
