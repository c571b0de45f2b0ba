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


@pytest.mark.filterwarnings("ignore:No threshold")
def test_the_threshold_keeps_its_promise_and_accepts_much():
    # Risks are uniform on (0, 0.3) and true, so rows under t err at the rate t / 2.
    rng = np.random.default_rng(0)
    risks = rng.uniform(0, 0.3, (300, 3000))
    found = [conformal.risk_threshold(r, rng.random(3000) < r, 0.05, 0.9) for r in risks]
    assert np.mean(np.array(found) / 2 > 0.05) <= 0.1
    assert np.median(found) > 0.06


def test_no_threshold_is_claimed_from_too_few_rows():
    with pytest.warns(UserWarning, match="No threshold"):
        assert conformal.risk_threshold(np.arange(9.0), np.zeros(9), 0.05, 0.9) == -np.inf


def test_many_small_strata_get_one_warning_with_their_count():
    strata = np.arange(400) // 5
    with pytest.warns(UserWarning, match="there are 5 .80 have too few") as caught:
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
